"""What a click means: another target, a suspect, a detector's box, or a reading of the click model."""

import functools
import math
import time
from collections.abc import Iterable, Sequence

from siamfcpp_ros.estimate import Box, State
from siamfcpp_ros.imaging.drawing import Overview
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.live.targets import Action, Choice
from siamfcpp_ros.tracking.candidates import is_same_object
from siamfcpp_ros.tracking.click import ClickToBox

# A click between these many seconds after the last asks for another reading. A sooner one is half of a double click.
AGAIN_SECONDS = 0.4, 4.0


class Clicks:
    def __init__(self) -> None:
        self._offered: list[Box] = []  # for the object that was clicked last, in order
        self._last = -math.inf, Action.START, 0  # that click's time and action, and the target selected before it

    @functools.cached_property
    def model(self) -> ClickToBox:
        return ClickToBox()

    def read(self, click: Choice, frame: Frame, shown: Overview, candidates: Iterable[Box] = ()) -> Choice:
        """`shown` and `candidates` are those of `frame`."""
        action, (x, y, _, _), target_id = click
        others = {each.box: number for number, each in shown.seen.items() if number != shown.target_id}
        suspects = [each.box for each in shown.suspects]
        if action is Action.START and (under := [box for box in others if not _distance(box, x, y)]):
            return Choice(Action.SELECT, target_id=others[min(under, key=_area)])
        near = [box for box in (*suspects, *candidates) if _distance(box, x, y) <= _reach(box, frame)]
        readings = sorted(near, key=lambda box: (_distance(box, x, y), _area(box))) + self.model.readings(frame, x, y)
        if action is Action.ADD:
            return Choice(action, readings[0])
        offered = self._still_offered(shown)
        fresh = [box for box in readings if not _is_among(box, offered)]
        if not (fresh and _is_among(readings[0], offered)):  # every reading has had its turn, or it is another object
            offered, fresh = [], readings
        resumed = Action.RESUME, shown.target_id
        if _is_among(readings[0], suspects) or (offered and shown.target_id and self._last[1:] == resumed):
            action, target_id = resumed
        self._offered, self._last = [*offered, fresh[0]], (time.monotonic(), action, shown.target_id)
        return Choice(action, fresh[0], target_id)

    def _still_offered(self, shown: Overview) -> list[Box]:
        """Moved along with the target, if the frame shows it."""
        (moment, action, selected), boxes = self._last, self._offered
        if (elapsed := time.monotonic() - moment) > AGAIN_SECONDS[1]:
            return []
        if shown.state is State.TRACKING and (action is Action.RESUME or shown.target_id != selected):
            (x, y), (old_x, old_y) = shown.box.centre, boxes[-1].centre
            boxes = [box._replace(x=box.x + x - old_x, y=box.y + y - old_y) for box in boxes]
        return boxes if elapsed >= AGAIN_SECONDS[0] else boxes[:-1]


def _distance(box: Box, x: float, y: float) -> float:
    return math.hypot(max(box.x - x, 0, x - box.x - box.width), max(box.y - y, 0, y - box.y - box.height))


def _reach(box: Box, frame: Frame) -> float:
    """How far beside a box a hurried click may land."""
    return frame.width / 100 + min(box.width, box.height) / 4


def _area(box: Box) -> float:
    return box.width * box.height


def _is_among(box: Box, boxes: Sequence[Box]) -> bool:
    return any(is_same_object(box, each) for each in boxes)
