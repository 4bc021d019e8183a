"""The raw confidence: the evidence for the box now and over the last moments, less the doubts that linger.

After an ID switch the distractor scores as well as the target did. So what gives a switch away is the close rival or
the narrowly passed check that came before it, and their doubt must outlast them.
"""

import math

from siamfcpp_ros.tracking.longterm.association import Match
from siamfcpp_ros.tracking.longterm.motion import blend_rate

RECENT_SECONDS, RIVALRY_SECONDS, DOUBT_SECONDS = 0.3, 1, 8
# From a logistic fit of whether the box was on the target.
QUALITY_SHARE, RIVALRY_WEIGHT, DOUBT_WEIGHT = 0.75, 1.1, 0.3
MOST_RIVALRY = 0.15  # a rival that stays in sight is seldom taken


class Confidence:
    def __init__(self) -> None:
        self._recent = 1.0
        self._rivalry = self._doubt = 0.0

    def seen(self, match: Match, elapsed: float) -> float:
        self._rivalry += blend_rate(elapsed, RIVALRY_SECONDS) * (match.runner_up - self._rivalry)
        self._doubt *= math.exp(-elapsed / DOUBT_SECONDS)
        evidence = self.unseen(match.plausibility, elapsed)
        evidence += QUALITY_SHARE * (match.candidate.quality - evidence)
        return min(max(evidence - RIVALRY_WEIGHT * min(self._rivalry, MOST_RIVALRY) - DOUBT_WEIGHT * self._doubt, 0), 1)

    def verified(self, margin: float) -> None:
        """A margin of 1 leaves no doubt."""
        self._doubt = max(self._doubt, min(1 - margin, 1))

    def unseen(self, evidence: float, elapsed: float) -> float:
        self._recent += blend_rate(elapsed, RECENT_SECONDS) * (evidence - self._recent)
        return min((evidence + self._recent) / 2, 1)
