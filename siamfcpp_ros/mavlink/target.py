"""What the tracker and the locator say about the target."""

import math
from dataclasses import dataclass

from siamfcpp_ros.estimate import NO_BOX, Box, State

PLACE_LIFE = 1.5  # seconds after exposure; this leaves room for late video
LARGEST_SPEED_ERROR = 3.0  # metres a second


@dataclass(frozen=True)
class TargetView:
    """The target in the picture."""

    state: State = State.NO_CAMERA
    target_id: int = 0
    box: Box = NO_BOX
    size: tuple[int, int] = (0, 0)
    focal_length: float = math.nan  # pixels


@dataclass(frozen=True)
class TargetPlace:
    """The target on the ground. Each error is a standard deviation along the least certain direction."""

    time: float  # of the exposure, on the monotonic clock
    latitude: float
    longitude: float
    altitude: float  # above sea level
    north_speed: float
    east_speed: float
    horizontal_error: float
    vertical_error: float
    speed_error: float

    @property
    def speed(self) -> float:
        return math.hypot(self.north_speed, self.east_speed)

    @property
    def velocity(self) -> complex:
        """East, and north times i. It is zero where it is not known well enough to act on."""
        is_known = math.isfinite(self.speed) and self.speed_error <= LARGEST_SPEED_ERROR
        return complex(self.east_speed, self.north_speed) if is_known else 0j

    def is_usable(self, now: float) -> bool:
        in_range = abs(self.latitude) <= 90 and abs(self.longitude) <= 180 and abs(self.altitude) < 1e5
        return in_range and abs(now - self.time) < PLACE_LIFE
