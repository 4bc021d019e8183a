"""Where the camera pointed at any recent moment, and how the gimbal answers a command."""

import math

import numpy as np

from siamfcpp_ros.camera.alignment import align
from siamfcpp_ros.control.heading import Heading
from siamfcpp_ros.geometry.attitude import STILL, Attitude, Rates, wrapped
from siamfcpp_ros.geometry.series import Series, interpolate

REPORT_LIFE = 1.0  # seconds for which a reported attitude counts as a measurement
USUAL_LAG = 0.06
TRIAL_LAGS = (0.02, 0.05, 0.08, 0.12, 0.18, 0.27, 0.4)
TRIAL_DEAD_TIMES = np.arange(-5, 26) * 0.02
RESPONSE_SECONDS, RESPONSE_STEP = 4.0, 0.055  # the history that is fitted, and the least time between its samples
REPORT_JITTER = math.radians(0.03)
UNREPORTED_TURN = math.radians(0.5)  # that should have changed a report
RESPONSE_SPREAD = 0.035  # seconds within which the response must be known


def lagged(
    rate: np.ndarray, command: np.ndarray, lag: np.ndarray | float, seconds: float
) -> tuple[np.ndarray, np.ndarray]:
    """The turn and the final rate of a gimbal whose rate approaches `command` with the time constant `lag`."""
    left = np.exp(-seconds / np.maximum(lag, 1e-6))
    return command * seconds + (rate - command) * lag * (1 - left), command + (rate - command) * left


