"""A tracker on footage outside ROS, with what the node does for it in flight: outages, and changes of size."""

import logging
import math
import time
from typing import Any

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import State
from siamfcpp_ros.imaging.drawing import Overview
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.live.clicks import Clicks
from siamfcpp_ros.live.targets import Action, Choice, Targets, followers
from siamfcpp_ros.sources.base import is_outage
from siamfcpp_ros.tracking.tracker import Tracker

log = logging.getLogger(__name__)
UNTRACKED = Overview(State.IDLE)


class Following:
    def __init__(self, tracker: Tracker, footage: Any) -> None:
        """`footage` has the `fps`, which a camera knows only once it sends frames."""
        self._tracker, self._footage = tracker, footage
        self._targets, self._clicks = Targets(tracker, most=math.inf), Clicks()
        self._size, self._stamp = (0, 0), 0.0

    @property
    def active(self) -> bool:
        return bool(self._tracker.estimates)

    def choose(self, frame: Frame, choice: Choice, stamp: float, earlier: Overview | None = None) -> Overview:
        """On the frame that was tracked last, or else on one before it, which showed `earlier`."""
        shown = earlier or self._targets.overview()
        choice = self._clicks.read(choice, frame, shown) if choice.is_click else choice
        began = time.perf_counter()
        if earlier:
            self._rewind(frame, choice, stamp, earlier)
        self._targets.apply(choice, lambda: frame, stamp, shown)
        self._size, self._stamp = (frame.width, frame.height), stamp
        return self._targets.overview(seconds=time.perf_counter() - began)

    def _rewind(self, frame: Frame, choice: Choice, stamp: float, shown: Overview) -> None:
        """The targets that were seen in that frame start anew there, under their ids. A refusal must come first."""
        selectable = shown.state is State.TRACKING or shown.target_id in self._tracker.estimates
        if choice.action in (Action.RESUME, Action.DROP) and not selectable:
            raise UserError("no target is selected")
        if choice.action is Action.ADD and followers(choice.box, shown):
            raise UserError("that object is followed already")
        tracker = self._tracker
        for each in list(tracker.estimates):
            if each not in shown.targets or self._size != (frame.width, frame.height):
                tracker.drop(each)
        for each, found in shown.targets.items():
            if found.state is State.TRACKING:
                tracker.add(frame, found.box, stamp, target_id=each)
            elif each in tracker.estimates:
                tracker.estimates[each] = found
        tracker.selected = shown.target_id if shown.target_id in tracker.estimates else 0

    def step(self, frame: Frame | None, stamp: float) -> Overview:
        if frame is not None and self.active and self._size != (frame.width, frame.height):
            log.warning("the image's size changes at %.2f s, so every target is dropped there", stamp)
            self._tracker.stop()
        if frame is None or not self.active:
            return UNTRACKED
        began = time.perf_counter()
        self._tracker.update(frame, stamp, after_gap=is_outage(stamp - self._stamp, self._footage.fps))
        self._stamp = stamp
        return self._targets.overview(seconds=time.perf_counter() - began)
