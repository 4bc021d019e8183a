"""What the tracker and the follower tell each other about the picture."""

import enum
import math
from dataclasses import dataclass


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