class Pointing:
    """Reckons the attitude from the commanded rates, and corrects it by the gimbal's reports where there are any.

    Reports are sparse and late, so the reckoning also fills the time between them and since the last. Times are on the
    reports' clock, on which a command starts to show after `dead_time`. It makes no difference to the loop whether the
    gimbal or its report is the late one. Yaw is against the earth where the aircraft's heading is known.
    """

    def __init__(self) -> None:
        self.heading = Heading()
        self.command: Rates = STILL
        self.dead_time = 0.0
        self.response_known = False
        self._lags = np.array([USUAL_LAG, *TRIAL_LAGS])[:, None]  # it reckons with each, and believes one
        self._believed = 0
        self._rates = np.zeros((len(self._lags), 2))
        self._angles = np.zeros_like(self._rates)
        self._reckoned = Series(self._rates.size)
        self._reports = Series(3)  # yaw from the nose, without a seam
        self._fitted_at = -math.inf
        self._repeated: tuple[Attitude, float] | None = None  # the last report, and when it first came
        self._stuck = False

    @property
    def lag(self) -> float:
        return float(self._lags[self._believed, 0])

    def state_lag(self, lag: float) -> None:
        """It holds until the gimbal's reports show another."""
        self._lags[0] = lag

    def advance(self, now: float) -> None:
        """Reckons up to `now` with `command`. Call it at a steady rate, and before each change of the command."""
        if len(self._reckoned):
            seconds = min(max(now - self._reckoned.end, 0), REPORT_LIFE)
            turn, self._rates = lagged(self._rates, np.array(self.command), self._lags, seconds)
            self._angles = self._angles + turn
        self._reckoned.add(now, self._angles.ravel())
        if abs(now - self._fitted_at) >= (2.0 if self.response_known else 0.1):
            self._fitted_at = now
            self._learn_response(now)

    def reported(self, time: float, attitude: Attitude) -> None:
        if self._is_stuck(time, attitude):
            return
        reports, angles = self._reports, np.array(attitude)
        if len(reports):
            last = reports.values[-1]
            angles = last + wrapped(angles - last)
            if 0 < time - reports.end < REPORT_LIFE and self.heading.rate(time):
                times = np.array([reports.end, time])
                turn, commanded = np.diff(self.heading.at(times))[0], np.diff(self._reckon(times)[:, 0])[0]
                self.heading.learn_carry(time - reports.end, turn, angles[0] - last[0] + turn - commanded)
        reports.add(time, angles)

    def is_measured(self, time: float) -> bool:
        return time - self._reports.end < REPORT_LIFE

    def has_reported(self, since: float, until: float) -> bool:
        """Whether the reports cover this time with no long gap."""
        times = self._reports.times[self._reports.around(since, until)]
        return len(times) > 1 and self.is_measured(until) and bool(np.diff(times).max() < REPORT_LIFE)

    def at(self, time: float) -> Attitude:
        return Attitude(*self.angles(np.array([time]))[0].tolist())

    def angles(self, times: np.ndarray) -> np.ndarray:
        """Yaw, pitch and roll at each of `times`, which ascend. They have no seam."""
        if not len(self._reports):
            return self._expected(times)
        near = self._reports.around(times[0], times[-1])
        stamps = self._reports.times[near]
        both = np.concatenate([times, stamps])
        expected = self._expected(both)
        corrections = self._reports.values[near] - expected[len(times) :]
        corrections[:, 0] += self.heading.at(stamps)
        return expected[: len(times)] + interpolate(times, stamps, corrections)

    def at_rest(self, now: float) -> Attitude:
        """Where the gimbal would come to rest if it were told to stop now, with its yaw from the nose."""
        times = np.array([now + self.dead_time])
        yaw, pitch, roll = self.angles(times)[0].tolist()
        yaw_left, pitch_left = (self._rates[self._believed] * self.lag).tolist()
        return Attitude(math.remainder(yaw + yaw_left - self.heading.at(times)[0], math.tau), pitch + pitch_left, roll)

    def yaw_travel(self, seconds: float) -> tuple[float, float, float]:
        """The last reported yaw from the nose, its change in the `seconds` before, and the change that was due."""
        if not len(self._reports):
            return 0.0, 0.0, 0.0
        times = self._reports.end - np.array([seconds, 0])
        before, yaw = self._reports.at(times)[:, 0].tolist()
        due = self._expected(times)[:, 0] - self.heading.at(times)
        return math.remainder(yaw, math.tau), yaw - before, float(due[1] - due[0])

    def _is_stuck(self, time: float, attitude: Attitude) -> bool:
        """A driver that has lost its gimbal may repeat the last attitude with fresh stamps, whatever is commanded."""
        if self._repeated is None or attitude != self._repeated[0]:
            self._repeated, self._stuck = (attitude, time), False
        elif not self._stuck:
            # Until the response is known, a command may take the longest dead time to show.
            until = time if self.response_known else time - TRIAL_DEAD_TIMES[-1]
            first, last = self._reckon(np.array([min(self._repeated[1], until), until]))
            self._stuck = math.dist(first, last) > UNREPORTED_TURN
        return self._stuck

    def _reckon(self, times: np.ndarray) -> np.ndarray:
        return self._reckoned.at(times - self.dead_time, slice(2 * self._believed, 2 * self._believed + 2))

    def _expected(self, times: np.ndarray) -> np.ndarray:
        """What the commands and the aircraft's turns alone would have made of the attitude."""
        angles = np.zeros((len(times), 3))
        angles[:, :2] = self._reckon(times)
        if carry := self.heading.carry:
            angles[:, 0] += carry * self.heading.at(times)
        return angles

    def _learn_response(self, now: float) -> None:
        recent = self._reports.around(now - RESPONSE_SECONDS, now)
        stamps = self._reports.times[recent]
        chosen = np.unique(stamps // RESPONSE_STEP, return_index=True)[1]
        if len(chosen) < 4 or not self.is_measured(now):
            return
        times, angles = stamps[chosen], self._reports.values[recent][chosen, :2]
        if np.ptp(self._reckon(times), axis=0).max() < 10 * REPORT_JITTER:
            return
        angles[:, 0] += (1 - self.heading.carry) * self.heading.at(times)
        trials = np.diff(self._reckoned.at(times[:, None] - TRIAL_DEAD_TIMES), axis=0).reshape(len(times) - 1, -1, 2)
        totals = (TRIAL_DEAD_TIMES[:, None] + self._lags.T).ravel()
        fit = align(np.column_stack([times[:-1], times[1:]]), np.diff(angles, axis=0), trials, totals, REPORT_JITTER)
        if fit.explained > 0.3 and fit.delay_spread < RESPONSE_SPREAD and fit.scale_spread < 0.3:
            step, self._believed = divmod(fit.best, len(self._lags))
            self.dead_time, self.response_known = float(TRIAL_DEAD_TIMES[step]), True
