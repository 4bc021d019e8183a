"""Undoes an ID switch that raised no doubt. The running template has learnt the distractor, so the first must judge."""

from siamfcpp_ros.geometry.vector import ZERO
from siamfcpp_ros.tracking.longterm.candidates import NEAR, Candidate, separation

WINS_NEEDED = 3
WINNING_SCORE = 0.6  # under the first template
# In target sizes. A track with no gap can only have slid from the target to a neighbour.
NEIGHBOUR, LARGEST_MOVE = 1.5, 1.5


class IdSwitchCheck:
    def __init__(self) -> None:
        self._wins = 0
        self._offset = ZERO  # from the held object to the one that is winning

    @property
    def pending(self) -> bool:
        return self._wins > 0

    def judge(self, held: Candidate, merits: list[tuple[Candidate, float]], least_lead: float) -> Candidate | None:
        """`merits` rates each object nearby by the first view of the target. Returns one that has led often enough."""
        placed = [(each, merit, separation(each.centre, held.centre, held.size)) for each, merit in merits]
        own = max((merit for _, merit, away in placed if away < NEAR), default=0)
        others = [
            (merit, each)
            for each, merit, away in placed
            if away >= NEAR and (self.pending or away < NEIGHBOUR) and each.score >= WINNING_SCORE
        ]
        merit, best = max(others, key=lambda pair: pair[0], default=(0, None))
        if best is None or merit < own + least_lead:
            self._wins = 0
            return None
        offset, last = best.centre - held.centre, self._offset
        self._offset, self._wins = offset, self._wins + 1 if separation(offset, last, held.size) < LARGEST_MOVE else 1
        if self._wins < WINS_NEEDED:
            return None
        self._wins = 0
        return best
