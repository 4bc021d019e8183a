"""A camera frame that is converted to BGR only where it is looked at."""

import copy
import math
from abc import ABC, abstractmethod

import cv2
import numpy as np

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.stretch import Stretch, choose_stretch, plainly_wide, unchanged
from siamfcpp_ros.imaging.warps import Size, native, warp

Colour = tuple[int, int, int]
GLANCE_POINTS, GRID_POINTS = 48, 3000  # how many pixels show that a frame needs no stretch, and choose one


class Frame(ABC):
    width: int
    height: int
    pixel_aspect = 1.0  # a pixel's width over its height, when it is shown

    @abstractmethod
    def sample(self, left: float, top: float, step: float, size: Size, fill: Colour) -> np.ndarray:
        """A new uint8 BGR picture of `size` (width, height) whose pixel (j, i) is the frame at
        (left + step * j, top + step * i): interpolated, and `fill` outside. Its cost follows `size`, not the frame's.
        """

    @abstractmethod
    def bgr(self) -> np.ndarray:
        """The whole frame as uint8 BGR, not to be written to."""

    def copy(self) -> "Frame":
        return copy.deepcopy(self)

    def exact(self) -> "Frame":
        """The same frame, for callers that would wait for fully bilinear samples where the layout allows them."""
        return self

    def probe(self) -> bytes:
        """A few bytes that are the same for a repeated frame, and next to never for the next frame of a live camera."""
        return self.sample(self.width / 2 - 24, self.height / 2 - 24, 3, (16, 16), (0, 0, 0)).tobytes()


class RawFrame(Frame):
    """Pixels in any layout and depth. A narrow band is stretched, by that frame alone, so a replay finds the same."""

    _stretch: Stretch | None = None

    def sample(self, left: float, top: float, step: float, size: Size, fill: Colour) -> np.ndarray:
        columns, rows = _inside(left, step, size[0], self.width), _inside(top, step, size[1], self.height)
        inner = len(columns), len(rows)
        if not columns or not rows:
            return np.full((size[1], size[0], 3), fill, np.uint8)
        made = max(inner[0], 2), max(inner[1], 2)  # OpenCV 4.5 fails to convert a single pixel
        picture = self._sample(left + step * columns.start, top + step * rows.start, step, made)[: inner[1], : inner[0]]
        picture = _as_bgr(self._whole_stretch()(picture))
        if inner == size:
            return np.ascontiguousarray(picture)
        margins = rows.start, size[1] - rows.stop, columns.start, size[0] - columns.stop
        return cv2.copyMakeBorder(picture, *margins, cv2.BORDER_CONSTANT, value=fill)

    def bgr(self) -> np.ndarray:
        return _as_bgr(self._whole_stretch()(self._whole()))

    def probe(self) -> bytes:
        return self._points(max(self.width // 2 - 24, 0), max(self.height // 2 - 24, 0), 3, (16, 16)).tobytes()

    @abstractmethod
    def _sample(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        """As `sample`, but with the frame's edge repeated outside it, and in the form of `_whole`.

        The result may be larger than `size`.
        """

    @abstractmethod
    def _whole(self) -> np.ndarray:
        """Grey or BGR, in 8 or 16 bits, and not stretched."""

    def _whole_stretch(self) -> Stretch:
        if self._stretch is None:
            if plainly_wide(self._grid(GLANCE_POINTS)):
                self._stretch = unchanged
            else:  # a shift of 2 meets the same colour of a mosaic
                self._stretch = choose_stretch(self._grid(GRID_POINTS), lambda: self._grid(GRID_POINTS, shift=2))
        return self._stretch

    def _grid(self, points: int, shift: int = 0) -> np.ndarray:
        step = min(int(math.sqrt(self.width * self.height / points)) | 1, self.width, self.height)
        size = max(self.width // step, 2), max(self.height // step, 2)
        return self._points(step // 2 + shift, step // 2, step, size)

    def _points(self, left: int, top: int, step: int, size: Size) -> np.ndarray:
        """As `_sample`, for whole pixels, which some layouts can give with no arithmetic."""
        return self._sample(left, top, step, size)


class BgrFrame(RawFrame):
    """Also holds grey pixels, and either kind in 16 bits."""

    def __init__(self, pixels: np.ndarray) -> None:
        self._pixels = pixels
        self.height, self.width = pixels.shape[:2]

    def _sample(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        return warp(self._pixels, left, top, step, size)

    def _whole(self) -> np.ndarray:
        return native(self._pixels)

    def _points(self, left: int, top: int, step: int, size: Size) -> np.ndarray:
        points = self._pixels[top::step, left::step][: size[1], : size[0]]
        return native(points) if points.shape[1::-1] == size else super()._points(left, top, step, size)

    def exact(self) -> Frame:
        return BilinearFrame(self.bgr()) if self._pixels.ndim == 3 and self._pixels.itemsize == 1 else self


class BilinearFrame(Frame):
    def __init__(self, picture: np.ndarray) -> None:
        self._pixels = picture
        self.height, self.width = picture.shape[:2]

    def bgr(self) -> np.ndarray:
        return self._pixels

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


def _as_bgr(picture: np.ndarray) -> np.ndarray:
    return picture if picture.ndim == 3 else cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)


def _inside(start: float, step: float, count: int, side: int) -> range:
    """Which of `count` points lie on a frame of `side` pixels."""
    return range(max(math.ceil((-0.5 - start) / step), 0), min(math.floor((side - 0.5 - start) / step) + 1, count))
