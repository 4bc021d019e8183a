"""What the target looks like: its first view, which is never replaced, and what trusted views have added."""

from collections import deque
from typing import NamedTuple

import numpy as np

from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.tracking.scene import Landmark

# The running template is half the last few views, which follow a turn, and half the last fifty, which resist drift.
QUICK_RATE, SLOW_RATE = 0.45, 0.02
# A template cut from a box that is too large asks for a larger one still, so the box branch keeps more of the first.
BOX_BRANCH_SHARE = 0.6
MOST_VIEWS = 12
NEW_VIEW = 0.8  # a trusted view whose cosine to all in the bank is less than this joins them


class Templates:
    def __init__(self, first: np.ndarray, box_channels: slice) -> None:
        self.kernel = self._first = self._quick = self._slow = first
        self._shares = np.ones((1, first.shape[1], 1, 1), np.float32)
        self._shares[:, box_channels] = BOX_BRANCH_SHARE
        self._lessons = 2  # the operator's box counts double

    def learn(self, seen: np.ndarray, recent_share: float) -> None:
        self._lessons += 1
        self._quick = self._quick + QUICK_RATE * (seen - self._quick)
        self._slow = self._slow + max(1 / self._lessons, SLOW_RATE) * (seen - self._slow)
        self._blend(recent_share)

    def adopt(self, chosen: np.ndarray, recent_share: float) -> None:
        """A view that the operator vouches for takes the place of the running ones, which may be of a distractor."""
        self._quick, self._slow, self._lessons = chosen, chosen, 2
        self._blend(recent_share)

    def settle(self, recent_share: float) -> None:
        """The last moments before a loss may have spoilt the latest views."""
        if self._quick is not self._slow:
            self._quick = self._slow
            self._blend(recent_share)

    def _blend(self, recent_share: float) -> None:
        running = (self._quick + self._slow) / 2
        self.kernel = self._first + np.float32(recent_share) * self._shares * (running - self._first)


class Bank:
    """Unit vectors that describe trusted views: a running mean, the first, and some that differed from the rest."""

    def __init__(self, first: np.ndarray) -> None:
        self._views: deque[np.ndarray] = deque(maxlen=MOST_VIEWS)
        self._rows = np.stack([first, first])

    @property
    def typical(self) -> np.ndarray:
        return np.sqrt((self._rows[0] ** 2 + self._rows[1] ** 2) / 2)

    def likeness(self, view: np.ndarray) -> float:
        """The cosine to the nearest view."""
        return max((self._rows @ view).tolist())

    def learn(self, view: np.ndarray) -> None:
        if max((self._rows[1:] @ view).tolist()) < NEW_VIEW:
            self._views.append(view)
        recent = self._rows[0] + QUICK_RATE * (view - self._rows[0])
        self._rows = np.array([recent / np.sqrt(recent @ recent), self._rows[1], *self._views])


class TrustedFrame(NamedTuple):
    """One in which the target was sure, kept for the backward check."""

    frame: Frame
    centre: Vector
    size: Vector
    time: float
    drift: Vector
    landmark: Landmark
