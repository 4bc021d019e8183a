"""A camera device."""

import time
from collections.abc import Iterator

import cv2

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import BgrFrame, Frame
from siamfcpp_ros.sources.base import Source
from siamfcpp_ros.sources.video import declared_rate, pictures


class Camera(Source):
    live = True
    length = None

    def __init__(self, device: int | str) -> None:
        self._device = device
        capture = self._open()
        self.fps = declared_rate(capture)
        capture.release()

    def _open(self) -> cv2.VideoCapture:
        capture = cv2.VideoCapture(self._device)
        if not capture.isOpened():
            raise UserError(f"cannot open camera {self._device}: is it connected, readable and not in use?")
        capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)  # a queued frame is a late one
        return capture

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        start = time.monotonic()
        for picture in pictures(self._open()):
            yield time.monotonic() - start, BgrFrame(picture)
        raise UserError(f"camera {self._device} stopped sending frames")
