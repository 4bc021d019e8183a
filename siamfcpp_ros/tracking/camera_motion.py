"""How far the background moved between two frames, from phase correlation of thumbnails."""

import functools
import math
from typing import NamedTuple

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
# A target of more thumbnail pixels than this could pass for the background, and is masked out.
LARGE_TARGET = 100

Mask = tuple[int, int, int, int] | None


class Alignment(NamedTuple):
    shift: Vector
    peak: float  # 1 for the same picture, and -1 for its negative


class Layout:
    """Where the thumbnails of frames of one size are sampled, and how they are filtered."""

    def __init__(self, width: int, height: int) -> None:
        self.step = max(width, height) / THUMBNAIL_WIDTH
        self.size = columns, rows = max(int(width / self.step) // 8 * 8, 8), max(int(height / self.step) // 8 * 8, 8)
        self.corner = (Vector(width - 1, height - 1) - Vector(columns - 1, rows - 1) * self.step) / 2
        self.window = np.sqrt(cv2.createHanningWindow(self.size, cv2.CV_32F))
        frequencies = np.hypot(np.fft.fftfreq(columns), np.fft.fftfreq(rows)[:, None])
        blur = np.exp(-2 * (math.pi * PEAK_WIDTH * frequencies) ** 2)
        self.blur = (blur / blur.sum()).astype(np.float32)

    def mask(self, target: Box) -> Mask:
        x, y = (Vector(target.x, target.y) - self.corner) / self.step
        width, height = int(target.width / self.step) + 3, int(target.height / self.step) + 3
        large = LARGE_TARGET < width * height < self.window.size * 0.75
        return (int(x) - 1, int(y) - 1, width, height) if large else None


layout_for = functools.lru_cache(4)(Layout)


class Thumbnail:
    def __init__(self, frame: Frame, mask: Mask = None) -> None:
        self._layout = layout = layout_for(frame.width, frame.height)
        self.pixels = frame.sample(layout.corner.x, layout.corner.y, layout.step, layout.size, (0, 0, 0))
        grey = cv2.cvtColor(self.pixels, cv2.COLOR_BGR2GRAY)
        darkest, brightest, _, _ = cv2.minMaxLoc(grey)
        self.blank = brightest - darkest < BLANK_CONTRAST  # a lens cap, or a dead video link
        pixels = grey.astype(np.float32)
        if mask:
            # The local mean must leave the target out too, or its halo is what lines up.
            kept = cv2.rectangle(np.ones_like(pixels), mask, (0,), cv2.FILLED)
            detail = (pixels - cv2.blur(pixels * kept, (5, 5)) / (cv2.blur(kept, (5, 5)) + 1e-3)) * kept
        else:
            detail = pixels - cv2.blur(pixels, (5, 5))
        self._spectrum = cv2.dft(detail * layout.window, flags=cv2.DFT_COMPLEX_OUTPUT)

    def aligned_with(self, earlier: "Thumbnail") -> Alignment:
        """The likeliest shift since `earlier`. Sky and unrelated pictures give a peak near 0."""
        cross = cv2.mulSpectrums(self._spectrum, earlier._spectrum, 0, conjB=True)
        phases = cross.view(np.complex64)[..., 0]
        phases *= self._layout.blur / (np.abs(phases) + 1e-3)
        correlation = cv2.idft(cross, flags=cv2.DFT_REAL_OUTPUT)
        trough, peak, lowest, (column, row) = cv2.minMaxLoc(correlation)
        if -trough > 2 * peak:
            correlation, peak, (column, row) = -correlation, trough, lowest
        shift = Vector(_summit(correlation[row], column), _summit(correlation[:, column], row))
        return Alignment(shift * self._layout.step, 0 if self.blank or earlier.blank else peak)


def _summit(values: np.ndarray, index: int) -> float:
    """The top of the Gaussian through a circular row's highest value and its neighbours, from -half to half."""
    count = len(values)
    heights = (math.log(max(float(values[(index + step) % count]), 1e-4)) for step in (-1, 0, 1))
    return (index + vertex(*heights) + count / 2) % count - count / 2


def vertex(before: float, top: float, after: float) -> float:
    """Where the parabola through three evenly spaced values is highest, from the middle one."""
    bend = 2 * top - before - after
    return (after - before) / (2 * bend) if bend > 0 else 0
