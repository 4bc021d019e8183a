"""Decides which candidate, if any, is the target."""

import math
from dataclasses import dataclass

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
    return Choice(ranked[0][1], ranked[0][0], ranked[1][0] if len(ranked) > 1 else 0)
