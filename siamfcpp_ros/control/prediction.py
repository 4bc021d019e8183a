"""Where the target is now, from bearings that are a tenth of a second old or more."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from siamfcpp_ros.control.pointing import Pointing
from siamfcpp_ros.estimate import State
from siamfcpp_ros.geometry.attitude import bearing, direction, wrapped

# Things that steer swing: their acceleration is taken for noise through a damped oscillator. Steady motion is exact.
SWING, DAMPING = 2.0, 0.4  # radians a second, and the ratio
DYNAMICS = np.array([[0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1], [0, 0, -(SWING**2), -2 * DAMPING * SWING]])
DOUBLINGS = 5
FIRST_SPEED = math.radians(20)  # the standard deviation of a new target's speed
JUMP = 8  # standard deviations beyond which a bearing is a new start, not a motion
VANISHING = 0.25  # seconds that a target takes to slip behind something
CLOCK_SLACK = 0.05  # seconds by which a stamp may be ahead of this clock
RATE_STEP = 1e-3
SHIFTS = np.arange(-3, 21) * 0.02  # seconds before a frame's stamp at which the attitude is looked up
# Each trial is a weighting of those attitudes: one alone for a late frame, a fading tail for a sluggish gimbal.
_TAILS = np.exp(-SHIFTS / np.arange(0.03, 0.5, 0.04)[:, None]) * (SHIFTS >= 0)
TRIALS = np.vstack([np.eye(len(SHIFTS))[SHIFTS < 0.25], _TAILS / _TAILS.sum(axis=1, keepdims=True)])
DELAYS = TRIALS @ SHIFTS
NO_DELAY = int(np.abs(DELAYS).argmin())
DOUBT = 8  # the share by which a delay must fit better than none, for each second of it
MEMORY = 0.998  # the share of the evidence on the delay that each frame keeps


@dataclass(frozen=True)
class PredictorSettings:
    bearing_noise: float = math.radians(0.25)
    agility: float = math.radians(30)  # the standard deviation of the target's acceleration
    max_age: float = 0.5  # seconds after its exposure at which the newest frame is stale


@dataclass(frozen=True)
class Observation:
    stamp: float  # of the exposure
    state: State
    target_id: int
    azimuth: float
    elevation: float


@dataclass(frozen=True)
class TargetPrediction:
    """As the Prediction message."""

    azimuth: float
    elevation: float
    azimuth_rate: float
    elevation_rate: float
    age: float
    uncertainty: float
    attitude_measured: bool


class Filter:
    """A Kalman filter of position, velocity, acceleration and jerk.

    The covariance does not depend on the data, so one serves every axis and every trial delay.
    """

    def __init__(self, time: float, positions: np.ndarray, settings: PredictorSettings) -> None:
        """`positions` has a row for each trial delay."""
        self.seen_at = self._time = time
        self._settings = settings
        self._recent: deque[tuple[float, np.ndarray, np.ndarray]] = deque(maxlen=64)
        self._means = np.stack([positions, *[0 * positions] * 3], axis=1)
        self._covariance = (
            np.diag([settings.bearing_noise, FIRST_SPEED, settings.agility, settings.agility * SWING]) ** 2
        )

    def ahead(self, time: float) -> tuple[np.ndarray, np.ndarray]:
        """The means, each with a row for the position and each derivative, and the covariance."""
        # A short step's motion and noise, doubled until they span the time.
        seconds = max(time - self._time, 0) / 2**DOUBLINGS
        step = DYNAMICS * seconds
        motion = np.eye(4) + step + step @ step / 2
        noise = np.diag([0, 0, 0, 4 * DAMPING * SWING**3 * self._settings.agility**2 * seconds])
        for _ in range(DOUBLINGS):
            motion, noise = motion @ motion, motion @ noise @ motion.T + noise
        return motion @ self._means, motion @ self._covariance @ motion.T + noise

    def correct(self, time: float, positions: np.ndarray) -> np.ndarray:
        """Returns how far off each row was expected, in variances."""
        means, covariance = self.ahead(time)
        surprises, variance = wrapped(positions - means[:, 0]), covariance[0, 0] + self._settings.bearing_noise**2
        gain = covariance[:, 0] / variance
        self._means = means + gain[:, None] * surprises[:, None]
        self._covariance = covariance - np.outer(gain, covariance[0])
        self.seen_at = self._time = time
        self._recent.append((time, self._means, self._covariance))
        return (surprises**2).sum(axis=1) / variance

    def retract(self, seconds: float) -> None:
        """Take back the last `seconds` of corrections, once."""
        if self._recent:
            kept = next(state for state in self._recent if state[0] >= self.seen_at - seconds)
            self._time, self._means, self._covariance = kept
            self._recent.clear()


class Predictor:
    """Takes the camera's own motion out of each bearing, filters what is left, and puts the motion since back in.

    With a measured attitude it filters the target's unit vector, which has no seam and no pole. Without, the camera's
    true pitch is unknown, so it adds angles as if the camera were level.

    Frames are often older than their stamps, and gimbals slower than modelled. Either leaks the camera's motion into
    the target's, and 60 ms of that is enough to make a follower swing. So the filter runs once for each of several
    delays, and the one under which the target has moved most smoothly is believed.
    """

    def __init__(self, pointing: Pointing, settings: PredictorSettings) -> None:
        self.pointing, self.settings = pointing, settings
        self._filter: Filter | None = None
        self._last: Observation | None = None
        self._measured = False
        self._misfits = np.zeros(len(DELAYS))
        self._best = NO_DELAY

    @property
    def delay(self) -> float:
        """Seconds by which frames seem older than their stamps."""
        return float(DELAYS[self._best])

    def see(self, observation: Observation) -> None:
        last, self._last = self._last, observation
        if last is None or observation.target_id != last.target_id or observation.stamp < last.stamp:
            self._filter = None
        if observation.state is State.COASTING:
            # This box is a guess. The last ones held only the part that still showed, which looks like hard braking.
            if self._filter is not None:
                self._filter.retract(VANISHING)
            return
        if observation.state is not State.TRACKING or not math.isfinite(observation.azimuth + observation.elevation):
            self._filter = None
            return
        measured = self.pointing.is_measured(observation.stamp)
        attitudes = [self.pointing.at(observation.stamp - shift) for shift in SHIFTS.tolist()]
        if measured:
            seen = direction(observation.azimuth, observation.elevation)
            positions = TRIALS @ [attitude.matrix() @ seen for attitude in attitudes]
        else:
            positions = TRIALS @ np.unwrap(attitudes, axis=0)[:, :2] + (observation.azimuth, observation.elevation)
        if measured != self._measured:  # the delay of the reckoning is not that of the reports
            self._measured, self._filter, self._misfits, self._best = measured, None, 0 * self._misfits, NO_DELAY
        if self._filter is not None:
            misfits = self._filter.correct(observation.stamp, positions)
            if misfits.min() < JUMP**2:
                self._misfits = MEMORY * self._misfits + misfits
                self._best = int(((self._misfits + 1) * (1 + DOUBT * np.abs(DELAYS))).argmin())
                return
        self._filter = Filter(observation.stamp, positions, self.settings)

    def is_stale(self, now: float) -> bool:
        return self._last is None or not -CLOCK_SLACK <= now - self._last.stamp <= self.settings.max_age

    def predict(self, now: float) -> TargetPrediction | None:
        if self._filter is None or self.is_stale(now):
            return None
        means, covariance = self._filter.ahead(now + self.delay)
        position, velocity = means[self._best, :2]
        attitude = self.pointing.at(now)
        if self._measured:
            to_camera = attitude.matrix().T
            angles = bearing(to_camera @ position)
            rates = wrapped(bearing(to_camera @ (position + velocity * RATE_STEP)) - angles) / RATE_STEP
        else:
            angles, rates = wrapped(position - attitude[:2]), velocity
        (azimuth, elevation), (azimuth_rate, elevation_rate) = angles.tolist(), rates.tolist()
        age, uncertainty = now + self.delay - self._filter.seen_at, math.sqrt(covariance[0, 0])
        return TargetPrediction(azimuth, elevation, azimuth_rate, elevation_rate, age, uncertainty, self._measured)
