"""The rates that keep a predicted target on the optical axis."""

import math
from dataclasses import dataclass

from siamfcpp_ros.control.pointing import USUAL_LAG
from siamfcpp_ros.control.prediction import Predictor, TargetPrediction
from siamfcpp_ros.control.swing import SwingGuard
from siamfcpp_ros.control.turn_budget import TurnBudget
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.geometry.attitude import STILL, Attitude, Rates, turn, within
from siamfcpp_ros.settings import angle, setting

LEAST_COSINE = 0.2  # looking straight down, yaw only spins the picture
BRAKING = 4.0  # the fastest approach to a limit, in radians a second for each radian left
RECKONED_GAIN = 0.4  # while the gimbal's response is not known, it may be far from its model
SAFE_GAIN = 0.25  # stable with four times the stated zoom and a second of delay
STOP_ZONE = math.radians(6)  # around 180 degrees from the nose
STOP_SECONDS, STOP_PUSH = 0.25, math.radians(0.5)  # a gimbal that ignores this much in this time is at its stop


@dataclass(frozen=True)
class FollowerSettings:
    gain: float = setting(8.0, "Degrees a second for each degree of error.", 0.1, 20)
    gimbal_lag: float = setting(USUAL_LAG, "Seconds to reach 63% of a commanded rate.", 0, 1)
    max_yaw_rate: float = angle(90.0, "Degrees a second.", 0, 720)
    max_pitch_rate: float = angle(60.0, "Degrees a second.", 0, 720)
    min_yaw: float = angle(-180.0, "Degrees from the nose, right positive.", -180, 180)
    max_yaw: float = angle(180.0, "Degrees from the nose, right positive.", -180, 180)
    min_pitch: float = angle(-90.0, "Degrees, up positive.", -90, 90)
    max_pitch: float = angle(90.0, "Degrees, up positive.", -90, 90)

    def __post_init__(self) -> None:
        for axis, low, high in ("yaw", self.min_yaw, self.max_yaw), ("pitch", self.min_pitch, self.max_pitch):
            if not low < high:
                raise UserError(f"min_{axis} ({math.degrees(low):g}) must be under max_{axis} ({math.degrees(high):g})")


class Follower:
    """Commands the target's own rate plus a gain times the error, less whatever of the aircraft's turn carries over."""

    def __init__(self, predictor: Predictor, settings: FollowerSettings) -> None:
        self.predictor, self.guard = predictor, SwingGuard()
        self.change(settings)
        self.steering = True  # False while the gimbal obeys someone else
        self.at_limit = False
        self.yaw_stop: float | None = None  # its angle from the nose either way, once the gimbal has run into it
        self._stop_side = 0.0  # the sign of the yaw as it came near the seam, or 0 away from there
        self._now = -math.inf
        self._budget = TurnBudget(predictor.camera)
        self._believed = (0.0, 1.0)

    def change(self, settings: FollowerSettings) -> None:
        self.settings = settings
        self.predictor.pointing.state_lag(settings.gimbal_lag)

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
            spin, carry = pointing.heading.rate(now + pointing.dead_time), pointing.heading.carry
            wanted = Rates(right / cosine - spin, up)
            allowed = self._within_limits(wanted, resting, target.attitude_measured)
            self.at_limit, yaw, pitch = allowed != wanted, self.settings.max_yaw_rate, self.settings.max_pitch_rate
            rates = Rates(within(allowed.yaw + spin * (1 - carry), (-yaw, yaw)), within(allowed.pitch, (-pitch, pitch)))
            self._watch(now, ((rates.yaw + spin * carry) * cosine, rates.pitch))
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
        if settings.max_yaw - settings.min_yaw < math.tau:
            yaw = _braked(yaw, resting.yaw, settings.min_yaw, settings.max_yaw)
        elif measured:
            yaw = self._before_stop(yaw, resting.yaw)
        # A reckoned pitch does not know where straight down is.
        if measured or settings.max_pitch - settings.min_pitch < math.pi:
            pitch = _braked(pitch, resting.pitch, settings.min_pitch, settings.max_pitch)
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
        elif side * turn(yaw - math.pi) > STOP_ZONE / 2:  # it went through
            self.yaw_stop = None
        if self.yaw_stop is None:
            return rate
        side = side or math.copysign(1, yaw)
        left = self.yaw_stop - (side * yaw % math.tau + side * turn(resting - yaw))
        return side * min(side * rate, BRAKING * max(left, 0))


def _braked(rate: float, resting: float, low: float, high: float) -> float:
    """Slows to nothing at a limit. Beyond it, only the way back is open."""
    resting = (low + high) / 2 + turn(resting - (low + high) / 2)
    return within(rate, (BRAKING * min(low - resting, 0), BRAKING * max(high - resting, 0)))
