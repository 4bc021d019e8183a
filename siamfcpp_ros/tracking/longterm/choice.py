"""Decides which candidate, if any, is the target."""

import math
from dataclasses import dataclass

from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.tracking.longterm.candidates import Candidate
from siamfcpp_ros.tracking.longterm.lookalikes import RIVAL_SCORE, Lookalikes, separation
from siamfcpp_ros.tracking.matcher import context_side
from siamfcpp_ros.tracking.settings import Settings

# In target sizes from the prediction.
NEAR = 0.5


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    plausibility: float  # its score, less what speaks against it
    rival: float  # the runner-up's plausibility
    alone: bool = False  # no other candidate could pass for the target

    def is_near(self, expected: Vector, size: Vector) -> bool:
        return separation(self.candidate.centre, expected, size) < NEAR

    def is_clear(self, expected: Vector, size: Vector, settings: Settings) -> bool:
        """Alone, where it was expected, and good enough to be believed anywhere."""
        believed = self.plausibility >= max(settings.keep_score, settings.redetect_score)
        return believed and self.alone and self.is_near(expected, size)


def choose(
    candidates: list[Candidate], expected: Vector, size: Vector, lookalikes: Lookalikes, settings: Settings
) -> Choice | None:
    side = context_side(*size)

    def plausibility(each: Candidate) -> float:
        distance = math.hypot(*(each.centre - expected)) / side
        reshaping = abs(math.log(each.size.x / size.x)) + abs(math.log(each.size.y / size.y))
        doubt = settings.distance_penalty * distance**2 + settings.shape_penalty * reshaping
        known = settings.lookalike_penalty * lookalikes.explains(each, expected, size)
        return each.score * math.exp(-doubt) * (1 - known)

    ranked = sorted(((plausibility(each), each) for each in candidates), key=lambda pair: -pair[0])
    if not ranked:
        return None
    alone = all(each.score < RIVAL_SCORE for _, each in ranked[1:])
    return Choice(ranked[0][1], ranked[0][0], ranked[1][0] if len(ranked) > 1 else 0, alone)
