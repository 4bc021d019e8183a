"""Decides which candidate, if any, is the target."""

import math
from dataclasses import dataclass, replace

import numpy as np

from siamfcpp_ros.tracking.candidates import Candidate
from siamfcpp_ros.tracking.lookalikes import Lookalikes
from siamfcpp_ros.tracking.matcher import context_side
from siamfcpp_ros.tracking.settings import Settings


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    plausibility: float  # its score, less what speaks against it
    rival: float  # the runner-up's plausibility


def weigh_colours(candidates: list[Candidate], likeness: list[float], relative: bool, weight: float) -> list[Candidate]:
    """While the target is in view its colours change with the light, so they only rank the candidates (`relative`).
    After a loss they must also match outright."""
    full = max(*likeness, 0.01) if relative else 1
    pairs = zip(candidates, likeness, strict=True)
    return [replace(each, score=each.score * (alike / full) ** weight) for each, alike in pairs]


def choose(
    candidates: list[Candidate], expected: np.ndarray, size: np.ndarray, lookalikes: Lookalikes, settings: Settings
) -> Choice | None:
    side = context_side(*size)

    def plausibility(each: Candidate) -> float:
        distance = math.hypot(*(each.centre - expected)) / side
        reshaping = abs(math.log(each.size[0] / size[0])) + abs(math.log(each.size[1] / size[1]))
        doubt = settings.distance_penalty * distance**2 + settings.shape_penalty * reshaping
        known = settings.lookalike_penalty * lookalikes.explains(each, expected, size)
        return each.score * math.exp(-doubt) * (1 - known)

    ranked = sorted(((plausibility(each), each) for each in candidates), key=lambda pair: -pair[0])
    if not ranked:
        return None
    return Choice(ranked[0][1], ranked[0][0], ranked[1][0] if len(ranked) > 1 else 0)
