"""Undoes a swap. After one, the running template learns the distractor, so only the first template can tell."""

import math
from collections.abc import Callable

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.geometry.vector import ZERO
from siamfcpp_ros.tracking.longterm.candidates import Candidate
from siamfcpp_ros.tracking.longterm.distractors import STRONG_SCORE, separation

HEARING_SECONDS = 0.19
HEARINGS_TO_WIN = 3
WINNING_SCORE = 0.6  # under the first template
SAME_PLACE = 0.45  # in target sizes
LARGEST_MOVE = 1.5
# An unbroken track can only have slid from the target to a neighbour. After a gap or a jump, it may be anywhere.
NEIGHBOUR = 1.5
OPEN_SECONDS = 10


class IdSwitchCheck:
    def __init__(self) -> None:
        self._wait = 0.0
        self._open = 0.0  # seconds for which a far rival is still heard
        self._wins = 0
        self._offset = ZERO  # from the target to the rival that is winning

    @property
    def pending(self) -> bool:
        return self._wins > 0

    def note_break(self) -> None:
        self._open = OPEN_SECONDS

    def advance(self, elapsed: float) -> None:
        self._wait -= elapsed
        self._open -= elapsed

    def is_due(self, others: list[Candidate]) -> bool:
        """A hearing costs a network pass, so it needs a rival in sight."""
        return self._wait <= 0 and (self.pending or any(each.score >= STRONG_SCORE for each in others))

    def judge(
        self, target: Candidate, found: list[Candidate], likeness: Callable[[Box], float], least_lead: float
    ) -> Candidate | None:
        """`found` and `likeness` are by the first template and colours. Returns a rival once it has won."""
        self._wait = HEARING_SECONDS
        placed = [(each, separation(each.centre, target.centre, target.size)) for each in found]
        own = max((each.score for each, away in placed if away < SAME_PLACE), default=0)
        reach = math.inf if self.pending or self._open > 0 else NEIGHBOUR
        rivals = [each for each, away in placed if SAME_PLACE <= away < reach and each.score >= WINNING_SCORE]
        merits = [each.score + likeness(each.box) for each in rivals]
        if not rivals or max(merits) < own + likeness(target.box) + least_lead:
            self._wins = 0
            return None
        rival = rivals[merits.index(max(merits))]
        offset = rival.centre - target.centre
        self._wins = self._wins + 1 if separation(offset, self._offset, target.size) < LARGEST_MOVE else 1
        self._offset = offset
        return rival if self._wins >= HEARINGS_TO_WIN else None
