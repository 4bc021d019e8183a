"""Video files."""

import logging
import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import BgrFrame, Frame
from siamfcpp_ros.sources.base import DEFAULT_FPS, Source

log = logging.getLogger(__name__)


class VideoFile(Source):
    def __init__(self, path: Path, fps: float | None = None) -> None:
        self.path = path
        capture = self._open()
        count = capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self.fps = fps or declared_rate(capture)
        self.length = int(count) if count > 0 else None
        readable = capture.grab()
        capture.release()
        if not readable:
            raise UserError(f"{path} is not a video that OpenCV can read")

    def _open(self) -> cv2.VideoCapture:
        # Absolute, so that FFmpeg does not take the "12:" of "12:30.mp4" for a protocol.
        return cv2.VideoCapture(str(self.path.absolute()), cv2.CAP_FFMPEG)

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        count = 0
        for count, picture in enumerate(pictures(self._open()), 1):
            yield (count - 1) / self.fps, BgrFrame(picture)
        if self.length and count < self.length - 1:  # some containers only estimate their length
            log.warning("%s ends after %d frames, though its header says %d", self.path, count, self.length)


def declared_rate(capture: cv2.VideoCapture) -> float:
    rate = capture.get(cv2.CAP_PROP_FPS)
    return rate if math.isfinite(rate) and rate > 0 else DEFAULT_FPS


def pictures(capture: cv2.VideoCapture) -> Iterator[np.ndarray]:
    try:
        while (result := capture.read())[0]:
            yield result[1]
    finally:
        capture.release()
