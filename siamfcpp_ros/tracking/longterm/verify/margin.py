"""Weighs the evidence that a doubtful candidate is the target. The weights are fitted on hidden-target trials."""

import math
from typing import NamedTuple

from siamfcpp_ros.tracking.longterm.target import Target

USUAL_LEVEL = 0.8  # of the running score
EASING_SECONDS = 2.5
SPREADING = 0.8  # template sides a second, by which the target's likely places spread


class Weights(NamedTuple):
    """Each is against the forward score's 1."""

    appearance: float
    at_target: float  # the backward score at the target
    elsewhere: float  # the best backward score elsewhere, squared, since faint matches are everywhere
    distance: float
    clutter: float  # the strongest distractor's score before the loss, as far as the backward check has not met one
    # These two ease with time: a target that scored high still does a moment later, but may look different in seconds.
    level: float
    caution: float


# Near the track, the usual mistake is whatever covers the target, which its appearance gives away.
UNBROKEN = Weights(appearance=1, at_target=0.5, elsewhere=1, distance=0.45, clutter=0, level=1.2, caution=-0.07)
NEARBY = UNBROKEN._replace(caution=0.26)
# Farther off it is a distractor, which looks right as well, and the target may have turned meanwhile.
DISTANT = Weights(appearance=0.35, at_target=0.15, elsewhere=0.62, distance=0.08, clutter=0.4, level=1.6, caution=0.27)


class Evidence(NamedTuple):
    forward: float
    appearance: float
    at_target: float
    elsewhere: float
    distance: float  # in template sides, from the nearer of where the target was seen and where it is expected


def margin(evidence: Evidence, weights: Weights, target: Target) -> float:
    strictness = weights.caution + weights.level * (target.level - USUAL_LEVEL)
    return (
        evidence.forward
        + weights.appearance * evidence.appearance
        + weights.at_target * evidence.at_target
        - weights.elsewhere * evidence.elsewhere**2
        - weights.distance * math.log1p(evidence.distance / (1 + SPREADING * target.unseen))
        - weights.clutter * target.clutter * (1 - evidence.elsewhere)
        - strictness * math.exp(-target.unseen / EASING_SECONDS)
    )
