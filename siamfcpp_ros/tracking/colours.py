"""Colours: a second opinion on identity, since the network forgives changes of light, and a hint of where to look."""

import math

import cv2
import numpy as np

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.imaging.frame import Frame

SAMPLES = 18  # across a square box
MIDDLE = 0.75  # of a box: that part is mostly target, and its rim mostly background
# Each level of brightness and of the two colour differences, as its part of the number of a bin: 16 x 16 x 8 in all.
_LEVELS = np.arange(256)
_TINTS = (_LEVELS - 96).clip(0, 63) // 4
_BIN_PARTS = np.dstack([_LEVELS // 32, _TINTS * 128, _TINTS * 8]).astype(np.uint16)


def sample_middle(frame: Frame, box: Box, margin: int = 0) -> tuple[np.ndarray, float]:
    """The middle of a box with `margin` more samples on each side, and the pixels between two samples."""
    step = MIDDLE * max(math.sqrt(box.width * box.height), max(box.width, box.height) / 3) / SAMPLES
    columns, rows = (max(round(MIDDLE * side / step), 3) + 2 * margin for side in (box.width, box.height))
    x, y = box.centre
    return frame.sample(
        x - step * (columns - 1) / 2, y - step * (rows - 1) / 2, step, (columns, rows), (128,) * 3
    ), step


def colour_bins(picture: np.ndarray) -> np.ndarray:
    return cv2.transform(cv2.LUT(cv2.cvtColor(picture, cv2.COLOR_BGR2YCrCb), _BIN_PARTS), np.ones((1, 3)))


def signature(bins: np.ndarray) -> np.ndarray:
    """A unit vector: the dot product of two is 1 for the same colours and 0 for none in common."""
    counts = cv2.calcHist([bins], [0], None, [2048], [0, 2048])
    # Spreading each count to the neighbouring bins forgives a passing shadow and a drift of the white balance.
    counts = cv2.GaussianBlur(counts.reshape(16, 16, 8), (3, 3), 0, borderType=cv2.BORDER_REFLECT).reshape(-1, 8)
    return np.sqrt(cv2.GaussianBlur(counts, (3, 1), 0, borderType=cv2.BORDER_REFLECT).ravel() / bins.size)


def box_signature(frame: Frame, box: Box) -> np.ndarray:
    return signature(colour_bins(sample_middle(frame, box)[0]))
