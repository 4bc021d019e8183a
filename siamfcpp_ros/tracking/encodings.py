"""From the fields of ROS's Image and CompressedImage to a frame. Raw data is neither copied nor converted."""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import BgrFrame, Frame
from siamfcpp_ros.imaging.raw_frames import BayerFrame, Mono16Frame, PackedFrame, Yuv420Frame, Yuv422Frame

MOST_PIXELS = 36_000_000  # of a compressed frame, which a few bytes can claim; 8K video has 33 million
LONGEST_SIDE = 32_766  # OpenCV 4 warps nothing longer
SHORTEST_SIDE = 4

JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
MOST_JPEG_SEGMENTS = 1000


class Layout(NamedTuple):
    make: Callable[[np.ndarray], Frame]
    channels: int = 1
    depth: int = 1  # bytes a channel
    rows: float = 1  # stored for each row of the picture
    block: tuple[int, int] = (1, 1)  # the width and height are multiples of this


LAYOUTS = {
    "bgr8": Layout(BgrFrame, 3),
    "rgb8": Layout(partial(PackedFrame, code=cv2.COLOR_RGB2BGR), 3),
    "bgra8": Layout(partial(PackedFrame, code=cv2.COLOR_BGRA2BGR), 4),
    "rgba8": Layout(partial(PackedFrame, code=cv2.COLOR_RGBA2BGR), 4),
    "mono8": Layout(partial(PackedFrame, code=cv2.COLOR_GRAY2BGR)),
    "mono16": Layout(Mono16Frame, depth=2),
    "uyvy": Layout(partial(Yuv422Frame, luma=1), 2, block=(2, 1)),
    "yuyv": Layout(partial(Yuv422Frame, luma=0), 2, block=(2, 1)),
    "nv12": Layout(partial(Yuv420Frame, code=cv2.COLOR_YUV2BGR_NV12), rows=1.5, block=(2, 2)),
    "nv21": Layout(partial(Yuv420Frame, code=cv2.COLOR_YUV2BGR_NV21), rows=1.5, block=(2, 2)),
    **{
        f"bayer_{pattern}{8 * depth}": Layout(partial(BayerFrame, pattern=pattern), depth=depth)
        for pattern in ("rggb", "bggr", "gbrg", "grbg")
        for depth in (1, 2)
    },
}
ALIASES = {"yuv422": "uyvy", "yuv422_yuy2": "yuyv", "8uc1": "mono8", "8uc3": "bgr8", "8uc4": "bgra8", "16uc1": "mono16"}


def decode_raw(encoding: str, width: int, height: int, step: int, is_bigendian: int, data: Any) -> Frame:
    """`data` is any buffer of bytes. The frame reads it for as long as it lives, so it must not change."""
    name = encoding.lower()
    if (layout := LAYOUTS.get(ALIASES.get(name, name))) is None:
        raise UserError(f"image encoding {encoding[:40]!r} is not one of {', '.join([*LAYOUTS, *ALIASES])}")
    _check_sides(width, height)
    content = np.frombuffer(data, np.uint8)
    what = f"a {width}x{height} {name} image"
    pixel, rows = layout.channels * layout.depth, int(height * layout.rows)
    if width % layout.block[0] or height % layout.block[1]:
        raise UserError(f"{what} is malformed: it must be made of whole {layout.block[0]}x{layout.block[1]} blocks")
    if step < width * pixel:
        raise UserError(f"{what} needs {width * pixel} bytes a row, but its step is {step}")
    if content.size < step * rows:
        raise UserError(f"{what} with a step of {step} needs {step * rows} bytes, but has {content.size}")
    dtype = np.dtype(f"{'>' if is_bigendian else '<'}u{layout.depth}")
    pixels: np.ndarray = np.ndarray((rows, width, layout.channels), dtype, content, 0, (step, pixel, layout.depth))
    if pixel == 2 and step % 2:  # OpenCV cannot read 16-bit numbers from rows of an odd length
        pixels = pixels.copy()
    return layout.make(pixels if layout.channels > 1 else pixels[..., 0])


def decode_compressed(data: Any, format_: str = "") -> Frame:
    """A JPEG or a PNG, told by its content. The message's `format` only tells a Bayer mosaic from grey."""
    content = np.frombuffer(data, np.uint8)
    width, height = claimed_size(content)
    if width * height > MOST_PIXELS:
        raise UserError(f"a compressed image of {width}x{height} is past the limit of {MOST_PIXELS:,} pixels")
    _check_sides(width, height)
    try:
        pixels = cv2.imdecode(content, cv2.IMREAD_UNCHANGED)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise UserError(f"a compressed image of {width}x{height} is damaged")
    if pixels.ndim == 3:
        colour = pixels if pixels.itemsize == 1 else cv2.convertScaleAbs(pixels, alpha=1 / 257)
        return LAYOUTS["bgr8" if pixels.shape[2] == 3 else "bgra8"].make(colour)
    original = format_.partition(";")[0].strip().lower()
    mosaic = original.startswith("bayer_") and original in LAYOUTS
    return LAYOUTS[original if mosaic else f"mono{8 * pixels.itemsize}"].make(pixels)


def _check_sides(width: int, height: int) -> None:
    if min(width, height) < SHORTEST_SIDE or max(width, height) > LONGEST_SIDE:
        raise UserError(f"an image of {width}x{height}: each side must be {SHORTEST_SIDE} to {LONGEST_SIDE} pixels")


def claimed_size(data: Any) -> tuple[int, int]:
    """A compressed image's width and height from its header, since OpenCV would allocate them first."""
    content = np.frombuffer(data, np.uint8).data
    try:
        if content[:16] == b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR":
            return struct.unpack_from(">II", content, 16)
        if content[:2] != b"\xff\xd8":
            raise UserError(f"a compressed image of {len(content)} bytes is neither JPEG nor PNG")
        offset = 2
        for _ in range(MOST_JPEG_SEGMENTS):
            lead, marker, length, _, height, width = struct.unpack_from(">BBHBHH", content, offset)
            if lead != 0xFF or marker < 0xC0 or 0xD0 <= marker <= 0xDA:  # no segment that may precede the size
                break
            if marker in JPEG_FRAME_MARKERS:
                return width, height
            offset += 1 if marker == 0xFF else 2 + length  # 0xFF is padding
    except struct.error:
        pass
    raise UserError("a compressed image's header is damaged")
