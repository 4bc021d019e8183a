"""JPEG for overlays, and for compact recordings."""

import struct
from fractions import Fraction

import cv2
import numpy as np

from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.imaging.jpeg import DENSITIES

LARGEST_SHARE = 1 / 11  # of the frame's bytes as bgr8, so that a bag with its other topics is under a tenth
BEST_QUALITY, WORST_QUALITY, QUALITY_STEP = 95, 20, 5


def jpeg(picture: np.ndarray, quality: int) -> np.ndarray:
    return cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]


class CompactJpeg:
    """Encodes at the best quality that fits. That is kept from frame to frame, so that nearly all are encoded once."""

    def __init__(self) -> None:
        self._quality = BEST_QUALITY

    def encode(self, frame: Frame) -> np.ndarray:
        picture = frame.bgr()
        room = picture.size * LARGEST_SHARE
        while (data := jpeg(picture, self._quality)).size > room and self._quality > WORST_QUALITY:
            self._quality = max(self._quality - QUALITY_STEP, WORST_QUALITY)
        if data.size < 0.85 * room:
            self._quality = min(self._quality + 1, BEST_QUALITY)
        aspect = Fraction(frame.pixel_aspect).limit_denominator(1000)
        data.flat[DENSITIES] = list(struct.pack(">HH", aspect.numerator, aspect.denominator))
        return data
