"""A camera frame that is converted to BGR only where it is looked at."""

from abc import ABC, abstractmethod

import cv2
import numpy as np

from siamfcpp_ros.errors import UserError

Colour = tuple[int, int, int]


class Frame(ABC):
    width: int
    height: int

    @abstractmethod
    def sample(self, left: float, top: float, step: float, size: tuple[int, int], fill: Colour) -> np.ndarray:
        """A new uint8 BGR picture of `size` (width, height) whose pixel (j, i) is the frame at
        (left + step * j, top + step * i): bilinear, and `fill` outside. Its cost follows `size`, not the frame's.
        """

    @abstractmethod
    def bgr(self) -> np.ndarray:
        """The whole frame as uint8 BGR, not to be written to."""


class BgrFrame(Frame):
    def __init__(self, pixels: np.ndarray) -> None:
        self._pixels = pixels
        self.height, self.width = pixels.shape[:2]

    def sample(self, left: float, top: float, step: float, size: tuple[int, int], fill: Colour) -> np.ndarray:
        to_frame = np.array([[step, 0, left], [0, step, top]], float)
        return cv2.warpAffine(
            self._pixels, to_frame, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderValue=fill
        )

    def bgr(self) -> np.ndarray:
        return self._pixels


def as_frame(image: Frame | np.ndarray) -> Frame:
    if isinstance(image, Frame):
        return image
    if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
        raise UserError("a frame must be a uint8 array of shape (height, width, 3) in BGR order")
    return BgrFrame(image)
