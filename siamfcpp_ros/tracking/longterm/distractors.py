"""Remembers things near the target that resemble it, so that one is not taken for it at a crossing or a loss."""

from dataclasses import dataclass

from siamfcpp_ros.geometry.vector import ZERO, Vector
from siamfcpp_ros.tracking.longterm.candidates import Candidate, separation
from siamfcpp_ros.tracking.longterm.motion import blend_rate

LEAST_SCORE = 0.25
# A fainter one is remembered, but could not pass for a clear target.
STRONG_SCORE = 0.4
FORGET_SECONDS = 0.8
VELOCITY_SECONDS = 0.3
# In target sizes: nearer than this, a second box is a part of the target and not another object.
LEAST_SEPARATION = 0.7
MATCH_DISTANCE = 0.6
# A candidate that scores this much more than a distractor did is the target passing in front of it.
SCORE_SWING = 0.25


@dataclass
class Distractor:
    centre: Vector
    velocity: Vector  # against the background
    score: float
    unseen: float = 0


class Distractors:
    def __init__(self) -> None:
        self._known: list[Distractor] = []

    def advance(self, camera_step: Vector, elapsed: float) -> None:
        for each in self._known:
            each.centre = each.centre + camera_step + each.velocity * elapsed
            each.unseen += elapsed
        self._known = [each for each in self._known if each.unseen <= FORGET_SECONDS]

    def explains(self, candidate: Candidate, expected: Vector, size: Vector) -> bool:
        """Whether a distractor was expected clearly nearer to the candidate than the target was."""
        limit = min(MATCH_DISTANCE, separation(candidate.centre, expected, size) / 2)
        return any(
            separation(candidate.centre, each.centre, size) < limit and candidate.score < each.score + SCORE_SWING
            for each in self._known
        )

    def observe(self, others: list[Candidate], target: Candidate | None, size: Vector, elapsed: float) -> None:
        """Only something seen at the same time as the target is known not to be it."""
        for other in others:
            if target and separation(other.centre, target.centre, size) < LEAST_SEPARATION:
                continue
            distances = [separation(other.centre, each.centre, size) for each in self._known]
            if distances and min(distances) < MATCH_DISTANCE:
                known = self._known[distances.index(min(distances))]
                surprise = (other.centre - known.centre) / max(known.unseen, elapsed)
                known.velocity = known.velocity + surprise * blend_rate(elapsed, VELOCITY_SECONDS)
                known.centre, known.score, known.unseen = other.centre, other.score, 0
            elif target and other.score >= LEAST_SCORE:
                self._known.append(Distractor(other.centre, ZERO, other.score))
