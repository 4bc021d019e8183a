"""Notices that the picture jumped to another place, where whatever resembles the target is likely a distractor."""

import numpy as np

from siamfcpp_ros.tracking.longterm.colours import signature_of

# Two frames in a row of one scene have colours more alike than this, even when they do not line up.
SAME_SCENE = 0.75
# The shifted or overexposed return of a scene is less alike.
RETURNED_SCENE = 0.7


class Cuts:
    def __init__(self, thumbnail: np.ndarray) -> None:
        self._last = thumbnail
        self._left: np.ndarray | None = None  # the colours before the jump

    @property
    def elsewhere(self) -> bool:
        return self._left is not None

    def observe(self, thumbnail: np.ndarray, lined_up: bool) -> None:
        """Only a jump counts: a flight may leave the target's surroundings behind little by little."""
        last, self._last = self._last, thumbnail
        if self._left is not None:
            if signature_of(thumbnail) @ self._left >= RETURNED_SCENE:
                self._left = None
        elif not lined_up:
            before = signature_of(last)
            if signature_of(thumbnail) @ before < SAME_SCENE:
                self._left = before

    def settle(self) -> None:
        """The target is here after all."""
        self._left = None
