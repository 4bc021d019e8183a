"""What is known of the step from one frame to the next, besides the pixels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from siamfcpp_ros.estimate import Box

ASSUMED_PERIOD = 1 / 30  # since stamps may be missing, zero or repeated, or jump back as a bag loops
SHORTEST_PERIOD = 5e-4
# A step that is longer than the first, and no camera's period, is an outage or a step of the clock. The second caps it.
GAP_SECONDS = 1, 60


class Step(NamedTuple):
    elapsed: float  # seconds over which motion is predicted
    doubtful: bool = False  # the camera may have been away, so whatever is in the target's place must be checked
    missed: float = 0  # seconds for which it was away
    maybe_missed: float = 0  # likewise, or else the clock was set: only the picture can tell
    zoom: float = 1.0  # this frame's focal length over the last one's
    detections: Sequence[Box] = ()  # a detector's boxes, as places to look for a lost target


class Clock:
    """Turns a target's stamps into steps."""

    def __init__(self, stamp: float | None) -> None:
        self.stamp, self._period, self._last_step = stamp, ASSUMED_PERIOD, 0.0

    def step(self, stamp: float | None, after_gap: bool, unknown_gap: float) -> Step:
        """`unknown_gap` is how long an outage is taken to have lasted if the stamps do not tell."""
        elapsed = stamp - self.stamp if stamp is not None and self.stamp is not None else 0
        if not SHORTEST_PERIOD <= elapsed < math.inf:
            elapsed = ASSUMED_PERIOD + after_gap * unknown_gap
        regular = elapsed <= 1.5 * self._last_step  # as in slow footage, or a bag that is stepped through
        self.stamp, self._last_step = stamp, elapsed if elapsed < 2.5 * GAP_SECONDS[0] else 0
        if regular or not (after_gap or elapsed > GAP_SECONDS[0]):
            self._period = elapsed
            return Step(elapsed, after_gap)
        away = min(max(elapsed - self._period, 0), GAP_SECONDS[1])
        return Step(self._period, True, away) if after_gap else Step(self._period, True, maybe_missed=away)
