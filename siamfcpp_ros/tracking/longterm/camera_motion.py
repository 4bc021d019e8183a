"""How far the whole picture moved between two frames, from phase correlation of thumbnails."""

import cv2
import numpy as np

from siamfcpp_ros.geometry.vector import ZERO, Vector
from siamfcpp_ros.imaging.frame import Colour, Frame

THUMBNAIL_WIDTH = 96
# Unrelated pictures of this size seldom give a correlation peak this high.
LEAST_PEAK = 0.3
BLANK_CONTRAST = 3
LONGEST_REST_SECONDS = 0.19


class CameraMotion:
    def __init__(self, frame: Frame) -> None:
        self._step = max(frame.width, frame.height) / THUMBNAIL_WIDTH
        self.error = self._step / 2
        width, height = (max(int(side / self._step) // 8 * 8, 8) for side in (frame.width, frame.height))
        self._size = width, height
        self._window = cv2.createHanningWindow(self._size, cv2.CV_32F)
        self.thumbnail = thumbnail = self._thumbnail(frame)
        blue, green, red = thumbnail.mean(axis=(0, 1)).astype(int).tolist()
        self.mean_colour: Colour = blue, green, red
        self.blank = False  # the last frame showed nothing: a lens cap, or a dead video link
        self.guess = ZERO  # the last shift, however poorly the frames lined up
        self._inferred, self._rested = ZERO, 0.0  # pixels and seconds since the thumbnail
        self._last = self._prepared(cv2.cvtColor(thumbnail, cv2.COLOR_BGR2GRAY))

    def rest(self, frame: Frame, inferred: Vector, elapsed: float) -> Vector | None:
        """Take an `inferred` shift on trust. Now and then, returns what such shifts missed, in pixels a second."""
        self._inferred = self._inferred + inferred
        self._rested = seconds = self._rested + elapsed
        missed = self.shift(frame) if seconds >= LONGEST_REST_SECONDS else None
        return None if missed is None else missed / seconds

    def shift(self, frame: Frame) -> Vector | None:
        """In pixels since the last frame, or None where the two do not line up (water, sky, a cut)."""
        inferred, self._inferred, self._rested = self._inferred, ZERO, 0
        self.thumbnail = self._thumbnail(frame)
        grey = cv2.cvtColor(self.thumbnail, cv2.COLOR_BGR2GRAY)
        darkest, brightest, _, _ = cv2.minMaxLoc(grey)
        self.blank = brightest - darkest < BLANK_CONTRAST
        last, self._last = self._last, self._prepared(grey)
        shift, peak = cv2.phaseCorrelate(last, self._last)
        self.moved = Vector(*shift) * self._step
        self.guess = self.moved - inferred
        return self.guess if peak >= LEAST_PEAK and not self.blank else None

    def _thumbnail(self, frame: Frame) -> np.ndarray:
        left = (frame.width - 1 - self._step * (self._size[0] - 1)) / 2
        top = (frame.height - 1 - self._step * (self._size[1] - 1)) / 2
        return frame.sample(left, top, self._step, self._size, (0, 0, 0))

    def _prepared(self, grey: np.ndarray) -> np.ndarray:
        return (grey.astype(np.float32) - np.float32(cv2.mean(grey)[0])) * self._window
