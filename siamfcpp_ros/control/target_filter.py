"""A few Kalman filters of the target's motion, of which those that have lately predicted best are believed.

Each takes the target's acceleration for white noise through a damped oscillator, since things that steer swing back.
Steady motion is exact in all of them, and they differ mostly in how hard they expect the target to manoeuvre.
"""

import functools
import math
from collections import deque

import numpy as np

# Each model's swing in radians a second, its damping ratio, and its share of the stated agility.
MODELS = np.array(
    [*((2.0, 0.4, share) for share in (1.0, 0.35, 0.1, 0.02)), *((3.5, 0.3, share) for share in (2.0, 1.0, 0.35))]
)
ORDER = 4  # the position and three derivatives
TIME_STEP, DOUBLINGS = 0.004, 8  # times are rounded to this, so that few transitions are ever computed
# The standard deviation of a new target's speed, and of its travel over the horizon, which tames the first guesses.
FIRST_SPEED, FIRST_TRAVEL = math.radians(20), math.radians(3.5)
JUMP = 8  # standard deviations beyond which a bearing is a new start, not a motion
SCORE_SECONDS = 5.0  # for which a model's errors count
SHARPNESS = 8  # a model's weight falls with this power of its mean square error
FIRST_ERROR = math.radians(1.5)  # on each axis, for each second of horizon
# The first model is believed at the start, or the smoother second where it would magnify the noise too much.
LONG_HORIZON = 0.35
UNUSUAL = 6.0, 1.5  # the error that the other models start with, over that one's, in either case
# A bold model, one with a high share x horizon², magnifies what leaks in of the camera's own motion, and then predicts
# that motion well. So each is charged this error for its boldness, and beyond a limit it is all but left out.
LEAK, BOLDEST = math.radians(2), 0.3


@functools.cache
def _models() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For an agility of 1: the dynamics, the driving noise, and the settled covariance from the acceleration on."""
    dynamics = np.tile(np.eye(ORDER, k=1), (len(MODELS), 1, 1))
    driving, settled = np.zeros_like(dynamics), np.zeros_like(dynamics)
    swing, damping, share = MODELS.T
    dynamics[:, 3, 2], dynamics[:, 3, 3] = -(swing**2), -2 * damping * swing
    driving[:, 3, 3] = 4 * damping * swing**3 * share**2
    settled[:, 2, 2], settled[:, 3, 3] = share**2, (share * swing) ** 2
    return dynamics, driving, settled


@functools.lru_cache(maxsize=512)
def _transition(steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The motion and the noise over `steps` of `TIME_STEP`: those of a short time, doubled until they span it."""
    dynamics, driving, _ = _models()
    doublings = max(DOUBLINGS, steps.bit_length())  # the series below diverges unless its time is short
    seconds = steps * TIME_STEP / 2**doublings
    step = dynamics * seconds
    motion, noise = np.eye(ORDER) + step + step @ step / 2, driving * seconds
    for _ in range(doublings):
        motion, noise = motion @ motion, motion @ noise @ motion.swapaxes(1, 2) + noise
    return motion, noise


class TargetFilter:
    """One covariance serves all of a model's axes. Each axis weighs the models for itself."""

    def __init__(self, time: float, position: np.ndarray, noise: float, agility: float, horizon: float) -> None:
        self.seen_at = self._time = time
        self.agility = agility
        self._recent: deque[tuple[float, np.ndarray, np.ndarray]] = deque(maxlen=128)
        self._means = np.zeros((len(MODELS), ORDER, len(position)))
        self._means[:, 0] = position
        self._covariances = _models()[2] * agility**2
        self._covariances[:, 0, 0], self._covariances[:, 1, 1] = noise**2, min(FIRST_SPEED, FIRST_TRAVEL / horizon) ** 2
        usual, first = int(horizon > LONG_HORIZON), (FIRST_ERROR * horizon) ** 2
        self._scores = np.full((len(MODELS), len(position)), UNUSUAL[usual] * first)
        self._scores[usual] = first
        self._weights = self._weigh(horizon)

    def ahead(self, time: float) -> tuple[np.ndarray, float]:
        """The position, the velocity and the acceleration, and the position's standard deviation."""
        means, covariances, reached = self._advanced(time)
        motion = (means[:, :3] * self._weights[:, None]).sum(axis=0)
        motion[0] += motion[1] * (time - reached)
        return motion, math.sqrt(self._weights.mean(axis=1) @ covariances[:, 0, 0])

    def correct(self, time: float, position: np.ndarray, noise: float, horizon: float) -> bool:
        """`horizon` is how far ahead predictions are needed. Returns False for a jump, which it does not take in."""
        means, covariances, reached = self._advanced(time)
        surprises, variances = position - means[:, 0], covariances[:, 0, 0] + noise**2
        if surprises[0] @ surprises[0] > JUMP**2 * variances[0]:
            return False
        self._score(time, position, horizon)
        gains = covariances[:, :, :1] / variances[:, None, None]
        self._means, self._covariances = means + gains * surprises[:, None], covariances - gains * covariances[:, :1]
        self._covariances = (self._covariances + self._covariances.swapaxes(1, 2)) / 2
        self.seen_at, self._time = time, reached
        self._recent.append((reached, self._means, self._covariances))
        return True

    def retract(self, seconds: float) -> None:
        """Take back the last `seconds` of corrections, once."""
        if self._recent:
            kept = next((state for state in self._recent if state[0] >= self.seen_at - seconds), self._recent[-1])
            self._time, self._means, self._covariances = kept
            self._recent.clear()

    def _advanced(self, time: float) -> tuple[np.ndarray, np.ndarray, float]:
        steps = round(max(time - self._time, 0) / TIME_STEP)
        motion, noise = _transition(steps)
        covariances = motion @ self._covariances @ motion.swapaxes(1, 2) + noise * self.agility**2
        return motion @ self._means, covariances, self._time + steps * TIME_STEP

    def _score(self, time: float, position: np.ndarray, horizon: float) -> None:
        if old := next((state for state in reversed(self._recent) if state[0] <= time - horizon), None):
            predicted = (_transition(round((time - old[0]) / TIME_STEP))[0][:, :1] @ old[1])[:, 0]
            share = -math.expm1(min(self._time - time, 0) / SCORE_SECONDS)
            self._scores += share * ((predicted - position) ** 2 - self._scores)
            self._weights = self._weigh(horizon)

    def _weigh(self, horizon: float) -> np.ndarray:
        boldness = MODELS[:, 2:] * horizon**2 * min(horizon / LONG_HORIZON, 1) ** 2
        scores = (self._scores + 1e-12 + (LEAK * boldness) ** 2) * np.maximum(boldness / BOLDEST, 1) ** 2
        weights = (scores.min(axis=0) / scores) ** SHARPNESS
        return weights / weights.sum(axis=0)
