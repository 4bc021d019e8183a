"""Frames that stay in the camera's own layout. A sample warps that layout, and converts only the result."""

import functools
from abc import abstractmethod
from collections.abc import Sequence

import cv2
import numpy as np

from siamfcpp_ros.imaging.frame import RawFrame
from siamfcpp_ros.imaging.warps import WIDEST_BLENDED_STEP, Area, Size, blend, pick, warp

NARROWEST_STRETCH = 64  # counts; a flat scene's noise is not blown up to black and white


class PackedFrame(RawFrame):
    """Whole 8-bit pixels, which the OpenCV conversion `code` turns into BGR."""

    def __init__(self, pixels: np.ndarray, code: int) -> None:
        self._pixels, self._code = pixels, code
        self.height, self.width = pixels.shape[:2]

    def _sample(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        return cv2.cvtColor(warp(self._pixels, left, top, step, size), self._code)

    def bgr(self) -> np.ndarray:
        return cv2.cvtColor(self._pixels, self._code)


class Mono16Frame(RawFrame):
    def __init__(self, pixels: np.ndarray) -> None:
        self._pixels = pixels
        self.height, self.width = pixels.shape
        self._stretch = Stretch(pixels)

    def _sample(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        counts = warp(self._pixels, left, top, step, size)
        return cv2.cvtColor(self._stretch(counts), cv2.COLOR_GRAY2BGR)

    def bgr(self) -> np.ndarray:
        return cv2.cvtColor(self._stretch(self._pixels), cv2.COLOR_GRAY2BGR)


class SubsampledFrame(RawFrame):
    """Its pixels share colours in 2x2 cells or pairs. A small area is converted and then scaled."""

    def _sample(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        if step <= WIDEST_BLENDED_STEP:
            return blend(self._convert, (self.height, self.width), left, top, step, size)
        return self._pick(left, top, step, size)

    def bgr(self) -> np.ndarray:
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
        self._to_bytes = Stretch(mosaic) if mosaic.itemsize == 2 else np.asarray

    def _convert(self, area: Area) -> np.ndarray:
        return cv2.cvtColor(self._to_bytes(self._mosaic[area]), self._code)

    def _pick(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        def two_colours(row: int, left: float, top: float, step: float, size: Size) -> Sequence[np.ndarray]:
            pairs = _pick_pairs(self._mosaic[row::2], left / 2, (top - row) / 2, step / 2, step / 2, size)
            return cv2.split(self._to_bytes(pairs))

        row, column = divmod(self._pattern.index("r"), 2)
        beside = two_colours(row, left - 0.5, top, step, size)
        blue = two_colours(1 - row, left + step / 2 - (1 - column), top + step / 2, 2 * step, _cells(size))[1 - column]
        return cv2.merge([cv2.resize(blue, None, fx=2, fy=2)[: size[1], : size[0]], beside[1 - column], beside[column]])


class Stretch:
    """Maps the band that a 16-bit frame fills to 8 bits. It depends on that frame alone, so a replay finds the same.

    Its ends come from means over the darkest and brightest 3 to 15% of a grid of pixels. They move smoothly with
    the scene, and not at all with dead pixels or something small and hot.
    """

    def __init__(self, pixels: np.ndarray) -> None:
        self._pixels = pixels

    @functools.cached_property
    def _band(self) -> tuple[float, float]:
        rows, columns = (side // 32 | 1 for side in self._pixels.shape)  # odd, to meet every colour of a mosaic
        counts = np.sort(self._pixels[rows // 2 :: rows, columns // 2 :: columns].astype(np.uint16), axis=None)
        first, last = counts.size * 3 // 100, counts.size * 15 // 100 + 1
        dark, bright = cv2.mean(counts[first:last])[0], cv2.mean(counts[counts.size - last : counts.size - first])[0]
        middle, reach = (dark + bright) / 2, max(bright - dark, NARROWEST_STRETCH / 2)
        return max(middle - reach, 0), min(middle + reach, 65535)

    def __call__(self, counts: np.ndarray) -> np.ndarray:
        low, high = self._band
        counts, gain = counts.astype(np.uint16, copy=False), 255 / (high - low)
        return cv2.addWeighted(counts, gain, counts, 0, -low * gain, dtype=cv2.CV_8U)


def _cells(size: Size) -> Size:
    """How many 2x2 cells cover `size`."""
    return (size[0] + 1) // 2, (size[1] + 1) // 2


def _pick_pairs(rows: np.ndarray, left: float, top: float, step_x: float, step_y: float, size: Size) -> np.ndarray:
    """`pick` with each two neighbours as a pixel of two channels. OpenCV is slow on two, so it sees one or four."""
    rows = rows[:, : rows.shape[1] // 2 * 2]
    pixels = rows.view(np.uint16) if rows.itemsize == 1 else rows.view(np.uint8).reshape(len(rows), -1, 4)
    return pick(pixels, left, top, step_x, step_y, size).view(rows.dtype).reshape(size[1], size[0], 2)
