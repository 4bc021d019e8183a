"""What the target looks like: the first template, which is never replaced, running ones, and their colours."""

import numpy as np

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.imaging.frame import Colour, Frame
from siamfcpp_ros.tracking.longterm.colours import colour_signature
from siamfcpp_ros.tracking.matcher import Matcher

UPDATE_SECONDS = 0.19
# The running template is half the last second, which follows a turn, and half the last ten, which resists drift.
QUICK_RATE = 0.3
SLOW_RATE = 0.02
# A template cut from a box that is too large asks for a larger one still, so the box branch mostly keeps the first.
BOX_BRANCH_SHARE = 0.3
# Colours this alike are as good as equal.
SAME_COLOURS = 0.8


class Memory:
    def __init__(self, matcher: Matcher, frame: Frame, box: Box, fill: Colour) -> None:
        self._matcher = matcher
        self._fill = fill
        self.first = matcher.embed(frame, box, fill)
        self.first_size = Vector(box.width, box.height)
        self.size = self.first_size  # on trusted frames: the last box seen may be of a half-hidden target
        self._first_colours = colour_signature(frame, box, fill)
        self.forget()

    def forget(self) -> None:
        """All but the first frame."""
        self.kernel = self._quick = self._slow = self.first
        self._recent_colours = self._first_colours
        self._lessons = 2  # the operator's box counts double
        self._waited = 0.0

    def likeness(self, frame: Frame, box: Box) -> float:
        """How well the colours in `box` match the target's, 0..1."""
        colours = colour_signature(frame, box, self._fill)
        return min(float(max(colours @ self._first_colours, colours @ self._recent_colours)) / SAME_COLOURS, 1)

    def first_likeness(self, frame: Frame, box: Box) -> float:
        return float(colour_signature(frame, box, self._fill) @ self._first_colours)

    def learn(self, frame: Frame, box: Box, elapsed: float, recent_share: float) -> None:
        """Call on trusted frames only."""
        self._waited += elapsed
        if self._waited < UPDATE_SECONDS:
            return
        self._waited = 0
        self.size = (self.size + Vector(box.width, box.height)) / 2
        colours = self._recent_colours + colour_signature(frame, box, self._fill) / 2
        self._recent_colours = colours / np.linalg.norm(colours)
        if recent_share:
            seen = self._matcher.embed(frame, box, self._fill)
            self._lessons += 1
            self._quick = self._quick + QUICK_RATE * (seen - self._quick)
            self._slow = self._slow + max(1 / self._lessons, SLOW_RATE) * (seen - self._slow)
        change = np.float32(recent_share) * ((self._quick + self._slow) / 2 - self.first)
        half = change.shape[1] // 16 * 8  # a few channels of mask and colours may follow the two branches
        change[:, half : 2 * half] *= BOX_BRANCH_SHARE
        self.kernel = self.first + change
