"""The aircraft's heading, and how far its turns carry the camera along."""

import math

import numpy as np

from siamfcpp_ros.geometry.series import Series

HEADING_LIFE = 0.5  # seconds for which a turn is taken to go on
RATE_SECONDS = 0.045  # the least time over which the rate of turn is taken
FASTEST_TURN = math.radians(400)  # a faster change is the autopilot correcting its compass
LEAST_JUMP = math.radians(5)
CARRY_MEMORY = math.radians(10)  # of turning
CARRY_PRIOR = math.radians(0.1) ** 2
LEAST_TURN = math.radians(3)  # a second; a slower turn is lost among the gimbal's own errors


class Heading:
    """Right positive, counted from the first report, and level through gaps, so that it never jumps."""

    def __init__(self) -> None:
        self.locked = False  # the driver says that the gimbal holds its yaw against the earth
        self._turned = Series(1)
        self._last = self._rate = 0.0
        self._source = ""
        self._carried, self._weight = 1.0, 0.0

    @property
    def carry(self) -> float:
        """1 for a gimbal that turns with the nose, and 0 for one that holds its yaw against the earth."""
        return 0.0 if self.locked else min(max(self._carried, 0.0), 1.0)

    def is_known(self, time: float) -> bool:
        return abs(time - self._turned.end) < 2 * HEADING_LIFE

    def reported(self, time: float, heading: float, source: str = "") -> None:
        """The first source to be heard is kept while it lasts, as two need not agree."""
        series, gap = self._turned, time - self._turned.end
        if -HEADING_LIFE < gap < 1e-3 or (source != self._source and self.is_known(time)):
            return
        self._source = source
        step, self._last = math.remainder(heading - self._last, math.tau), heading
        if not 0 < gap < HEADING_LIFE or abs(step) > max(FASTEST_TURN * gap, LEAST_JUMP):
            step = self._rate * min(max(gap, 0), HEADING_LIFE)
        series.add(time, [series.values[-1, 0] + step if len(series) else 0.0])
        before = series.around(time - RATE_SECONDS, time).start
        seconds = time - series.times[before]
        self._rate = float((series.values[-1, 0] - series.values[before, 0]) / seconds) if 0 < seconds < 1 else 0.0

    def rate(self, time: float) -> float:
        return self._rate if time - self._turned.end < HEADING_LIFE else 0.0

    def at(self, times: np.ndarray) -> np.ndarray:
        if not len(self._turned):
            return np.zeros(times.shape)
        beyond = np.minimum(np.maximum(times - self._turned.end, 0), HEADING_LIFE)
        return self._turned.at(times)[..., 0] + self._rate * beyond

    def learn_carry(self, seconds: float, turn: float, uncommanded: float) -> None:
        """While the aircraft made `turn`, the camera turned by `uncommanded` more than it was told to."""
        if abs(turn) > LEAST_TURN * seconds:
            self._weight = self._weight * math.exp(-abs(turn) / CARRY_MEMORY) + turn**2
            self._carried += turn * (uncommanded - self._carried * turn) / (self._weight + CARRY_PRIOR)
