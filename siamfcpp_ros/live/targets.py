"""What an operator's choices do to a tracker, the same in the node and in the window of `siamfcpp track`."""

import enum
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import NO_BOX, Box, Estimate
from siamfcpp_ros.imaging.drawing import Overview, close_up
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.tracking.candidates import is_same_object
from siamfcpp_ros.tracking.tracker import Tracker

MAX_TARGETS = 4
PORTRAIT_SIDE = 128


class Action(enum.IntEnum):
    """The values are those of the TargetChoice message."""

    START = 0
    STOP = 1
    SETTINGS = 2
    ADD = 3
    RESUME = 4
    SELECT = 5
    DROP = 6


WITH_BOX = Action.START, Action.ADD, Action.RESUME


class Choice(NamedTuple):
    action: Action
    box: Box = NO_BOX  # with no width and height, a click
    target_id: int = 0  # to resume, select or drop; 0 is the selected one

    @property
    def is_click(self) -> bool:
        return self.box.width == self.box.height == 0


STOP = Choice(Action.STOP)


def followers(box: Box, shown: Overview) -> set[int]:
    """The targets that are seen on this object."""
    return {number for number, seen in shown.seen.items() if is_same_object(box, seen.box)}


class Targets:
    def __init__(self, tracker: Tracker, most: float = MAX_TARGETS, ids: Iterator[int] | None = None) -> None:
        self.tracker, self._most, self._ids = tracker, most, ids or itertools.count(1)
        self._portraits: dict[int, np.ndarray] = {}

    def overview(self, stand_ins: Mapping[int, Estimate] | None = None, seconds: float = math.nan) -> Overview:
        selected, estimates = self.tracker.selected, {**self.tracker.estimates, **(stand_ins or {})}
        return Overview.of(selected, estimates, portrait=self._portraits.get(selected), seconds=seconds)

    def apply(self, choice: Choice, decode: Callable[[], Frame], stamp: float, shown: Overview) -> Choice:
        """Returns the choice with its target's id. If this raises, nothing has changed.

        `shown` is what the operator saw on this frame, which may be older than the tracker's.
        """
        tracker, (action, box, target_id) = self.tracker, choice
        target_id = target_id or tracker.selected
        if action is Action.STOP:
            tracker.stop()
            return STOP
        if not target_id and action not in (Action.START, Action.ADD):
            raise UserError("no target is selected")
        if action not in WITH_BOX:
            (tracker.select if action is Action.SELECT else tracker.drop)(target_id)
        else:
            if (action is Action.ADD and not tracker.estimates) or target_id != tracker.selected:
                action = Action.START  # the first target, or a click on a suspect of one that is no longer selected
            frame = decode()
            target_id = self._start(action, frame, box, stamp, shown)
            kept = {each: portrait for each, portrait in self._portraits.items() if each in tracker.estimates}
            self._portraits = {**kept, target_id: close_up(frame, box, PORTRAIT_SIDE)}
        return Choice(action, box, target_id)

    def _start(self, action: Action, frame: Frame, box: Box, stamp: float, shown: Overview) -> int:
        tracker, selected = self.tracker, self.tracker.selected
        on_it = followers(box, shown) & tracker.estimates.keys()
        # A target that the first half of a double click has added is not on that frame yet.
        unshown = Overview.of(0, {each: now for each, now in tracker.estimates.items() if each not in shown.targets})
        if action is Action.ADD and (followed := on_it or followers(box, unshown)):
            raise UserError(f"that object is followed already, as target {min(followed)}")
        replaced = set() if action is Action.ADD else on_it | ({selected} - {0})
        if action is Action.RESUME:
            tracker.resume(frame, box, stamp)
            target_id = selected
        elif len(tracker.estimates) - len(replaced) >= self._most:
            raise UserError(f"max_targets is {self._most}, and that many are followed: drop one first")
        else:
            target_id = tracker.add(frame, box, stamp, target_id=next(self._ids))
        for each in replaced - {target_id}:
            tracker.drop(each)
        tracker.selected = selected if action is Action.ADD else target_id
        return target_id
