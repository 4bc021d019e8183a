"""Decides which candidate, if any, is the target."""

import math
from dataclasses import dataclass

import numpy as np

from siamfcpp_ros.tracking.candidates import Candidate
from siamfcpp_ros.tracking.lookalikes import LEAST_SCORE, Lookalikes, separation
from siamfcpp_ros.tracking.matcher import context_side
from siamfcpp_ros.tracking.settings import Settings

# In target sizes from the prediction.
NEAR = 0.5


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    plausibility: float  # its score, less what speaks against it
    rival: float  # the runner-up's plausibility
    alone: bool = False  # no other candidate scores as a look-alike would

    def is_near(self, expected: np.ndarray, size: np.ndarray) -> bool:
        return separation(self.candidate.centre, expected, size) < NEAR

    def is_clear(self, expected: np.ndarray, size: np.ndarray, settings: Settings) -> bool:
        """Alone, where it was expected, and good enough to be believed anywhere."""
        believed = self.plausibility >= max(settings.keep_score, settings.redetect_score)
        return believed and self.alone and self.is_near(expected, size)


def choose(
    candidates: list[Candidate], expected: np.ndarray, size: np.ndarray, lookalikes: Lookalikes, settings: Settings
) -> Choice | None:
    side = context_side(*size.tolist())

    def plausibility(each: Candidate) -> float:
        distance = math.hypot(*(each.centre - expected).tolist()) / side
        reshaping = abs(math.log(each.size[0] / size[0])) + abs(math.log(each.size[1] / size[1]))
        doubt = settings.distance_penalty * distance**2 + settings.shape_penalty * reshaping
        known = settings.lookalike_penalty * lookalikes.explains(each, expected, size)
        return each.score * math.exp(-doubt) * (1 - known)

    ranked = sorted(((plausibility(each), each) for each in candidates), key=lambda pair: -pair[0])
    if not ranked:
        return None
    alone = all(each.score < LEAST_SCORE for _, each in ranked[1:])
    return Choice(ranked[0][1], ranked[0][0], ranked[1][0] if len(ranked) > 1 else 0, alone)
