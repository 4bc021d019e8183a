"""Frames that stay in the camera's own layout. A sample warps that layout, and converts only the result."""

import functools
from abc import abstractmethod
from collections.abc import Sequence

import cv2
import numpy as np

from siamfcpp_ros.imaging.frame import BgrFrame, RawFrame
from siamfcpp_ros.imaging.warps import WIDEST_BLENDED_STEP, Area, Size, blend, native, pick, warp


class PackedFrame(RawFrame):
    """Whole pixels, which the OpenCV conversion `code` turns into BGR."""

    def __init__(self, pixels: np.ndarray, code: int) -> None:
        self._pixels, self._code = pixels, code
        self.height, self.width = pixels.shape[:2]

    def _sample(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        return cv2.cvtColor(warp(self._pixels, left, top, step, size), self._code)

    def _whole(self) -> np.ndarray:
        return cv2.cvtColor(native(self._pixels), self._code)


def unpacked_frame(pixels: np.ndarray) -> RawFrame:
    """From what OpenCV decodes: grey, BGR or BGRA, in 8 or 16 bits."""
    return PackedFrame(pixels, cv2.COLOR_BGRA2BGR) if pixels.shape[2:] == (4,) else BgrFrame(pixels)


class PlanarYuvFrame(RawFrame):
    """`planes` are Y, U and V, or Y and interleaved UV. The colour may be at a lower resolution."""

    def __init__(self, planes: Sequence[np.ndarray], matrix: np.ndarray) -> None:
        (self._luma, *self._chroma), self._matrix = planes, matrix
        self.height, self.width = self._luma.shape

    def _sample(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        parts = [warp(self._luma, left, top, step, size)]
        for plane in self._chroma:
            across, down = round(self.width / plane.shape[1]), round(self.height / len(plane))
            x, y = (left + 0.5) / across - 0.5, (top + 0.5) / down - 0.5
            if across == down:
                parts.append(warp(plane, x, y, step / across, size))
            else:
                parts.append(pick(plane, x, y, step / across, step / down, size))
        return cv2.transform(cv2.merge(parts), self._matrix)

    def _whole(self) -> np.ndarray:
        chroma = (cv2.resize(plane, (self.width, self.height)) for plane in self._chroma)
        return cv2.transform(cv2.merge([self._luma, *chroma]), self._matrix)


@functools.cache
def yuv_matrix(bt709: bool = False, full_range: bool = False) -> np.ndarray:
    """From (Y, U, V, 1) to BGR. The default is BT.601 with limited range, as OpenCV takes YUV."""
    red, blue = (0.2126, 0.0722) if bt709 else (0.299, 0.114)  # their shares in the brightness
    u, v, green = 2 * (1 - blue), 2 * (1 - red), 1 - red - blue
    matrix = np.array([[1, u, 0], [1, -blue * u / green, -red * v / green], [1, 0, v]])
    matrix *= 1 if full_range else (255 / 219, 255 / 224, 255 / 224)
    return np.column_stack([matrix, -matrix @ (0 if full_range else 16, 128, 128)])


class SubsampledFrame(RawFrame):
    """Its pixels share colours in 2x2 cells or pairs. A small area is converted and then scaled."""

    def _sample(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        if step <= WIDEST_BLENDED_STEP:
            return blend(self._convert, (self.height, self.width), left, top, step, size)
        return self._pick(left, top, step, size)

    def _whole(self) -> np.ndarray:
        return self._convert((slice(0, self.height), slice(0, self.width)))

    @abstractmethod
    def _convert(self, area: Area) -> np.ndarray:
        """As BGR."""

    @abstractmethod
    def _pick(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        """As `_sample`, from the nearest pixels. Some of its colour is shared in 2x2 cells too."""


class Yuv422Frame(SubsampledFrame):
    """`pixels` is (height, width, 2), with brightness in channel `luma`, and U and V by turns in the other."""

    def __init__(self, pixels: np.ndarray, luma: int) -> None:
        self._pixels, self._luma = pixels, luma
        self.height, self.width = pixels.shape[:2]

    def _convert(self, area: Area) -> np.ndarray:
        return cv2.cvtColor(self._pixels[area], cv2.COLOR_YUV2BGR_UYVY if self._luma else cv2.COLOR_YUV2BGR_YUY2)

    def _pick(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        rows, (width, height) = self._pixels.reshape(self.height, -1), _cells(size)
        luma = cv2.extractChannel(_pick_pairs(rows, left, top, step, step, (2 * width, 2 * height)), self._luma)
        pairs = rows.reshape(self.height, -1, 4)
        pairs = pick(pairs, (left + step / 2 - 0.5) / 2, top + step / 2, step, 2 * step, (width, height))
        chroma = cv2.extractChannel(pairs.reshape(height, -1, 2), 1 - self._luma).reshape(height, width, 2)
        return cv2.cvtColorTwoPlane(luma, chroma, cv2.COLOR_YUV2BGR_NV12)


class Yuv420Frame(SubsampledFrame):
    """`planes` is the rows of brightness, then half as many of interleaved colour."""

    def __init__(self, planes: np.ndarray, code: int) -> None:
        self.height, self.width = planes.shape[0] * 2 // 3, planes.shape[1]
        self._luma, self._chroma, self._code = planes[: self.height], planes[self.height :], code

    def _convert(self, area: Area) -> np.ndarray:
        rows, columns = area
        chroma = self._chroma[rows.start // 2 : rows.stop // 2, columns]
        return cv2.cvtColor(np.concatenate([self._luma[area], chroma]), self._code)

    def _pick(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        shift = step / 2 - 0.5  # colour sits in the middle of 2x2 pixels, both in the frame and in the sample
        half = _cells(size)
        chroma = pick(
            self._chroma.reshape(self.height // 2, -1, 2), (left + shift) / 2, (top + shift) / 2, step, step, half
        )
        luma = pick(self._luma, left, top, step, step, (2 * half[0], 2 * half[1]))
        return cv2.cvtColorTwoPlane(luma, chroma, self._code)


class BayerFrame(SubsampledFrame):
    """`pattern` names the colours of the top-left 2x2 pixels, row by row."""

    def __init__(self, mosaic: np.ndarray, pattern: str) -> None:
        self._mosaic, self._pattern = mosaic, pattern
        self.height, self.width = mosaic.shape
        # OpenCV names a pattern by the second row's second and third pixels.
        self._code = getattr(cv2, f"COLOR_Bayer{(pattern[3] + pattern[2]).upper()}2BGR")

    def _convert(self, area: Area) -> np.ndarray:
        return cv2.cvtColor(native(self._mosaic[area]), self._code)

    def _pick(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        def two_colours(row: int, left: float, top: float, step: float, size: Size) -> Sequence[np.ndarray]:
            pairs = _pick_pairs(self._mosaic[row::2], left / 2, (top - row) / 2, step / 2, step / 2, size)
            return cv2.split(native(pairs))

        row, column = divmod(self._pattern.index("r"), 2)
        beside = two_colours(row, left - 0.5, top, step, size)
        blue = two_colours(1 - row, left + step / 2 - (1 - column), top + step / 2, 2 * step, _cells(size))[1 - column]
        return cv2.merge([cv2.resize(blue, None, fx=2, fy=2)[: size[1], : size[0]], beside[1 - column], beside[column]])


def _cells(size: Size) -> Size:
    """How many 2x2 cells cover `size`."""
    return (size[0] + 1) // 2, (size[1] + 1) // 2


def _pick_pairs(rows: np.ndarray, left: float, top: float, step_x: float, step_y: float, size: Size) -> np.ndarray:
    """`pick` with each two neighbours as a pixel of two channels. OpenCV is slow on two, so it sees one or four."""
    rows = rows[:, : rows.shape[1] // 2 * 2]
    pixels = rows.view(np.uint16) if rows.itemsize == 1 else rows.view(np.uint8).reshape(len(rows), -1, 4)
    return pick(pixels, left, top, step_x, step_y, size).view(rows.dtype).reshape(size[1], size[0], 2)
