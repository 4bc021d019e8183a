"""How far the background moved between two frames, from phase correlation of thumbnails."""

import math

import cv2
import numpy as np

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.imaging.frame import Frame

THUMBNAIL_WIDTH = 96
BLANK_CONTRAST = 3
# The correlation is blurred to a Gaussian of this deviation, in pixels, whose top is then found with no bias. That also
# mutes the finest detail, which is mostly aliasing.
PEAK_WIDTH = 0.8
# Of a perfect match's 1. Unrelated pictures of this size seldom give a peak this high.
LEAST_PEAK = 0.25
# A target of more thumbnail pixels than this could pass for the background, and is masked out.
LARGE_TARGET = 100


class CameraMotion:
    def __init__(self, frame: Frame, target: Box) -> None:
        self._step = max(frame.width, frame.height) / THUMBNAIL_WIDTH
        self.error = self._step / 2
        width, height = (max(int(side / self._step) // 8 * 8, 8) for side in (frame.width, frame.height))
        self._size = width, height
        self._corner = (Vector(frame.width - 1, frame.height - 1) - Vector(width - 1, height - 1) * self._step) / 2
        self._window = np.sqrt(cv2.createHanningWindow(self._size, cv2.CV_32F))
        frequencies = np.hypot(np.fft.fftfreq(width), np.fft.fftfreq(height)[:, None])
        blur = np.exp(-2 * (math.pi * PEAK_WIDTH * frequencies) ** 2)
        self._blur = (blur / blur.sum()).astype(np.float32)
        self._spectrum = self._look(frame, target)

    def shift(self, frame: Frame, target: Box) -> tuple[Vector, bool]:
        """The likeliest shift since the last call, and whether the frames line up (sky or a cut do not)."""
        last, self._spectrum = self._spectrum, self._look(frame, target)
        cross = cv2.mulSpectrums(self._spectrum, last, 0, conjB=True)
        phases = cross.view(np.complex64)[..., 0]
        phases *= self._blur / (np.abs(phases) + 1e-3)
        correlation = cv2.idft(cross, flags=cv2.DFT_REAL_OUTPUT)
        _, peak, _, (column, row) = cv2.minMaxLoc(correlation)
        shift = Vector(_summit(correlation[row], column), _summit(correlation[:, column], row))
        return shift * self._step, peak >= LEAST_PEAK and not self.blank

    def _look(self, frame: Frame, target: Box) -> np.ndarray:
        self.thumbnail = frame.sample(self._corner.x, self._corner.y, self._step, self._size, (0, 0, 0))
        grey = cv2.cvtColor(self.thumbnail, cv2.COLOR_BGR2GRAY)
        darkest, brightest, _, _ = cv2.minMaxLoc(grey)
        self.blank = brightest - darkest < BLANK_CONTRAST  # a lens cap, or a dead video link
        pixels = grey.astype(np.float32)
        x, y = (Vector(target.x, target.y) - self._corner) / self._step
        width, height = int(target.width / self._step) + 3, int(target.height / self._step) + 3
        if LARGE_TARGET < width * height < grey.size * 0.75:
            # The local mean must leave the target out too, or its halo is what lines up.
            kept = cv2.rectangle(np.ones_like(pixels), (int(x) - 1, int(y) - 1, width, height), (0,), cv2.FILLED)
            detail = (pixels - cv2.blur(pixels * kept, (5, 5)) / (cv2.blur(kept, (5, 5)) + 1e-3)) * kept
        else:
            detail = pixels - cv2.blur(pixels, (5, 5))
        return cv2.dft(detail * self._window, flags=cv2.DFT_COMPLEX_OUTPUT)


def _summit(values: np.ndarray, index: int) -> float:
    """The top of the Gaussian through a circular row's highest value and its neighbours, from -half to half."""
    count = len(values)
    before, top, after = (math.log(max(float(values[(index + step) % count]), 1e-4)) for step in (-1, 0, 1))
    bend = 2 * top - before - after
    return (index + ((after - before) / (2 * bend) if bend > 0 else 0) + count / 2) % count - count / 2
