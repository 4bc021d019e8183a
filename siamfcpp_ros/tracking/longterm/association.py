"""Decides which candidate, if any, continues the track."""

import math
from dataclasses import dataclass

from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.tracking.longterm.candidates import Candidate, separation
from siamfcpp_ros.tracking.longterm.target import Target
from siamfcpp_ros.tracking.matcher import context_side
from siamfcpp_ros.tracking.settings import Settings


@dataclass(frozen=True)
class Match:
    candidate: Candidate
    plausibility: float  # its score, less what speaks against it
    runner_up: float  # the next best plausibility
    away: float  # target sizes from the prediction


def associate(candidates: list[Candidate], expected: Vector, target: Target, settings: Settings) -> Match | None:
    if not candidates:
        return None
    size, side = target.size, context_side(*target.size)

    def plausibility(each: Candidate) -> float:
        distance = math.hypot(*(each.centre - expected)) / side
        reshaping = abs(math.log(each.size.x / size.x)) + abs(math.log(each.size.y / size.y))
        doubt = settings.distance_penalty * distance**2 + settings.shape_penalty * reshaping
        known = settings.lookalike_penalty * target.distractors.explains(each, expected, size)
        return target.strength(each, settings) * math.exp(-doubt) * (1 - known)

    (value, best), *rest = sorted(((plausibility(each), each) for each in candidates), key=lambda pair: -pair[0])
    return Match(best, value, rest[0][0] if rest else 0, separation(best.centre, expected, size))
