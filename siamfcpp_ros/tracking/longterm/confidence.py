"""The raw confidence: the evidence for the box now, over the last moments, and over the last seconds."""

from siamfcpp_ros.tracking.longterm.association import Match
from siamfcpp_ros.tracking.longterm.motion import blend_rate

RECENT_SECONDS = 0.3
# An ID switch shows as a spell of poor evidence, and the distractor then scores well. So doubt must outlast the spell.
RECORD_SECONDS = 2


class Confidence:
    def __init__(self) -> None:
        self._recent = self._record = 1.0

    def seen(self, match: Match, elapsed: float) -> float:
        evidence = match.plausibility - match.runner_up / 2
        self._record += blend_rate(elapsed, RECORD_SECONDS) * (evidence - self._record)
        return (self.unseen(evidence, elapsed) + self._record) / 2

    def found_again(self, margin: float) -> None:
        """A find is no surer than its check, however well it scores from here on."""
        self._record = min(self._record, margin)

    def unseen(self, evidence: float, elapsed: float) -> float:
        self._recent += blend_rate(elapsed, RECENT_SECONDS) * (evidence - self._recent)
        return (evidence + self._recent) / 2
