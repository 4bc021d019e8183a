"""The target's position and velocity on the ground, with a covariance that includes what no filter averages away.

A sighting's errors are of two kinds. Jitter changes from frame to frame, and the filter smooths it. A bias, such as
the compass's, lasts, and shifts every sighting alike. So each bias's effect on the sighting goes through the same gains
as the sighting itself. That gives its effect S on the estimate, and the covariance is the filter's own plus
S diag(sigma^2) S'.

The filter is an interacting multiple model (IMM) one: a Kalman filter for each way of moving, mixed by how well each
predicts. So the velocity is smooth on a straight, and still keeps up in a corner.
"""

import functools
import math
from collections import deque
from typing import NamedTuple

import numpy as np

FIRST_SPEED = 10.0  # the standard deviation of a new target's velocity, metres a second
# Cruising, turning and swerving: each one's acceleration as a multiple of the usual, and for how long it lasts.
EFFORTS, DURATIONS = np.array([0.15, 1.5, 5.0]), np.array([2.0, 3.0, 0.4])
SHARES, DWELL = np.array([0.6, 0.35, 0.05]), 3.0  # of the time; and the seconds after which the way is drawn anew
POWERS = np.array([[5, 4, 3], [4, 3, 2], [3, 2, 1]])  # white jerk spreads as time to these, over the divisors
DIVISORS = np.array([[20, 8, 6], [8, 3, 2], [6, 2, 1]])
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
    # 2 x n: how the point moves for one unit of each bias. The first raises the ground, and the last delays the stamp.
    effects: np.ndarray


class GroundFilter:
    def __init__(self, first: GroundSighting, acceleration: float, jitter: float) -> None:
        self.last, self._acceleration = first, acceleration
        self._climb = 0.0
        self._weights = SHARES
        # For each way of moving. Rows: east and north, their rates, and their accelerations.
        # Columns: the estimate, then its change for one unit of each bias.
        self._states = np.zeros((len(SHARES), 6, 1 + first.effects.shape[1]))
        self._states[:, :2] = _columns(first)
        self._covariances = (
            np.array([np.diag([0, 0, *[FIRST_SPEED] * 2, *[e * acceleration] * 2]) for e in EFFORTS]) ** 2
        )
        self._covariances[:, :2, :2] = jitter**2 * first.spread

    def correct(self, sighting: GroundSighting, jitter: float) -> bool:
        """False, with nothing changed, for a sighting that is too far from where the target was heading."""
        seconds, rise = sighting.time - self.last.time, sighting.height - self.last.height
        stay = math.exp(-seconds / DWELL)
        flows = (stay * np.eye(len(SHARES)) + (1 - stay) * SHARES[:, None]) * self._weights  # to a row, from a column
        weights = flows.sum(axis=1)
        states, covariances = self._mixed(flows / weights[:, None])
        motions, noises = _motions(round(seconds, 4))
        states = motions @ states
        covariances = motions @ covariances @ motions.swapaxes(1, 2) + self._acceleration**2 * noises
        # A sighting is linear in the ground's height, so this is the estimate had the ground always been there.
        states[..., 0] += rise * states[..., 1]

        surprises = _columns(sighting) - states[:, :2]
        inverses = np.linalg.inv(covariances[:, :2, :2] + jitter**2 * max(JITTER_TIME / seconds, 1) * sighting.spread)
        misfits = np.einsum("mi,mij,mj->m", surprises[..., 0], inverses, surprises[..., 0])
        if misfits.min() > GATE**2:
            return False
        gains = covariances[..., :2] @ inverses
        covariances -= gains @ covariances[:, :2]
        self._states, self._covariances = states + gains @ surprises, (covariances + covariances.swapaxes(1, 2)) / 2
        weights *= np.exp(-misfits / 2) * np.sqrt(np.linalg.det(inverses))
        self._weights = weights / weights.sum()
        climbed = rise if sighting.on_target and self.last.on_target else 0
        self._climb += (climbed / seconds - self._climb) * -math.expm1(-seconds / CLIMB_MEMORY)
        self.last = sighting
        return True

    def estimate(self, biases: np.ndarray, slope: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Position and velocity (east, north, up), and their covariances, given each bias's standard deviation.

        On an unmeasured `slope` the target climbs, which the camera takes for motion along the ground.
        """
        (state,), (covariance,) = self._mixed(self._weights[None])
        state[:4, -1] -= state[2:, 0]  # by a late stamp's time, the target has moved on too
        lever = np.append(state[:2, 1], 1)  # how the place moves as the ground rises by a metre
        position = np.append(state[:2, 0], self.last.height)
        velocity = np.append(state[2:4, 0], 0) + self._climb * lever
        shifts, drifts = np.zeros((2, 3, len(biases)))
        shifts[:2], drifts[:2] = state[:2, 1:] * biases, state[2:4, 1:] * biases
        shifts[2, 0] = biases[0]
        place = shifts @ shifts.T
        climb_error = slope * math.hypot(*velocity[:2])
        motion = drifts @ drifts.T + place / DRIFT_TIME**2 + climb_error**2 * np.outer(lever, lever)
        place[:2, :2] += covariance[:2, :2]
        motion[:2, :2] += covariance[2:4, 2:4]
        return position, velocity, place, motion

    def _mixed(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The state and the covariance of each mixture, which is a row of `shares`."""
        states = np.einsum("km,mij->kij", shares, self._states)
        apart = self._states[None, :, :, 0] - states[:, None, :, 0]
        return states, np.einsum("km,kmij->kij", shares, self._covariances + apart[..., None] * apart[..., None, :])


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


@functools.lru_cache(maxsize=256)
def _motions(seconds: float) -> tuple[np.ndarray, np.ndarray]:
    """Each way of moving's step and its noise for a usual acceleration of 1, by Singer's model."""
    motions, noises = np.zeros((2, len(SHARES), 6, 6))
    for motion, noise, effort, duration in zip(motions, noises, EFFORTS, DURATIONS, strict=True):
        gained = -duration * math.expm1(-seconds / duration)
        step = [[1, seconds, duration * (seconds - gained)], [0, 1, gained], [0, 0, 1 - gained / duration]]
        motion[::2, ::2] = motion[1::2, 1::2] = step
        noise[::2, ::2] = noise[1::2, 1::2] = 2 * effort**2 / duration * seconds**POWERS / DIVISORS
    return motions, noises
