"""Follows a sure target from one network pass to the next, by finding its very pixels again.

Only a nearly unchanged picture of the target passes, so anything that turns or covers it brings the network back.
"""

import math

import cv2
import numpy as np

from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.imaging.frame import Frame

SAMPLES = 20  # across a square target
MIDDLE = 0.75  # of the box, whose rim is mostly background
REACH = 6  # samples from the prediction
LEAST_CORRELATION = 0.85
LEAST_RELIEF = 0.2  # between the best correlation and the worst
MOST_BRIGHTENING = 15  # levels


class Patch:
    def __init__(self, frame: Frame, centre: Vector, size: Vector) -> None:
        self._step = MIDDLE * max(math.sqrt(size.x * size.y), max(size.x, size.y) / 2) / SAMPLES
        self._size = max(round(MIDDLE * size.x / self._step), 3), max(round(MIDDLE * size.y / self._step), 3)
        self._pixels = self._sample(frame, centre, 0)

    def find(self, frame: Frame, expected: Vector) -> Vector | None:
        """The target's centre, if its pixels are near `expected`."""
        window = self._sample(frame, expected, REACH)
        scores = cv2.matchTemplate(window, self._pixels, cv2.TM_CCOEFF_NORMED)
        lowest, peak, _, (column, row) = cv2.minMaxLoc(scores)
        # A flat patch matches everywhere, and a peak on the rim may be the slope of one beyond it.
        if (
            peak < LEAST_CORRELATION
            or peak - lowest < LEAST_RELIEF
            or not (0 < column < 2 * REACH and 0 < row < 2 * REACH)
        ):
            return None
        # Correlation is blind to brightness, and so to a target that is replaced by its like in another shade.
        found = window[row : row + self._size[1], column : column + self._size[0]]
        if abs(cv2.mean(found)[0] - cv2.mean(self._pixels)[0]) > MOST_BRIGHTENING:
            return None
        left, _, right = scores[row, column - 1 : column + 2].tolist()
        above, _, below = scores[row - 1 : row + 2, column].tolist()
        offset = Vector(column + _vertex(left, peak, right) - REACH, row + _vertex(above, peak, below) - REACH)
        return expected + offset * self._step

    def _sample(self, frame: Frame, centre: Vector, margin: int) -> np.ndarray:
        width, height = self._size[0] + 2 * margin, self._size[1] + 2 * margin
        left, top = centre.x - self._step * (width - 1) / 2, centre.y - self._step * (height - 1) / 2
        return cv2.cvtColor(frame.sample(left, top, self._step, (width, height), (0, 0, 0)), cv2.COLOR_BGR2GRAY)


def _vertex(before: float, top: float, after: float) -> float:
    bend = 2 * top - before - after
    return (after - before) / (2 * bend) if bend > 0 else 0
