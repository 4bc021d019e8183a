"""What the tracker and the follower tell each other about the picture, and how the tracker notices that it froze."""

import enum
import math
from dataclasses import dataclass, replace

import numpy as np

from siamfcpp_ros.camera.lens import Lens
from siamfcpp_ros.estimate import Box, Estimate
from siamfcpp_ros.imaging.frame import Frame

FROZEN_AFTER = 0.3  # seconds of repeats; a slow camera behind a fast driver repeats for less
BRISK_SPEED = 0.02  # image widths a second, from which nothing real stops dead within one frame
BRISK_SECONDS = 0.5  # for which that speed must have lasted, so that one jump does not count
DUPLICATE_SECONDS = 0.15  # a shorter run of repeats is no stop
TARGET_POINTS = 32  # along each side of the target, at which two frames are compared


class LensSource(enum.IntEnum):
    """The values are those of the PictureMotion message."""

    NO_LENS = 0
    PARAMETER = 1
    REPORTED = 2
    CALIBRATED = 3


@dataclass(frozen=True)
class PictureReport:
    """As the PictureMotion message."""

    image_width: int
    shift_x: float
    shift_y: float
    shift_seconds: float
    unchanged_seconds: float
    lens_source: int
    stated_focal_length: float
    focal_length: float


@dataclass(frozen=True)
class LearntCamera:
    """As the CameraEstimate message."""

    delay: float = math.nan
    focal_length: float = math.nan
    zoom: float = math.nan
    lens_source: int = LensSource.NO_LENS.value
    frozen: bool = False

    def focal_length_for(self, source: int, stated: float) -> float:
        """The focal length for bearings: the learnt one, unless there is a calibration or nothing is learnt yet."""
        if source == LensSource.CALIBRATED or source != self.lens_source:
            return stated
        learnt = self.focal_length if source == LensSource.NO_LENS else stated * self.zoom
        return learnt if learnt > 0 else stated


class RepeatFinder:
    """Finds the frames that repeat the last one, both in the middle and on the target.

    The middle alone proves nothing: a blank sky, or a fixed camera's codec, repeats it while the target moves on.
    """

    def __init__(self) -> None:
        self._last: tuple[Frame, bytes] | None = None
        self._box: Box | None = None

    def marked(self, frame: Frame, estimate: Estimate) -> Estimate:
        """`frame` is kept until the next call, and must not be written to."""
        probe = frame.probe()
        last, self._last = self._last, (frame, probe)
        if math.isfinite(sum(estimate.box)):
            self._box = estimate.box
        repeated = False
        if last is not None and last[1] == probe and (box := self._box) is not None:
            step, size = max(box.width, box.height, TARGET_POINTS) / TARGET_POINTS, (TARGET_POINTS, TARGET_POINTS)
            left, top = (middle - step * TARGET_POINTS / 2 for middle in box.centre)
            before, now = (each.sample(left, top, step, size, (0, 0, 0)) for each in (last[0], frame))
            repeated = np.array_equal(before, now)
        return estimate if estimate.repeated == repeated else replace(estimate, repeated=repeated)


class FreezeWatch:
    """Tells a frozen picture from a still scene, which a video codec may also repeat pixel for pixel.

    Repeats are a freeze when a picture in brisk motion stopped dead, or when the follower has seen the gimbal turn.
    """

    def __init__(self) -> None:
        self.frozen = False
        self.unchanged_seconds = 0.0
        self._changed_at = -math.inf
        self._brisk_since = math.inf
        self._background_speed = 0.0
        self._confirmed_at = -math.inf

    def confirm(self, stamp: float) -> None:
        """The follower says that the frame with this stamp was frozen."""
        self._confirmed_at = stamp

    def see(self, stamp: float, estimate: Estimate, width: int) -> None:
        if estimate.repeated and -math.inf < self._changed_at <= stamp:
            self.unchanged_seconds = stamp - self._changed_at
            stopped_dead = self._changed_at - self._brisk_since >= BRISK_SECONDS
            confirmed = self._changed_at < self._confirmed_at <= stamp
            self.frozen = confirmed or (stopped_dead and self.unchanged_seconds >= FROZEN_AFTER)
            return
        if (shift := estimate.background) is not None and shift.seconds > 0:
            self._background_speed = math.hypot(shift.x, shift.y) / shift.seconds
        brisk = max(self._background_speed, math.hypot(*estimate.velocity)) > BRISK_SPEED * width
        if not brisk or not 0 <= stamp - self._changed_at <= DUPLICATE_SECONDS:
            self._brisk_since = math.inf
        if brisk:
            self._brisk_since = min(self._brisk_since, stamp)
        self.frozen, self.unchanged_seconds, self._changed_at = False, 0.0, stamp


def picture_report(
    estimate: Estimate, width: int, freeze: FreezeWatch, source: LensSource, stated: Lens | None, learnt: LearntCamera
) -> PictureReport:
    shift = estimate.background
    x, y, seconds = map(float, (shift.x, shift.y, shift.seconds)) if shift else (math.nan, math.nan, math.nan)
    focal = stated.focal[0] if stated else math.nan
    used = learnt.focal_length_for(source, focal)
    return PictureReport(width, x, y, seconds, freeze.unchanged_seconds, source.value, focal, used)
