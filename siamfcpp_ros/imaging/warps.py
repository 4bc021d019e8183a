"""Scales a part of a plane of pixels, at a cost that hardly depends on how large that part is.

A frame is never in the processor's cache, and blending straight from it waits for memory at every pixel. So a small
part is read into one block and then blended, and of a large part only the nearest pixels are read.
"""

from collections.abc import Callable

import cv2
import numpy as np

Size = tuple[int, int]
Area = tuple[slice, slice]  # rows and columns

# Past this step, the area holds far more pixels than the result.
WIDEST_BLENDED_STEP = 1.3
CACHE_LINE = 64  # bytes
# With this many reads from each cache line, the processor does not see far enough ahead to fetch the next ones.
DENSE_READS = 6


def warp(pixels: np.ndarray, left: float, top: float, step: float, size: Size) -> np.ndarray:
    """Pixel (j, i) is `pixels` at (left + step * j, top + step * i), with the edge repeated outside."""
    if step > WIDEST_BLENDED_STEP:
        return native(pick(pixels, left, top, step, step, size))
    return blend(lambda area: native(pixels[area], copy=True), pixels.shape[:2], left, top, step, size)


def native(pixels: np.ndarray, copy: bool = False) -> np.ndarray:
    """In this machine's byte order, which is the only one that OpenCV reads."""
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=copy)


def pick(pixels: np.ndarray, left: float, top: float, step_x: float, step_y: float, size: Size) -> np.ndarray:
    """The nearest pixels, at any step and in either byte order."""
    if pixels.strides[0] <= 0 or not pixels[0].flags.c_contiguous:  # OpenCV would copy all of `rgb[..., ::-1]`
        rows, columns = _nearest(top, step_y, size[1], len(pixels)), _nearest(left, step_x, size[0], pixels.shape[1])
        return pixels[rows[:, None], columns]
    plain = pixels.view(pixels.dtype.newbyteorder("="))
    line = CACHE_LINE / pixels.strides[1]
    if line / step_x >= DENSE_READS:
        # Reading one pixel from each line first lets the waits for memory overlap.
        _affine(plain, left, top, line, step_y, (int(size[0] * step_x / line) + 2, size[1]), cv2.INTER_NEAREST)
    return _affine(plain, left, top, step_x, step_y, size, cv2.INTER_NEAREST).view(pixels.dtype)


def blend(
    read: Callable[[Area], np.ndarray], shape: tuple[int, ...], left: float, top: float, step: float, size: Size
) -> np.ndarray:
    """Bilinear. `read` gives a new block for an area of a plane of `shape`, in whole 2x2 cells up to its edge."""
    rows, columns = _span(top, step, size[1], shape[0]), _span(left, step, size[0], shape[1])
    return _affine(read((rows, columns)), left - columns.start, top - rows.start, step, step, size, cv2.INTER_LINEAR)


def _affine(
    pixels: np.ndarray, left: float, top: float, step_x: float, step_y: float, size: Size, how: int
) -> np.ndarray:
    to_frame = np.array([[step_x, 0, left], [0, step_y, top]], float)
    return cv2.warpAffine(pixels, to_frame, size, flags=cv2.WARP_INVERSE_MAP | how, borderMode=cv2.BORDER_REPLICATE)


def _nearest(start: float, step: float, count: int, side: int) -> np.ndarray:
    return np.rint(start + step * np.arange(count)).astype(int).clip(0, side - 1)


def _span(start: float, step: float, count: int, side: int) -> slice:
    """The pixels of a row or column that `count` points read, with a margin."""
    first = min(max(int(start) - 3, 0), max(side - 2, 0)) // 2 * 2
    return slice(first, max((int(start + step * count) + 6) // 2 * 2, first + 2))
