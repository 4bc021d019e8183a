"""What the tracker says about one frame."""

import enum
import math
from dataclasses import dataclass
from typing import NamedTuple


class Box(NamedTuple):
    """In pixels, from the image's top-left corner."""

    x: float
    y: float
    width: float
    height: float

    @property
    def centre(self) -> tuple[float, float]:
        """As pixel indices: the top-left pixel's centre is (0, 0), as in OpenCV and CameraInfo."""
        return self.x + (self.width - 1) / 2, self.y + (self.height - 1) / 2

    @classmethod
    def around(cls, x: float, y: float, width: float, height: float) -> "Box":
        return cls(float(x - (width - 1) / 2), float(y - (height - 1) / 2), float(width), float(height))


NO_BOX = Box(math.nan, math.nan, math.nan, math.nan)


class State(enum.IntEnum):
    """The values are those of the Track message."""

    IDLE = 0
    TRACKING = 1
    COASTING = 2
    LOST = 3
    NO_CAMERA = 4


class BackgroundMotion(NamedTuple):
    """How far the whole picture moved, in pixels, over the `seconds` that end at this frame."""

    x: float
    y: float
    seconds: float


class Suspect(NamedTuple):
    """An object that may be the target."""

    box: Box
    probability: float


class LastSeen(NamedTuple):
    box: Box  # moved with the background since, so it may lie outside the picture
    seconds: float  # ago


@dataclass(frozen=True)
class Estimate:
    """A number that is unknown is NaN."""

    state: State
    box: Box = NO_BOX  # seen while TRACKING, predicted while COASTING
    confidence: float = math.nan  # that the box is on the target, 0..1
    quality: float = math.nan  # how tight the box is, 0..1
    velocity: tuple[float, float] = (math.nan, math.nan)  # of the box's centre in the image, pixels a second
    background: BackgroundMotion | None = None  # where it was measured, which is about five times a second
    last_seen: LastSeen | None = None  # while COASTING or LOST
    suspects: tuple[Suspect, ...] = ()  # likewise, the likeliest first
