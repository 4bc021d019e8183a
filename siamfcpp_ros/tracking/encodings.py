"""From the fields of ROS's Image and CompressedImage to a frame. Raw data is neither copied nor converted."""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import BgrFrame, Frame
from siamfcpp_ros.imaging.jpeg import jpeg_aspect, jpeg_header, lazy_frame
from siamfcpp_ros.imaging.limits import MOST_PIXELS, check_sides
from siamfcpp_ros.imaging.raw_frames import (
    BayerFrame,
    PackedFrame,
    PlanarYuvFrame,
    Yuv420Frame,
    Yuv422Frame,
    unpacked_frame,
    yuv_matrix,
)


class Layout(NamedTuple):
    make: Callable[[np.ndarray], Frame]
    channels: int = 1
    depth: int = 1  # bytes a channel
    rows: float = 1  # stored for each row of the picture
    block: tuple[int, int] = (1, 1)  # the width and height are multiples of this


def _two_planes(planes: np.ndarray, rows: int) -> Frame:
    """Brightness, then interleaved U and V in `rows` rows for each of its rows."""
    height, width = len(planes) // (1 + rows), planes.shape[1]
    chroma = np.lib.stride_tricks.as_strided(
        planes[height:], (height, width * rows // 2, 2), (rows * planes.strides[0], 2, 1), writeable=False
    )
    return PlanarYuvFrame([planes[:height], chroma], yuv_matrix())


PACKED: dict[str, tuple[Callable[[np.ndarray], Frame], int]] = {
    "bgr": (BgrFrame, 3),
    "rgb": (partial(PackedFrame, code=cv2.COLOR_RGB2BGR), 3),
    "bgra": (partial(PackedFrame, code=cv2.COLOR_BGRA2BGR), 4),
    "rgba": (partial(PackedFrame, code=cv2.COLOR_RGBA2BGR), 4),
    "mono": (BgrFrame, 1),
}
LAYOUTS = {
    **{f"{name}{8 * depth}": Layout(*PACKED[name], depth) for name in PACKED for depth in (1, 2)},
    "uyvy": Layout(partial(Yuv422Frame, luma=1), 2, block=(2, 1)),
    "yuyv": Layout(partial(Yuv422Frame, luma=0), 2, block=(2, 1)),
    "nv12": Layout(partial(Yuv420Frame, code=cv2.COLOR_YUV2BGR_NV12), rows=1.5, block=(2, 2)),
    "nv21": Layout(partial(Yuv420Frame, code=cv2.COLOR_YUV2BGR_NV21), rows=1.5, block=(2, 2)),
    "nv16": Layout(partial(_two_planes, rows=1), rows=2, block=(2, 1)),
    "nv24": Layout(partial(_two_planes, rows=2), rows=3),
    **{
        f"bayer_{pattern}{8 * depth}": Layout(partial(BayerFrame, pattern=pattern), depth=depth)
        for pattern in ("rggb", "bggr", "gbrg", "grbg")
        for depth in (1, 2)
    },
}
ALIASES = {
    "yuv422": "uyvy",
    "yuv422_yuy2": "yuyv",
    **{f"{bits}uc{PACKED[name][1]}": f"{name}{bits}" for bits in (8, 16) for name in ("mono", "bgr", "bgra")},
}


def decode_raw(encoding: str, width: int, height: int, step: int, is_bigendian: int, data: Any) -> Frame:
    """`data` is any buffer of bytes. The frame reads it for as long as it lives, so it must not change."""
    name = encoding.lower()
    if (layout := LAYOUTS.get(ALIASES.get(name, name))) is None:
        raise UserError(f"image encoding {encoding[:40]!r} is not one of {', '.join([*LAYOUTS, *ALIASES])}")
    check_sides(width, height)
    content = np.frombuffer(data, np.uint8)
    what = f"a {width}x{height} {name} image"
    pixel, rows = layout.channels * layout.depth, int(height * layout.rows)
    if width % layout.block[0] or height % layout.block[1]:
        raise UserError(f"{what} is malformed: it must be made of whole {layout.block[0]}x{layout.block[1]} blocks")
    if layout.rows > 1 and step == width * layout.rows and content.size == step * height:
        step = width  # some drivers count all the planes in the step, so that step x height is the size
    if step < width * pixel:
        raise UserError(f"{what} needs {width * pixel} bytes a row, but its step is {step}")
    if content.size < step * rows:
        raise UserError(f"{what} with a step of {step} needs {step * rows} bytes, but has {content.size}")
    dtype = np.dtype(f"{'>' if is_bigendian else '<'}u{layout.depth}")
    pixels: np.ndarray = np.ndarray((rows, width, layout.channels), dtype, content, 0, (step, pixel, layout.depth))
    if (pixel == 2 or layout.depth == 2) and step % 2:  # OpenCV cannot read 16-bit numbers from rows of an odd length
        pixels = pixels.copy()
    return layout.make(pixels if layout.channels > 1 else pixels[..., 0])


def decode_compressed(data: Any, format_: str = "") -> Frame:
    """A JPEG or a PNG, told by its content. The message's `format` only tells a Bayer mosaic from grey.

    A large JPEG is decoded when it is sampled, so `data` must not change while the frame lives.
    """
    content = np.frombuffer(data, np.uint8)
    width, height = claimed_size(content)
    if width * height > MOST_PIXELS:
        raise UserError(f"a compressed image of {width}x{height} is past the limit of {MOST_PIXELS:,} pixels")
    check_sides(width, height)
    frame = (content[0] == 0xFF and lazy_frame(content)) or _decoded(content, format_)
    frame.pixel_aspect = jpeg_aspect(content)
    return frame


def _decoded(content: np.ndarray, format_: str) -> Frame:
    try:
        pixels = cv2.imdecode(content, cv2.IMREAD_UNCHANGED)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise UserError("a compressed image of {}x{} is damaged".format(*claimed_size(content)))
    original = format_.partition(";")[0].strip().lower()
    mosaic = pixels.ndim == 2 and original.startswith("bayer_") and original in LAYOUTS
    return LAYOUTS[original].make(pixels) if mosaic else unpacked_frame(pixels)


def claimed_size(data: Any) -> tuple[int, int]:
    """A compressed image's width and height from its header, since OpenCV would allocate them first."""
    content = np.frombuffer(data, np.uint8).data
    if len(content) >= 24 and content[:16] == b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR":
        return struct.unpack_from(">II", content, 16)
    if content[:2] != b"\xff\xd8":
        raise UserError(f"a compressed image of {len(content)} bytes is neither JPEG nor PNG")
    return jpeg_header(content)[:2]
