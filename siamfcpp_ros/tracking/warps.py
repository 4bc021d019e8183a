"""Scales a part of a plane of pixels, at a cost that hardly depends on how large that part is.

A frame is never in the processor's cache, and OpenCV's warp waits for memory at every pixel. Copying the rows that it
needs into one block first takes about half the time.
"""

import cv2
import numpy as np

Size = tuple[int, int]

# Past this step, a row is the nearest one and not a blend of two, so that no more rows are read than are written.
WIDEST_BLENDED_STEP = 1.3
# Past this one, copying whole rows costs more than it saves, and a pixel is the nearest one.
WIDEST_COPIED_STEP = 6


def warp(pixels: np.ndarray, left: float, top: float, step_x: float, step_y: float, size: Size) -> np.ndarray:
    """Pixel (j, i) is `pixels` at (left + step_x * j, top + step_y * i), with the edge repeated outside."""
    return _warp(pixels, left, top, step_x, step_y, size, cv2.INTER_LINEAR)


def pick(pixels: np.ndarray, left: float, top: float, step_x: float, step_y: float, size: Size) -> np.ndarray:
    """As `warp`, but without blending."""
    return _warp(pixels, left, top, step_x, step_y, size, cv2.INTER_NEAREST)


def _warp(
    pixels: np.ndarray, left: float, top: float, step_x: float, step_y: float, size: Size, blending: int
) -> np.ndarray:
    if step_x > WIDEST_COPIED_STEP:
        blending = cv2.INTER_NEAREST
    else:
        columns = span(left, step_x, size[0], pixels.shape[1])
        left -= columns.start
        if step_x > WIDEST_BLENDED_STEP:
            pixels, top, step_y = pixels[_nearest(top, step_y, size[1], len(pixels)), columns], 0, 1
        else:
            rows = span(top, step_y, size[1], len(pixels))
            pixels, top = pixels[rows, columns].copy(), top - rows.start
        if not pixels.dtype.isnative:
            pixels = pixels.astype(pixels.dtype.newbyteorder())
    to_frame, flags = np.array([[step_x, 0, left], [0, step_y, top]], float), cv2.WARP_INVERSE_MAP | blending
    native = pixels.view(pixels.dtype.newbyteorder("="))
    return cv2.warpAffine(native, to_frame, size, flags=flags, borderMode=cv2.BORDER_REPLICATE).view(pixels.dtype)


def span(start: float, step: float, count: int, side: int) -> slice:
    """The pixels of a row or column that `count` points read, with a margin, from an even one on."""
    first = min(max(int(start) - 3, 0), max(side - 2, 0)) // 2 * 2
    return slice(first, max(int(start + step * count) + 5, first + 2))


def _nearest(start: float, step: float, count: int, side: int) -> np.ndarray:
    indices = (np.arange(count) * step + (start + 0.5)).astype(int)
    return indices if start >= 0 and start + step * count < side else indices.clip(0, side - 1)
