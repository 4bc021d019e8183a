"""Where the target is now, from bearings that are a tenth of a second old or more."""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from siamfcpp_ros.camera.fitting import Certainty
from siamfcpp_ros.camera.learning import CameraLearner
from siamfcpp_ros.control.pointing import Pointing
from siamfcpp_ros.control.target_filter import LONG_HORIZON, TargetFilter
from siamfcpp_ros.estimate import State
from siamfcpp_ros.geometry.attitude import Attitude, bearing, direction, wrapped
from siamfcpp_ros.settings import angle, setting

VANISHING = 0.25  # seconds that a target takes to slip behind something
CLOCK_SLACK = 0.6  # seconds by which a stamp may be ahead of this clock
TIMING = {Certainty.UNKNOWN: 0.02, Certainty.ROUGH: 0.03, Certainty.KNOWN: 0.012}  # seconds, of an exposure
UNKNOWN_HORIZON = 0.4  # seconds that are assumed at least, which makes the filter smooth, until the delay is known
RATE_STEP = 1e-3
CLOCK_STEP = 0.3  # seconds by which a step in time must exceed the last to be the clock's, as when it is set from GPS
REFILTERED_SECONDS = 3.0  # of bearings, which are filtered again when the delay or the zoom turns out different


@dataclass(frozen=True)
class PredictorSettings:
    rate: float = setting(50.0, "Messages a second.", 10, 500)
    bearing_noise: float = angle(0.25, "The jitter of a bearing, degrees.", 0.001, 5)
    agility: float = angle(30.0, "The target's usual acceleration, degrees/s².", 0.1, 500)
    max_age: float = setting(1.2, "The age in seconds at which a frame is stale.", 0.05, 3)


@dataclass(frozen=True)
class Observation:
    """What one Track message says."""

    stamp: float
    state: State
    target_id: int
    azimuth: float
    elevation: float
    offset: tuple[float, float] = (math.nan, math.nan)  # of the box from the image's centre: pixels, right and down


@dataclass(frozen=True)
class TargetPrediction:
    """As the Prediction message, and the target's acceleration."""

    azimuth: float
    elevation: float
    azimuth_rate: float
    elevation_rate: float
    age: float
    uncertainty: float
    attitude_measured: bool
    acceleration: tuple[float, float] = (0.0, 0.0)  # right and up


class Assumptions(NamedTuple):
    """What the filter has run with."""

    delay: float
    zoom: float
    measured: bool
    learnt: bool


