"""The target's position and velocity on the ground, with a covariance that includes what no filter averages away.

A sighting's errors are of two kinds. Jitter changes from frame to frame, and a Kalman filter of constant velocity
smooths it. A bias, such as the compass's, lasts, and shifts every sighting alike. So each bias's effect on the
sighting goes through the same gains as the sighting itself. That gives its effect S on the estimate, and the
covariance is the filter's own plus S diag(sigma^2) S'.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

FIRST_SPEED = 10.0  # the standard deviation of a new target's velocity, metres a second
MANOEUVRE_TIME = 1.0  # seconds for which an acceleration lasts
DRIFT_TIME = 10.0  # seconds in which a bias changes by its standard deviation
GATE = 6.0  # standard deviations beyond which a sighting is not of the same motion
JITTER_TIME = 0.1  # seconds for which jitter lasts, so that a faster camera does not average it further
FIRST_JITTER, LEAST_JITTER = math.radians(0.25), math.radians(0.02)
JITTER_MEMORY = 2.0  # seconds
CLIMB_MEMORY = 1.5  # seconds


class GroundSighting(NamedTuple):
    time: float
    point: np.ndarray  # east and north
    height: float  # of the ground on which `point` lies
    on_target: bool  # that height was measured at the target, so its changes are the target's climb
    spread: np.ndarray  # the point's covariance if the ray erred by one radian each way
    effects: np.ndarray  # 2 x n: how the point moves for one unit of each bias; the first raises the ground by a metre


class GroundFilter:
    def __init__(self, first: GroundSighting, acceleration: float, jitter: float) -> None:
        self.last, self._acceleration = first, acceleration
        self._climb = 0.0
        # Rows: east, north and their rates. Columns: the estimate, then its change for one unit of each bias.
        self._state = np.vstack([_columns(first), 0 * _columns(first)])
        self._covariance = np.diag([0, 0, FIRST_SPEED**2, FIRST_SPEED**2])
        self._covariance[:2, :2] = jitter**2 * first.spread

    def correct(self, sighting: GroundSighting, jitter: float) -> bool:
        """False, with nothing changed, for a sighting that is too far from where the target was heading."""
        seconds, rise = sighting.time - self.last.time, sighting.height - self.last.height
        motion = np.eye(4) + seconds * np.eye(4, k=2)
        shape = [[seconds**3 / 3, seconds**2 / 2], [seconds**2 / 2, seconds]]
        covariance = motion @ self._covariance @ motion.T
        covariance[::2, ::2] += (noise := self._acceleration**2 * MANOEUVRE_TIME * np.array(shape))
        covariance[1::2, 1::2] += noise
        state = motion @ self._state
        # A sighting is linear in the ground's height, so this is the estimate had the ground always been there.
        state[:, 0] += rise * state[:, 1]

        surprise = _columns(sighting) - state[:2]
        weight = np.linalg.inv(covariance[:2, :2] + jitter**2 * max(JITTER_TIME / seconds, 1) * sighting.spread)
        if surprise[:, 0] @ weight @ surprise[:, 0] > GATE**2:
            return False
        gain = covariance[:, :2] @ weight
        covariance = covariance - gain @ covariance[:2]
        self._state, self._covariance = state + gain @ surprise, (covariance + covariance.T) / 2
        climbed = rise if sighting.on_target and self.last.on_target else 0
        self._climb += (climbed / seconds - self._climb) * -math.expm1(-seconds / CLIMB_MEMORY)
        self.last = sighting
        return True

    def estimate(self, biases: np.ndarray, slope: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Position and velocity (east, north, up), and their covariances, given each bias's standard deviation.

        On an unmeasured `slope` the target climbs, which the camera takes for motion along the ground.
        """
        lever = np.append(self._state[:2, 1], 1)  # how the place moves as the ground rises by a metre
        position = np.append(self._state[:2, 0], self.last.height)
        velocity = np.append(self._state[2:, 0], 0) + self._climb * lever
        shifts, drifts = np.zeros((2, 3, len(biases)))
        shifts[:2], drifts[:2] = self._state[:2, 1:] * biases, self._state[2:, 1:] * biases
        shifts[2, 0] = biases[0]
        place = shifts @ shifts.T
        climb_error = slope * math.hypot(*velocity[:2])
        motion = drifts @ drifts.T + place / DRIFT_TIME**2 + climb_error**2 * np.outer(lever, lever)
        place[:2, :2] += self._covariance[:2, :2]
        motion[:2, :2] += self._covariance[2:, 2:]
        return position, velocity, place, motion


class JitterMeter:
    """Measures the rays' jitter, which depends on the lens, the box, the gimbal and the airframe's vibration.

    Three sightings in a row lie on a line, but for their jitter: in so short a time the target hardly accelerates.
    """

    def __init__(self) -> None:
        self._variance, self._evidence = FIRST_JITTER**2, 0.2  # in seconds of sightings
        self._recent: deque[GroundSighting] = deque(maxlen=64)

    def measure(self, last: GroundSighting) -> float:
        """The standard deviation on each axis, in radians."""
        middle = self._before(last)
        first = middle and self._before(middle)
        if middle and first and last.time - first.time < 10 * JITTER_TIME:
            share = (middle.time - first.time) / (last.time - first.time)
            a, b = (each.point + each.effects[:, 0] * (last.height - each.height) for each in (first, middle))
            miss = b - (1 - share) * a - share * last.point
            variance = miss @ np.linalg.solve(last.spread, miss) / 2 / (1 + share**2 + (1 - share) ** 2)
            seconds = last.time - self._recent[-1].time
            self._evidence = min(self._evidence + seconds, JITTER_MEMORY)
            # Clipped, so that one wrong box does not open the gate to the next.
            self._variance += (min(variance, GATE**2 * self._variance) - self._variance) * seconds / self._evidence
            self._variance = max(self._variance, LEAST_JITTER**2)
        self._recent.append(last)
        return math.sqrt(self._variance)

    def _before(self, later: GroundSighting) -> GroundSighting | None:
        return next((each for each in reversed(self._recent) if later.time - each.time > 1.25 * JITTER_TIME), None)


def _columns(sighting: GroundSighting) -> np.ndarray:
    return np.column_stack([sighting.point, sighting.effects])
