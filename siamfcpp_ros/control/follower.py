"""The rates that keep a predicted target on the optical axis."""

import math
from dataclasses import dataclass

from siamfcpp_ros.control.prediction import TargetPrediction
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.geometry.attitude import Attitude, Rates

FULL_YAW = (-math.pi, math.pi)
FULL_PITCH = (-math.pi / 2, math.pi / 2)
LEAST_COSINE = 0.2  # looking straight down, yaw only spins the picture
BRAKING = 4.0  # the fastest approach to a limit, in radians a second for each radian left
RECKONED_GAIN = 0.4  # with no reports, the gimbal may be far from its model


@dataclass(frozen=True)
class FollowerSettings:
    gain: float = 8.0  # radians a second for each radian of error
    max_rates: Rates = Rates(math.radians(90), math.radians(60))  # noqa: RUF009
    yaw_limits: tuple[float, float] = FULL_YAW
    pitch_limits: tuple[float, float] = FULL_PITCH

    def __post_init__(self) -> None:
        for axis, (low, high) in (("yaw", self.yaw_limits), ("pitch", self.pitch_limits)):
            if not low < high:
                raise UserError(f"min_{axis} ({math.degrees(low):g}) must be under max_{axis} ({math.degrees(high):g})")


def follow(target: TargetPrediction, resting: Attitude, settings: FollowerSettings) -> Rates:
    """The target's own rate, plus `gain` times the error. `resting` is where the gimbal would stop from here."""
    gain = settings.gain if target.attitude_measured else settings.gain * RECKONED_GAIN
    yaw = target.azimuth_rate + gain * target.azimuth
    pitch = target.elevation_rate + gain * target.elevation
    if target.attitude_measured:
        # A turn about the vertical moves the optical axis by only the cosine of the pitch.
        yaw /= max(math.cos(resting.pitch), LEAST_COSINE)
    if settings.yaw_limits != FULL_YAW:
        yaw = _within(yaw, resting.yaw, settings.yaw_limits)
    # A reckoned pitch does not know where straight down is.
    if target.attitude_measured or settings.pitch_limits != FULL_PITCH:
        pitch = _within(pitch, resting.pitch, settings.pitch_limits)
    most = settings.max_rates
    return Rates(min(max(yaw, -most.yaw), most.yaw), min(max(pitch, -most.pitch), most.pitch))


def _within(rate: float, angle: float, limits: tuple[float, float]) -> float:
    """Slows to nothing at a limit. Beyond it, only the way back is open."""
    low, high = limits
    angle = (low + high) / 2 + math.remainder(angle - (low + high) / 2, math.tau)
    return min(max(rate, BRAKING * min(low - angle, 0)), BRAKING * max(high - angle, 0))
