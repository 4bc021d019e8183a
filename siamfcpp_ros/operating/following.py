"""A tracker on footage outside ROS, with what the node does for it in flight: outages, and changes of size."""

import logging
import math
import time
from typing import Any, NamedTuple

from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.sources.base import is_outage
from siamfcpp_ros.tracking.tracker import Tracker

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    estimate: Estimate
    seconds: float = math.nan  # that the tracker took


UNTRACKED = Outcome(Estimate(State.IDLE))


class Following:
    def __init__(self, tracker: Tracker, footage: Any) -> None:
        """`footage` has the `fps`, which a camera knows only once it sends frames."""
        self._tracker, self._footage = tracker, footage
        self._size: tuple[int, int] | None = None
        self._stamp = 0.0

    @property
    def active(self) -> bool:
        return self._size is not None

    def start(self, frame: Frame, box: Box, stamp: float) -> Outcome:
        began = time.perf_counter()
        estimate = self._tracker.init(frame, box, stamp)
        self._size, self._stamp = (frame.width, frame.height), stamp
        return Outcome(estimate, time.perf_counter() - began)

    def step(self, frame: Frame | None, stamp: float) -> Outcome:
        if frame is not None and self._size not in (None, (frame.width, frame.height)):
            log.warning("the image's size changes at %.2f s, so the target is dropped there", stamp)
            self._size = None
        if frame is None or not self.active:
            return UNTRACKED
        began = time.perf_counter()
        estimate = self._tracker.update(frame, stamp, after_gap=is_outage(stamp - self._stamp, self._footage.fps))
        self._stamp = stamp
        return Outcome(estimate, time.perf_counter() - began)
