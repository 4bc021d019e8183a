"""The target's templates: the first, which is never replaced, and running ones."""

import numpy as np

from siamfcpp_ros.geometry.vector import Vector

# The running template is half the last few views, which follow a turn, and half the last fifty, which resist drift.
QUICK_RATE = 0.45
SLOW_RATE = 0.02
# A template cut from a box that is too large asks for a larger one still, so the box branch mostly keeps the first.
BOX_BRANCH_SHARE = 0.3


class Memory:
    def __init__(self, first: np.ndarray, size: Vector, box_channels: slice) -> None:
        self.first = first
        self.first_size = size
        self.size = size  # on trusted frames: the last box seen may be of a half-hidden target
        self._shares = np.ones((1, first.shape[1], 1, 1), np.float32)
        self._shares[:, box_channels] = BOX_BRANCH_SHARE
        self.forget()

    def forget(self) -> None:
        """All but the first frame."""
        self.kernel = self._quick = self._slow = self.first
        self._lessons = 2  # the operator's box counts double

    def learn(self, seen: np.ndarray, recent_share: float) -> None:
        self._lessons += 1
        self._quick = self._quick + QUICK_RATE * (seen - self._quick)
        self._slow = self._slow + max(1 / self._lessons, SLOW_RATE) * (seen - self._slow)
        self.kernel = self.first + np.float32(recent_share) * self._shares * (
            (self._quick + self._slow) / 2 - self.first
        )
