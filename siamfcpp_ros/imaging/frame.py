"""A camera frame that is converted to BGR only where it is looked at."""

import math
from abc import ABC, abstractmethod

import cv2
import numpy as np

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.warps import Size, warp

Colour = tuple[int, int, int]


class Frame(ABC):
    width: int
    height: int

    @abstractmethod
    def sample(self, left: float, top: float, step: float, size: Size, fill: Colour) -> np.ndarray:
        """A new uint8 BGR picture of `size` (width, height) whose pixel (j, i) is the frame at
        (left + step * j, top + step * i): interpolated, and `fill` outside. Its cost follows `size`, not the frame's.
        """

    @abstractmethod
    def bgr(self) -> np.ndarray:
        """The whole frame as uint8 BGR, not to be written to."""

    def exact(self) -> "Frame":
        """The same frame, for callers that would wait for fully bilinear samples where the layout allows them."""
        return self


class RawFrame(Frame):
    def sample(self, left: float, top: float, step: float, size: Size, fill: Colour) -> np.ndarray:
        columns, rows = _inside(left, step, size[0], self.width), _inside(top, step, size[1], self.height)
        inner = len(columns), len(rows)
        if not columns or not rows:
            return np.full((size[1], size[0], 3), fill, np.uint8)
        made = max(inner[0], 2), max(inner[1], 2)  # OpenCV 4.5 fails to convert a single pixel
        picture = self._sample(left + step * columns.start, top + step * rows.start, step, made)[: inner[1], : inner[0]]
        if inner == size:
            return np.ascontiguousarray(picture)
        margins = rows.start, size[1] - rows.stop, columns.start, size[0] - columns.stop
        return cv2.copyMakeBorder(picture, *margins, cv2.BORDER_CONSTANT, value=fill)

    @abstractmethod
    def _sample(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        """As `sample`, but with the frame's edge repeated outside it. The result may be larger than `size`."""


class BgrFrame(RawFrame):
    def __init__(self, pixels: np.ndarray) -> None:
        self._pixels = pixels
        self.height, self.width = pixels.shape[:2]

    def _sample(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        return warp(self._pixels, left, top, step, size)

    def bgr(self) -> np.ndarray:
        return self._pixels

    def exact(self) -> Frame:
        return _BilinearFrame(self._pixels)


class _BilinearFrame(BgrFrame):
    def sample(self, left: float, top: float, step: float, size: Size, fill: Colour) -> np.ndarray:
        to_frame = np.array([[step, 0, left], [0, step, top]], float)
        return cv2.warpAffine(
            self._pixels, to_frame, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderValue=fill
        )


def as_frame(image: Frame | np.ndarray) -> Frame:
    if isinstance(image, Frame):
        return image
    if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
        raise UserError("a frame must be a uint8 array of shape (height, width, 3) in BGR order")
    return BgrFrame(image)


def _inside(start: float, step: float, count: int, side: int) -> range:
    """Which of `count` points lie on a frame of `side` pixels."""
    return range(max(math.ceil((-0.5 - start) / step), 0), min(math.floor((side - 0.5 - start) / step) + 1, count))
