"""Frames that stay in the camera's own layout. A sample warps that layout, and converts only the result."""

import functools

import cv2
import numpy as np

from siamfcpp_ros.tracking.frame import RawFrame
from siamfcpp_ros.tracking.warps import WIDEST_BLENDED_STEP, Size, pick, span, warp

NARROWEST_STRETCH = 64  # counts; a flat scene's noise is not blown up to black and white


class PackedFrame(RawFrame):
    """Whole 8-bit pixels, which the OpenCV conversion `code` turns into BGR."""

    def __init__(self, pixels: np.ndarray, code: int) -> None:
        self._pixels, self._code = pixels, code
        self.height, self.width = pixels.shape[:2]

    def _sample(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        return cv2.cvtColor(warp(self._pixels, left, top, step, step, size), self._code)

    def bgr(self) -> np.ndarray:
        return cv2.cvtColor(self._pixels, self._code)


class Mono16Frame(RawFrame):
    def __init__(self, pixels: np.ndarray) -> None:
        self._pixels = pixels
        self.height, self.width = pixels.shape
        self._stretch = Stretch(pixels)

    def _sample(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        counts = warp(self._pixels, left, top, step, step, size)
        return cv2.cvtColor(self._stretch(counts), cv2.COLOR_GRAY2BGR)

    def bgr(self) -> np.ndarray:
        return cv2.cvtColor(self._stretch(self._pixels), cv2.COLOR_GRAY2BGR)


class Yuv422Frame(RawFrame):
    """`pixels` is (height, width, 2), with brightness in channel `luma`, and U and V by turns in the other."""

    def __init__(self, pixels: np.ndarray, luma: int) -> None:
        self._pixels, self._luma = pixels, luma
        self.height, self.width = pixels.shape[:2]

    def _sample(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        width, height = _even(size)
        luma = _warp_alternate(self._pixels.reshape(self.height, -1), self._luma, left, top, step, (width, height))
        pairs = self._pixels.reshape(self.height, self.width // 2, 4)
        pairs = warp(pairs, (left + step / 2 - 0.5) / 2, top + step / 2, step, 2 * step, (width // 2, height // 2))
        chroma = cv2.extractChannel(pairs.reshape(height // 2, width, 2), 1 - self._luma).reshape(height // 2, -1, 2)
        return cv2.cvtColorTwoPlane(luma, chroma, cv2.COLOR_YUV2BGR_NV12)

    def bgr(self) -> np.ndarray:
        return cv2.cvtColor(self._pixels, cv2.COLOR_YUV2BGR_UYVY if self._luma else cv2.COLOR_YUV2BGR_YUY2)


class Yuv420Frame(RawFrame):
    """`planes` is the rows of brightness, then half as many of interleaved colour."""

    def __init__(self, planes: np.ndarray, code: int) -> None:
        self._planes, self._code = planes, code
        self.height, self.width = planes.shape[0] * 2 // 3, planes.shape[1]

    def _sample(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        width, height = _even(size)
        luma = warp(self._planes[: self.height], left, top, step, step, (width, height))
        chroma = self._planes[self.height :].reshape(self.height // 2, self.width // 2, 2)
        shift = step / 2 - 0.5  # colour sits in the middle of 2x2 pixels, both in the frame and in the sample
        chroma = warp(chroma, (left + shift) / 2, (top + shift) / 2, step, step, (width // 2, height // 2))
        return cv2.cvtColorTwoPlane(luma, chroma, self._code)

    def bgr(self) -> np.ndarray:
        return cv2.cvtColor(self._planes, self._code)


class BayerFrame(RawFrame):
    """`pattern` names the colours of the top-left 2x2 pixels, row by row."""

    def __init__(self, mosaic: np.ndarray, pattern: str) -> None:
        self._mosaic, self._pattern = mosaic, pattern
        self.height, self.width = mosaic.shape
        # OpenCV names a pattern by the second row's second and third pixels.
        self._code = getattr(cv2, f"COLOR_Bayer{(pattern[3] + pattern[2]).upper()}2BGR")
        self._to_bytes = Stretch(mosaic) if mosaic.itemsize == 2 else np.asarray

    def _sample(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        if step <= WIDEST_BLENDED_STEP:
            columns, rows = span(left, step, size[0], self.width), span(top, step, size[1], self.height)
            area = cv2.cvtColor(self._to_bytes(self._mosaic[rows, columns]), self._code)
            return warp(area, left - columns.start, top - rows.start, step, step, size)
        # From here on, one pixel of each colour from each 2x2 cell holds all the detail that can show.
        cells = [divmod(self._pattern.index(colour), 2) for colour in "bgr"]
        halves = [
            pick(_pairs(self._mosaic[y::2]), (left - 0.5) / 2, (top - 0.5) / 2, step / 2, step / 2, size)
            for y in (0, 1)
        ]
        halves = [self._to_bytes(half.view(self._mosaic.dtype)).reshape(size[1], size[0], 2) for half in halves]
        planes = [*cv2.split(halves[0]), *cv2.split(halves[1])]
        blue, green, red = (planes[2 * y + x] for y, x in cells)
        return cv2.merge([blue, cv2.addWeighted(green, 0.5, planes[self._pattern.rindex("g")], 0.5, 0), red])

    def bgr(self) -> np.ndarray:
        return cv2.cvtColor(self._to_bytes(self._mosaic), self._code)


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


def _warp_alternate(rows: np.ndarray, first: int, left: float, top: float, step: float, size: Size) -> np.ndarray:
    """Warp the bytes `rows[:, first::2]`, as the upper halves of pairs. The lower halves add less than one level."""
    skipped = 1 - first
    pairs = warp(_pairs(rows[:, skipped:]), left - skipped, top, step, step, size)
    return cv2.convertScaleAbs(pairs, alpha=1 / 256, beta=-0.5)


def _pairs(rows: np.ndarray) -> np.ndarray:
    """Each two neighbours as one number. OpenCV copies a view of every other one, and is slow on two channels."""
    row = rows[0, : rows.shape[1] // 2 * 2].view("<u2" if rows.itemsize == 1 else "<i4")
    return np.lib.stride_tricks.as_strided(row, (len(rows), len(row)), (rows.strides[0], row.itemsize))


def _even(size: Size) -> Size:
    return size[0] + size[0] % 2, size[1] + size[1] % 2
