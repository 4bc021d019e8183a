"""The tracker that the node, the command line and the bag replay all run."""

import contextlib
import dataclasses
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.engines.selection import open_engine
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.imaging.frame import Frame, as_frame
from siamfcpp_ros.model.tracker_model import load_model
from siamfcpp_ros.tracking.candidates import is_same_object
from siamfcpp_ros.tracking.matcher import Matcher
from siamfcpp_ros.tracking.plain import PlainTarget
from siamfcpp_ros.tracking.scene import SharedFrame
from siamfcpp_ros.tracking.scorer import Scorer
from siamfcpp_ros.tracking.settings import Settings
from siamfcpp_ros.tracking.step import Clock
from siamfcpp_ros.tracking.target import Target

LARGEST_ZOOM = 100
IDLE = Estimate(State.IDLE)

Image = Frame | np.ndarray


class Tracker:
    """Follows targets, of which one is selected. The same frames, stamps and settings give the same estimates."""

    def __init__(
        self,
        model: str | Path | None = None,
        engine: str | Engine = "auto",
        *,
        threads: int = 1,
        plain: bool = False,
        settings: Mapping[str, float] | None = None,
    ) -> None:
        """`model` is a shipped model's name or a folder. An `Engine` that is already open brings its own model.

        `plain` runs the paper's procedure, which never reports a loss. `settings` override the model's, and
        `self.settings` may be replaced between frames.
        """
        self.engine = engine if isinstance(engine, Engine) else open_engine(load_model(model), engine, threads)
        self.plain = plain
        self.settings = Settings.of(self.engine.model).changed(settings or {})
        self.scorer = Scorer.of(self.engine)
        self.selected = 0  # the id of the target that `update` reports on; 0 is none
        self.estimates: dict[int, Estimate] = {}  # the latest of each target, by its id
        self._matcher = Matcher(self.engine)
        self._targets: dict[int, tuple[Target | PlainTarget, Clock]] = {}
        self._image, self._last_id = (0, 0), 0

    def init(self, frame: Image, box: Sequence[float], stamp: float | None = None, *, target_id: int = 0) -> Estimate:
        """Start on `box` (x, y, width, height), in place of the selected target. If this raises, that one is kept."""
        frame, others = as_frame(frame), set(self._targets) - {self.selected}
        box = checked_box(box, frame.width, frame.height)
        if (frame.width, frame.height) != self._image:
            others.clear()
        others.discard(self.follower_of(box))
        self.selected = self._start(frame, box, stamp, target_id)
        for each in set(self._targets) - others - {self.selected}:
            self.drop(each)
        return self.estimates[self.selected]

    def add(self, frame: Image, box: Sequence[float], stamp: float | None = None, *, target_id: int = 0) -> int:
        """Follow one more target, and return its id. It is selected only if no other is.

        A caller that gives the ids itself must also see to it that the object is not followed already.
        """
        frame = self._checked(frame) if self._targets else as_frame(frame)
        box = checked_box(box, frame.width, frame.height)
        if not target_id:
            self.check_free(box)
        added = self._start(frame, box, stamp, target_id)
        self.selected = self.selected or added
        return added

    def resume(self, frame: Image, box: Sequence[float], stamp: float | None = None) -> Estimate:
        """The selected target is at `box`. It keeps its id and what is known of it, and learns this look."""
        if not self.selected:
            raise UserError("no target is selected, so there is none to resume")
        frame, (target, clock) = self._checked(frame), self._targets[self.selected]
        box = checked_box(box, frame.width, frame.height)
        target.resume(SharedFrame(frame), box, self.settings)
        clock.stamp = stamp
        self.estimates[self.selected] = Estimate(State.TRACKING, box, 1.0, 1.0)
        return self.estimates[self.selected]

    def select(self, target_id: int) -> None:
        self.selected = self._known(target_id)

    def drop(self, target_id: int) -> None:
        """If it was selected, none is afterwards, since a gimbal must not swing to a target that nobody chose."""
        del self._targets[self._known(target_id)], self.estimates[target_id]
        self.selected *= self.selected != target_id

    def stop(self) -> None:
        """Drop every target."""
        for each in list(self._targets):
            self.drop(each)

    def follower_of(self, box: Box) -> int:
        """The id of the target that is TRACKING on this object, or 0."""
        tracking = (each for each in self.estimates.items() if each[1].state is State.TRACKING)
        return next((number for number, estimate in tracking if is_same_object(box, estimate.box)), 0)

    def check_free(self, box: Box) -> None:
        if follower := self.follower_of(box):
            raise UserError(f"that object is followed already, as target {follower}")

    def update(
        self,
        frame: Image,
        stamp: float | None = None,
        *,
        after_gap: bool = False,
        candidates: Iterable[Sequence[float]] = (),
        zoom: float = 1.0,
        only: Collection[int] | None = None,
    ) -> Estimate:
        """Returns the selected target's estimate. If the engine raises, so does this, and the next frame may be tried.

        `stamp` is in seconds. `after_gap` says that the camera was away: unless the stamps tell for how long, it was
        too long to coast. `candidates` are a detector's boxes, which are tried first for a lost target; unusable ones
        are left out. `zoom` is this frame's focal length over the last one's. `only` names the targets that see it.
        """
        if not self._targets:
            as_frame(frame)
            return IDLE
        shared, detections = SharedFrame(self._checked(frame)), []
        if not 1 / LARGEST_ZOOM <= zoom <= LARGEST_ZOOM:
            raise UserError(f"zoom is {zoom:g}, but must be from 1/{LARGEST_ZOOM} to {LARGEST_ZOOM}")
        for each in candidates:
            with contextlib.suppress(UserError):
                detections.append(checked_box(each, *self._image))
        numbers = [number for number in sorted(self._targets) if only is None or number in only]
        for number in numbers:
            (target, clock), settings = self._targets[number], self.settings
            if number != self.selected:  # the selected target comes first in the frame's budget
                settings = dataclasses.replace(settings, search_budget=settings.search_budget / 2 + 0.25)
            step = clock.step(stamp, after_gap, settings.coast_seconds)._replace(zoom=zoom, detections=detections)
            target.search(shared, step, settings)
        taken: list[Box] = []
        for number in sorted(numbers, key=lambda number: -self._targets[number][0].claim):
            estimate = self.estimates[number] = self._targets[number][0].decide(taken)
            if estimate.state is State.TRACKING:
                taken.append(estimate.box)
        return self.estimates.get(self.selected, IDLE)

    def replace_engine(self, engine: Engine) -> None:
        """Go on with another open engine of the same model, and keep the targets. The caller closes the old one."""
        self.engine = self._matcher.engine = engine

    def _start(self, frame: Frame, box: Box, stamp: float | None, target_id: int) -> int:
        shared, number = SharedFrame(frame), target_id or self._last_id + 1
        target = (
            PlainTarget(self._matcher, shared, box) if self.plain else Target(self._matcher, self.scorer, shared, box)
        )
        self._targets[number], self.estimates[number] = (target, Clock(stamp)), Estimate(State.TRACKING, box, 1.0, 1.0)
        self._image, self._last_id = (frame.width, frame.height), max(number, self._last_id)
        return number

    def _known(self, target_id: int) -> int:
        if target_id not in self._targets:
            known = ", ".join(map(str, self._targets)) or "none"
            raise UserError(f"there is no target {target_id}: the targets are {known}")
        return target_id

    def _checked(self, image: Image) -> Frame:
        frame = as_frame(image)
        if (frame.width, frame.height) != self._image:
            was = "x".join(map(str, self._image))
            raise UserError(f"the frame is {frame.width}x{frame.height}, but the target was chosen at {was}")
        return frame


def checked_box(values: Sequence[float], width: int, height: int) -> Box:
    """A box may hang over the image's edge, but must show something."""
    if len(values) != 4 or not all(math.isfinite(value) for value in values):
        raise UserError(f"a box is four finite numbers (x, y, width, height), not {tuple(map(float, values))}")
    box = Box(*map(float, values))
    shown = ",".join(f"{value:g}" for value in box)
    if min(box.width, box.height) < 1:
        raise UserError(f"box {shown}: its width and height must be at least 1 pixel")
    if min(box.x + box.width, box.y + box.height, width - box.x, height - box.y) < 1:
        raise UserError(f"box {shown} lies outside the {width}x{height} image")
    if box.width > 2 * width or box.height > 2 * height:
        raise UserError(f"box {shown} is over twice the size of the {width}x{height} image")
    return box
