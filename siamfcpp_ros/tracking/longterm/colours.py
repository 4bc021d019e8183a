"""The target's colours: a second opinion on identity, since the network is taught to forgive changes of light."""

import cv2
import numpy as np

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.imaging.frame import Colour, Frame

SAMPLES = 18
# The middle of a box is mostly target, and its rim mostly background.
MIDDLE = 0.7
BINS = (5, 14, 14)  # brightness, and the two colour differences
RANGES = (0, 256, 72, 184, 72, 184)


def colour_signature(frame: Frame, box: Box, fill: Colour) -> np.ndarray:
    """A unit vector: the dot product of two is 1 for the same colours and 0 for none in common."""
    width, height = MIDDLE * box.width, MIDDLE * box.height
    step = max(np.sqrt(width * height), max(width, height) / 4) / SAMPLES
    columns, rows = max(round(width / step), 1), max(round(height / step), 1)
    x, y = box.centre
    left, top = x - step * (columns - 1) / 2, y - step * (rows - 1) / 2
    return signature_of(frame.sample(left, top, step, (columns, rows), fill))


def signature_of(patch: np.ndarray) -> np.ndarray:
    pixels = cv2.cvtColor(patch, cv2.COLOR_BGR2YCrCb)
    pixels[..., 1:] = np.minimum(np.maximum(pixels[..., 1:], RANGES[2]), RANGES[3] - 1)
    counts = np.asarray(cv2.calcHist([pixels], (0, 1, 2), None, BINS, RANGES), np.float32).reshape(BINS[0], -1)
    # Spreading each count to neighbouring brightnesses forgives a passing shadow.
    spread = cv2.GaussianBlur(counts, (1, 3), 0)
    return np.sqrt(spread.ravel() / spread.sum())
