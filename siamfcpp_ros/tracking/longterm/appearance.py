"""How much a candidate resembles the target, apart from the network's score, by descriptors that compare cheaply."""

from abc import ABC, abstractmethod
from collections import deque

import numpy as np

from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.tracking.longterm.candidates import Candidate
from siamfcpp_ros.tracking.longterm.colours import colour_signature
from siamfcpp_ros.tracking.settings import Settings

MOST_VIEWS = 12
NEW_VIEW = 0.8  # a trusted view whose cosine to all in the bank is less than this joins them
RECENT_RATE = 0.3
# The cosines at which a view speaks neither for a candidate nor against it.
SAME_COLOURS, NEUTRAL_IDENTITY = 0.75, 0.68
IDENTITY_WEIGHT = 1.5


class Appearance(ABC):
    """Keeps a bank of the target's trusted views: a running mean, the first, and some that differed from the rest."""

    def __init__(self, frame: Frame, first: Candidate) -> None:
        view = self.describe(frame, first)
        self._views: deque[np.ndarray] = deque(maxlen=MOST_VIEWS)
        self._bank = np.stack([view, view])

    @abstractmethod
    def describe(self, frame: Frame, candidate: Candidate) -> np.ndarray:
        """A unit vector."""

    @abstractmethod
    def support(self, frame: Frame, candidate: Candidate, settings: Settings) -> float:
        """What the candidate's look adds to its score, or takes from it."""

    def likeness(self, frame: Frame, candidate: Candidate) -> float:
        """The cosine to the nearest view."""
        return max((self._bank @ self.describe(frame, candidate)).tolist())

    def first_likeness(self, frame: Frame, candidate: Candidate) -> float:
        return float(self._bank[1] @ self.describe(frame, candidate))

    def learn(self, frame: Frame, candidate: Candidate) -> None:
        view = self.describe(frame, candidate)
        if max((self._bank[1:] @ view).tolist()) < NEW_VIEW:
            self._views.append(view)
        recent = self._bank[0] + RECENT_RATE * (view - self._bank[0])
        self._bank = np.array([recent / np.sqrt(recent @ recent), self._bank[1], *self._views])


class Colours(Appearance):
    """Many objects share their colours, so these only ever speak against a candidate."""

    def describe(self, frame: Frame, candidate: Candidate) -> np.ndarray:
        return colour_signature(frame, candidate.box, (128, 128, 128))

    def support(self, frame: Frame, candidate: Candidate, settings: Settings) -> float:
        return settings.colour_weight * min(self.likeness(frame, candidate) - SAME_COLOURS, 0)


class Identities(Appearance):
    """The vectors of a network that has an identity head, which come with every search."""

    def describe(self, frame: Frame, candidate: Candidate) -> np.ndarray:
        assert candidate.identity is not None
        return candidate.identity

    def support(self, frame: Frame, candidate: Candidate, settings: Settings) -> float:
        return IDENTITY_WEIGHT * (self.likeness(frame, candidate) - NEUTRAL_IDENTITY)
