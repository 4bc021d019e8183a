"""The rates that keep a predicted target on the optical axis."""

import math
from dataclasses import dataclass

from siamfcpp_ros.control.prediction import Predictor, TargetPrediction
from siamfcpp_ros.control.swing import SwingGuard
from siamfcpp_ros.control.turn_budget import TurnBudget
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.geometry.attitude import STILL, Attitude, Rates

FULL_YAW = (-math.pi, math.pi)
FULL_PITCH = (-math.pi / 2, math.pi / 2)
LEAST_COSINE = 0.2  # looking straight down, yaw only spins the picture
BRAKING = 4.0  # the fastest approach to a limit, in radians a second for each radian left
RECKONED_GAIN = 0.4  # while the gimbal's response is not known, it may be far from its model
SAFE_GAIN = 0.25  # stable with four times the stated zoom and a second of delay
STOP_ZONE = math.radians(6)  # around 180 degrees from the nose
STOP_SECONDS, STOP_PUSH = 0.25, math.radians(0.5)  # a gimbal that ignores this much in this time is at its stop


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


class Follower:
    """Commands the target's own rate plus a gain times the error, less whatever of the aircraft's turn carries over."""

    def __init__(self, predictor: Predictor, settings: FollowerSettings) -> None:
        self.predictor, self.settings = predictor, settings
        self.guard = SwingGuard()
        self.steering = True  # False while the gimbal obeys someone else
        self.at_limit = False
        self.yaw_stop: float | None = None  # its angle from the nose either way, once the gimbal has run into it
        self._stop_side = 0.0  # the sign of the yaw as it came near the seam, or 0 away from there
        self._now = -math.inf
        self._budget = TurnBudget(predictor.camera)
        self._believed = (0.0, 1.0)

    @property
    def gain(self) -> float:
        """The gain in force."""
        modelled = self.predictor.pointing.response_known and self.predictor.pointing.is_measured(self._now)
        return self.settings.gain * self.guard.share * (1 if modelled else RECKONED_GAIN)

    def rates(self, target: TargetPrediction | None, now: float) -> Rates:
        """Call it for every prediction, and with None for every tick without one."""
        pointing = self.predictor.pointing
        seconds, self._now = min(max(now - self._now, 0), 0.1), now
        rates, self.at_limit = STILL, False
        if target is not None:
            resting = pointing.at_rest(now)
            # A turn about the vertical moves the optical axis by only the cosine of the pitch.
            cosine = max(math.cos(resting.pitch), LEAST_COSINE) if target.attitude_measured else 1.0
            right, up = self._turn(target, seconds)
            # Limits hold against the nose, so the aircraft's turn comes out first. A locked gimbal gets it back.
            turn = pointing.heading.rate(now + pointing.dead_time)
            wanted = Rates(right / cosine - turn, up)
            allowed = self._within_limits(wanted, resting, target.attitude_measured)
            self.at_limit, most = allowed != wanted, self.settings.max_rates
            yaw = allowed.yaw + turn * (1 - pointing.heading.carry)
            rates = Rates(min(max(yaw, -most.yaw), most.yaw), min(max(allowed.pitch, -most.pitch), most.pitch))
            self._watch(now, ((rates.yaw + turn * pointing.heading.carry) * cosine, rates.pitch))
        pointing.command = rates if self.steering else STILL
        return rates

    def _turn(self, target: TargetPrediction, seconds: float) -> tuple[float, float]:
        """The rates about the camera's own axes, right and up."""
        gain, share = self.gain, self.guard.share
        # The gimbal takes its lag to reach a rate, so it is given the rate that the target will have by then.
        lead = self.predictor.pointing.lag if self.predictor.pointing.response_known else 0.0
        right = share * (target.azimuth_rate + lead * target.acceleration[0]) + gain * target.azimuth
        up = share * (target.elevation_rate + lead * target.acceleration[1]) + gain * target.elevation
        safe_right, safe_up = (min(SAFE_GAIN, gain) * angle for angle in self.predictor.seen)
        beyond = math.hypot(right - safe_right, up - safe_up)
        part = self._budget.grant(beyond, seconds if self.steering else 0.0, self._now, self.predictor.seen)
        return safe_right + part * (right - safe_right), safe_up + part * (up - safe_up)

    def _watch(self, now: float, turning: tuple[float, float]) -> None:
        camera = self.predictor.camera
        delay, zoom = self._believed
        if abs(camera.belief.delay - delay) > 0.07 or abs(camera.belief.zoom / zoom - 1) > 0.2:
            self._believed = camera.belief.delay, camera.belief.zoom
            self.guard.recover()
        if self.steering:
            self.guard.watch(now, self.predictor.seen, turning, camera.view, camera.is_confirmed)

    def _within_limits(self, rates: Rates, resting: Attitude, measured: bool) -> Rates:
        (yaw, pitch), settings = rates, self.settings
        if settings.yaw_limits != FULL_YAW:
            yaw = _within(yaw, resting.yaw, settings.yaw_limits)
        elif measured:
            yaw = self._before_stop(yaw, resting.yaw)
        # A reckoned pitch does not know where straight down is.
        if measured or settings.pitch_limits != FULL_PITCH:
            pitch = _within(pitch, resting.pitch, settings.pitch_limits)
        return Rates(yaw, pitch)

    def _before_stop(self, rate: float, resting: float) -> float:
        """Most gimbals stop at 180 degrees from the nose, and some turn for ever. Only trying tells which."""
        yaw, moved, due = self.predictor.pointing.yaw_travel(STOP_SECONDS)
        if abs(yaw) < math.pi - STOP_ZONE:
            self._stop_side = 0.0
        elif not self._stop_side:  # at the seam itself, either stop reads the same
            self._stop_side = math.copysign(1, due if abs(yaw) > math.pi - 1e-3 and due else yaw)
        side = self._stop_side
        if self.steering and due * side > STOP_PUSH and abs(moved) < 0.05 * abs(due):
            self.yaw_stop = abs(yaw)
        elif side * math.remainder(yaw - math.pi, math.tau) > STOP_ZONE / 2:  # it went through
            self.yaw_stop = None
        if self.yaw_stop is None:
            return rate
        side = side or math.copysign(1, yaw)
        left = self.yaw_stop - (side * yaw % math.tau + side * math.remainder(resting - yaw, math.tau))
        return side * min(side * rate, BRAKING * max(left, 0))


def _within(rate: float, angle: float, limits: tuple[float, float]) -> float:
    """Slows to nothing at a limit. Beyond it, only the way back is open."""
    low, high = limits
    angle = (low + high) / 2 + math.remainder(angle - (low + high) / 2, math.tau)
    return min(max(rate, BRAKING * min(low - angle, 0)), BRAKING * max(high - angle, 0))
