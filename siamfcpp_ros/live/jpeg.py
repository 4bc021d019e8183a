"""JPEG for overlays, and for compact recordings."""

import cv2
import numpy as np

LARGEST_SHARE = 1 / 11  # of the frame's bytes as bgr8, so that a bag with its other topics is under a tenth
BEST_QUALITY, WORST_QUALITY, QUALITY_STEP = 95, 20, 5


def jpeg(picture: np.ndarray, quality: int) -> np.ndarray:
    return cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]


class CompactJpeg:
    """Encodes at the best quality that fits. That is kept from frame to frame, so that nearly all are encoded once."""

    def __init__(self) -> None:
        self._quality = BEST_QUALITY

    def encode(self, picture: np.ndarray) -> np.ndarray:
        room = picture.size * LARGEST_SHARE
        while (data := jpeg(picture, self._quality)).size > room and self._quality > WORST_QUALITY:
            self._quality = max(self._quality - QUALITY_STEP, WORST_QUALITY)
        if data.size < 0.85 * room:
            self._quality = min(self._quality + 1, BEST_QUALITY)
        return data
