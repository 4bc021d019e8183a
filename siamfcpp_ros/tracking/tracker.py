"""The tracker that the node, the command line and the bag replay all run."""

import contextlib
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.engines.selection import open_engine
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.imaging.frame import Frame, as_frame
from siamfcpp_ros.model.tracker_model import load_model
from siamfcpp_ros.tracking.calibration import calibrated
from siamfcpp_ros.tracking.longterm.pipeline import LongTermTracking
from siamfcpp_ros.tracking.matcher import Matcher
from siamfcpp_ros.tracking.plain import PlainTracking
from siamfcpp_ros.tracking.settings import Settings
from siamfcpp_ros.tracking.step import Step

# Stamps may be missing, zero or repeated, or jump back as a bag loops.
ASSUMED_PERIOD = 1 / 30
SHORTEST_PERIOD = 5e-4
LARGEST_ZOOM = 100


class Tracker:
    """Follows one target. The same frames, stamps and settings always give the same estimates."""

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
        try:
            suited = Settings().changed(self.engine.model.spec.settings)
        except UserError as error:
            raise self.engine.model.damaged(str(error)) from error
        if any(len(curve) != 2 for curve in self.engine.model.spec.calibration.values()):
            raise self.engine.model.damaged("each calibration curve must be [slope, offset]")
        self.settings = suited.changed(settings or {})
        self._matcher = Matcher(self.engine)
        self._tracking: PlainTracking | LongTermTracking | None = None
        self._image = 0, 0
        self._stamp: float | None = None
        self.raw = Estimate(State.IDLE)  # the latest estimate as it was before calibration

    def init(self, frame: Frame | np.ndarray, box: Sequence[float], stamp: float | None = None) -> Estimate:
        """Start on `box` (x, y, width, height). If this raises, the current target is kept."""
        frame = as_frame(frame)
        box = checked_box(box, frame.width, frame.height)
        self._tracking = (
            PlainTracking(self._matcher, frame, box)
            if self.plain
            else LongTermTracking(self._matcher, frame, box, self.settings)
        )
        self._image = frame.width, frame.height
        self._stamp = stamp
        self.raw = Estimate(State.TRACKING, box, 1.0, 1.0)
        return self.raw

    def update(
        self,
        frame: Frame | np.ndarray,
        stamp: float | None = None,
        *,
        after_gap: bool = False,
        candidates: Iterable[Sequence[float]] = (),
        zoom: float = 1.0,
    ) -> Estimate:
        """`stamp` is in seconds. If the engine raises, so does this, and the next frame may be tried.

        `after_gap` says that the camera was away. Unless the stamps tell for how long, it was too long to coast.
        `candidates` are a detector's boxes, which are tried first while the target is lost; unusable ones are left out.
        `zoom` is this frame's focal length over the last frame's.
        """
        frame = as_frame(frame)
        if self._tracking is None:
            return Estimate(State.IDLE)
        if (frame.width, frame.height) != self._image:
            was = "x".join(map(str, self._image))
            raise UserError(f"the frame is {frame.width}x{frame.height}, but the target was chosen at {was}")
        if not 1 / LARGEST_ZOOM <= zoom <= LARGEST_ZOOM:
            raise UserError(f"zoom is {zoom:g}, but must be from 1/{LARGEST_ZOOM} to {LARGEST_ZOOM}")
        elapsed = stamp - self._stamp if stamp is not None and self._stamp is not None else 0
        if not SHORTEST_PERIOD <= elapsed < math.inf:
            elapsed = ASSUMED_PERIOD + after_gap * self.settings.coast_seconds
        detections = []
        for each in candidates:
            with contextlib.suppress(UserError):
                detections.append(checked_box(each, *self._image))
        self.raw = estimate = self._tracking.follow(frame, Step(elapsed, after_gap, zoom, detections), self.settings)
        self._stamp = stamp
        return estimate if self.plain else calibrated(estimate, self.engine.model.spec.calibration)

    def replace_engine(self, engine: Engine) -> None:
        """Go on with another open engine of the same model, and keep the target. The caller closes the old one."""
        self.engine = self._matcher.engine = engine

    def stop(self) -> None:
        self._tracking = None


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
