"""Where the camera pointed at any recent moment."""

import bisect
import math
from collections import deque

import numpy as np

from siamfcpp_ros.geometry.attitude import STILL, Attitude, Rates, wrapped

HISTORY = 2048  # four seconds at the highest rate
REPORT_LIFE = 1.0  # seconds for which a reported attitude counts as a measurement


def lagged(rate: np.ndarray, command: np.ndarray, lag: float, seconds: float) -> tuple[np.ndarray, np.ndarray]:
    """The turn and the final rate of a gimbal whose rate approaches `command` with the time constant `lag`."""
    left = math.exp(-seconds / lag) if lag else 0
    return command * seconds + (rate - command) * lag * (1 - left), command + (rate - command) * left


class Pointing:
    """Reckons the attitude from the commanded rates, and corrects it by the gimbal's reports where there are any.

    Reports are sparse and late, so the reckoning also fills the time between them and since the last.
    """

    def __init__(self, lag: float = 0.06) -> None:
        self.lag = lag
        # Each is the time, the reckoned angles and their rates then, and the command from then on.
        self._commands: deque[tuple[float, np.ndarray, np.ndarray, np.ndarray]] = deque(maxlen=HISTORY)
        self._corrections: deque[tuple[float, np.ndarray]] = deque(maxlen=HISTORY)

    def commanded(self, time: float, rates: Rates) -> None:
        angles, rate = self._reckon(time)
        if self._commands and time < self._commands[-1][0]:  # the clock went back
            self._commands.clear()
            self._corrections.clear()
        self._commands.append((time, angles, rate, np.array([*rates, 0])))

    def reported(self, time: float, attitude: Attitude) -> None:
        if self._corrections and time <= self._corrections[-1][0]:
            if time > self._corrections[-1][0] - REPORT_LIFE:
                return
            self._corrections.clear()
        self._corrections.append((time, np.array(attitude) - self._reckon(time)[0]))

    def is_measured(self, time: float) -> bool:
        return bool(self._corrections) and time - self._corrections[-1][0] < REPORT_LIFE

    def at(self, time: float) -> Attitude:
        return Attitude(*wrapped(self._reckon(time)[0] + self._correction(time)).tolist())

    def at_rest(self, time: float) -> Attitude:
        """Where the gimbal would come to rest if it were told to stop at `time`."""
        angles, rate = self._reckon(time)
        return Attitude(*wrapped(angles + rate * self.lag + self._correction(time)).tolist())

    def _reckon(self, time: float) -> tuple[np.ndarray, np.ndarray]:
        if not self._commands:
            return np.zeros(3), np.array([*STILL, 0])
        index = max(bisect.bisect(self._commands, time, key=lambda entry: entry[0]) - 1, 0)
        since, angles, rate, command = self._commands[index]
        turn, rate = lagged(rate, command, self.lag, max(time - since, 0))
        return angles + turn, rate

    def _correction(self, time: float) -> np.ndarray:
        if not self._corrections:
            return np.zeros(3)
        index = bisect.bisect(self._corrections, time, key=lambda entry: entry[0])
        if index in (0, len(self._corrections)):
            return self._corrections[max(index - 1, 0)][1]
        (start, before), (end, after) = self._corrections[index - 1], self._corrections[index]
        return before + wrapped(after - before) * (time - start) / (end - start)