class Predictor:
    """Takes the camera's own motion out of each bearing, filters what is left, and puts the motion since back in.

    With a measured attitude it filters the target's unit vector, which has no seam and no pole. Without, the camera's
    true pitch is unknown, so it adds angles as if the camera were level.

    A wrong delay or focal length leaks the camera's motion into the target's, and 60 ms or 20% is enough to make a
    follower swing. So both come from `camera`, which learns them.
    """

    def __init__(self, settings: PredictorSettings) -> None:
        self.pointing, self.settings = Pointing(), settings
        self.camera = CameraLearner(self.pointing)
        self.seen = (0.0, 0.0)  # the newest true bearing, as far as the lens is known
        self._filter: TargetFilter | None = None
        self._last: Observation | None = None
        self._rays: deque[tuple[float, np.ndarray]] = deque()  # the latest unbroken run, through the stated lens
        self._assumed = Assumptions(0.0, 1.0, False, False)
        self._stamp_age = math.nan  # the usual age of the newest stamp
        self._frame_period = self._predicted_at = math.inf

    @property
    def has_lens(self) -> bool:
        """If not, the angles rest on a guess. They are good enough to follow slowly, but not to publish."""
        return self.camera.has_stated_lens or self.camera.belief.certainty is Certainty.KNOWN

    def see(self, observation: Observation) -> None:
        last, self._last = self._last, observation
        usual, self._frame_period = self._frame_period, observation.stamp - last.stamp if last else math.inf
        unbroken = bool(self._rays) and observation.state is State.TRACKING
        stepped = not 0 <= self._frame_period <= abs(usual) + (CLOCK_STEP if unbroken else self.settings.max_age)
        if last is None or observation.target_id != last.target_id or stepped:
            self._forget_motion()
        ray = self._stated_ray(observation)
        if observation.state is not State.TRACKING or not np.isfinite(ray).all():
            self._rays.clear()
            if observation.state is not State.COASTING:
                self._filter = None
            elif self._filter is not None:
                # This box is a guess. The last ones held only the part that still showed, which looks like braking.
                self._filter.retract(VANISHING)
            return

        stamp, camera = observation.stamp, self.camera
        if self._rays and min(ray[0], self._rays[-1][1][0]) > 0.5:
            then, before = self._rays[-1]
            left, up = (ray[1:] / ray[0] - before[1:] / before[0]).tolist()
            camera.see_target(then, stamp, -left, up)
        self._rays.append((stamp, ray))
        while self._rays[0][0] < stamp - REFILTERED_SECONDS:
            self._rays.popleft()

        old, (delay, zoom, certainty, _) = self._assumed, camera.belief
        new = self._assumed = Assumptions(delay, zoom, self.pointing.is_measured(stamp - delay), bool(certainty))
        if abs(new.delay - old.delay) > 0.03 or abs(new.zoom / old.zoom - 1) > 0.06 or new[2:] != old[2:]:
            self._filter = None
            self._take_in(list(self._rays))
        else:
            self._take_in([(stamp, ray)])

    def is_stale(self, now: float) -> bool:
        return self._last is None or not -CLOCK_SLACK <= now - self._last.stamp <= self.settings.max_age

    def predict(self, now: float) -> TargetPrediction | None:
        """For the moment at which a command given now starts to show."""
        if self._rays and now - self._predicted_at > CLOCK_STEP:
            self._forget_motion()
        self._predicted_at = now
        if self._filter is None or self._last is None or self.is_stale(now) or self.camera.freeze.stalled:
            return None
        age, usual = now - self._last.stamp, self._stamp_age
        self._stamp_age = age if math.isnan(usual) else usual + 0.05 * (age - usual)
        moment, measured = now + self.pointing.dead_time, self._assumed.measured
        motion, uncertainty = self._filter.ahead(moment)
        attitude = self.pointing.at(moment)
        if measured:
            seen = motion @ attitude.matrix()
            angles = bearing(seen[0])
            changes = [wrapped(bearing(seen[0] + change * RATE_STEP) - angles) / RATE_STEP for change in seen[1:]]
        else:
            angles, changes = wrapped(motion[0] - attitude[:2]), list(motion[1:])
        (azimuth, elevation), rates, (right, up) = angles.tolist(), changes[0].tolist(), changes[1].tolist()
        age = max(moment - self._filter.seen_at, 0.0)
        return TargetPrediction(azimuth, elevation, rates[0], rates[1], age, uncertainty, measured, (right, up))

    def _forget_motion(self) -> None:
        self._filter = None
        self._rays.clear()

    def _stated_ray(self, observation: Observation) -> np.ndarray:
        """Track's bearings may already use the learnt lens. This undoes that, so that nothing is corrected twice."""
        picture, stated = self.camera.picture, self.camera.stated_focal_length
        if not self.camera.has_stated_lens:
            ray = np.array([stated, -observation.offset[0], -observation.offset[1]])
        elif math.isfinite(observation.azimuth + observation.elevation):
            ray = direction(observation.azimuth, observation.elevation)
            ray[1:] *= picture.focal_length / stated if picture is not None else 1
        else:
            return np.full(3, math.nan)
        return ray / math.hypot(*ray)

    def _take_in(self, rays: list[tuple[float, np.ndarray]]) -> None:
        (delay, zoom, measured, learnt), settings = self._assumed, self.settings
        horizon = self._stamp_age + delay + self.pointing.dead_time + self.pointing.lag
        least = 0.1 if learnt else UNKNOWN_HORIZON
        horizon = min(horizon, 1.5) if horizon > least else least
        exposures = np.array([stamp for stamp, _ in rays]) - delay
        # The faster the camera turns, the more an error in the time of the exposure smears a bearing. That
        # matters only where a long horizon magnifies it.
        timing = TIMING[self.camera.belief.certainty] * min(horizon / LONG_HORIZON / 2, 1)
        attitudes = self.pointing.angles((exposures[:, None] + [-0.01, 0, 0.01]).ravel()).reshape(-1, 3, 3)
        smears = np.linalg.norm(attitudes[:, 2] - attitudes[:, 0], axis=1) / 0.02 * timing
        for time, angles, smear, (_, ray) in zip(exposures.tolist(), attitudes[:, 1], smears, rays, strict=True):
            true = ray * (zoom, 1, 1)
            self.seen = tuple(bearing(true).tolist())
            if measured:
                position = Attitude(*angles.tolist()).matrix() @ true / math.hypot(*true)
            else:
                position = angles[:2] + np.array(self.seen)
            noise = math.hypot(settings.bearing_noise, smear)
            if self._filter is not None:
                self._filter.agility = settings.agility
            if self._filter is None or not self._filter.correct(time, position, noise, horizon):
                self._filter = TargetFilter(time, position, noise, settings.agility, horizon)
