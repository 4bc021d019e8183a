"""A JPEG's header, and a large JPEG that is decoded only when it is sampled, and only as finely as that needs."""

import contextlib
import struct
from typing import NamedTuple

import cv2
import numpy as np

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import BgrFrame, BilinearFrame, Frame, RawFrame
from siamfcpp_ros.imaging.warps import Size, warp

FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
BASELINE, SCAN, END = 0xC0, 0xDA, b"\xff\xd9"
JFIF, DENSITIES = b"JFIF\0", slice(14, 18)  # a pixel's width and height, as FFmpeg takes them
MOST_SEGMENTS = 1000
LEAST_PIXELS = 900_000  # a smaller picture is decoded whole about as quickly
READ_FLAGS = {
    1: cv2.IMREAD_COLOR,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    8: cv2.IMREAD_REDUCED_COLOR_8,
}
# A sample's step, in decoded pixels, is at least the first. A picture that is there already serves down to the second.
LEAST_STEP, LEAST_REUSED_STEP = 0.85, 0.65
USUAL_SIDE = 72  # pixels; a smaller sample is mostly followed by a finer one, which would decode the picture again


class JpegHeader(NamedTuple):
    width: int
    height: int
    baseline_colour: bool
    size_at: int  # the offset of the height, which the width follows
    length: int  # up to the coded pixels


def jpeg_header(content: memoryview) -> JpegHeader:
    offset, found = 2, None
    with contextlib.suppress(struct.error):
        for _ in range(MOST_SEGMENTS):
            lead, marker, length, bits, height, width, channels = struct.unpack_from(">BBHBHHB", content, offset)
            if lead != 0xFF or marker < 0xC0 or 0xD0 <= marker < SCAN:  # no segment of a header
                break
            if marker in FRAME_MARKERS and found is None:
                found = JpegHeader(width, height, (marker, bits, channels) == (BASELINE, 8, 3), offset + 5, 0)
            offset += 1 if marker == 0xFF else 2 + length  # 0xFF is padding
            if marker == SCAN:  # whose first byte counts its channels; some JPEGs have a scan for each
                found = found and found._replace(length=offset if bits == 3 else 0)
                break
    if found is None:
        raise UserError("a compressed image's header is damaged")
    return found


def jpeg_aspect(content: np.ndarray) -> float:
    """A pixel's width over its height."""
    stated = content[6:11].tobytes() == JFIF
    across, down = struct.unpack(">HH", content[DENSITIES].tobytes()) if stated else (1, 1)
    return across / down if across and down else 1


def lazy_frame(content: np.ndarray) -> Frame | None:
    """None for a JPEG that would gain nothing, or that may be damaged, which decoding it whole will tell."""
    header = jpeg_header(content.data)
    if not header.baseline_colour or not header.length or header.width * header.height < LEAST_PIXELS:
        return None
    # Some cameras send their whole buffer, with zeros after the end.
    length = content.size if content[-1] else len(content.tobytes().rstrip(b"\0"))
    # Its tables are tried on one block of zeros, so that a fault shows now and not in the middle of tracking.
    trial = bytearray(content[: header.length].data) + bytes(2048)
    struct.pack_into(">HH", trial, header.size_at, 8, 8)
    sound = content[length - 2 : length].tobytes() == END and _read(np.frombuffer(trial, np.uint8), 1) is not None
    return JpegFrame(content[:length], header) if sound else None


class JpegFrame(RawFrame):
    """A sample may be taken from what an earlier one decoded. The same samples in order give the same pixels."""

    def __init__(self, content: np.ndarray, header: JpegHeader) -> None:
        self._content, self._header = content, header
        self.width, self.height = header.width, header.height
        self._sampled: tuple[int, np.ndarray] | None = None  # the finest reduction so far, and its pixels
        self._shown: BgrFrame | None = None

    def __deepcopy__(self, _memo: object) -> "JpegFrame":
        return JpegFrame(self._content.copy(), self._header)

    def bgr(self) -> np.ndarray:
        self._shown = self._shown or BgrFrame(self._whole())
        return self._shown.bgr()

    def exact(self) -> Frame:
        return BilinearFrame(self.bgr())

    def probe(self) -> bytes:
        return self._content[self._header.length :: 509].tobytes()

    def _whole(self) -> np.ndarray:
        return self._decoded(1)

    def _sample(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        if self._sampled is None or self._sampled[0] > max(step / LEAST_REUSED_STEP, 1):
            finest = step * min(max(size) / USUAL_SIDE, 1)
            reduction = max(each for each in READ_FLAGS if each <= max(finest / LEAST_STEP, 1))
            self._sampled = reduction, self._decoded(reduction)
        reduction, pixels = self._sampled
        centre = (reduction - 1) / 2  # of a decoded pixel
        return warp(pixels, (left - centre) / reduction, (top - centre) / reduction, step / reduction, size)

    def _decoded(self, reduction: int) -> np.ndarray:
        if self._sampled and self._sampled[0] == reduction:
            return self._sampled[1]
        if (pixels := _read(self._content, reduction)) is None:
            raise UserError(f"a compressed image of {self.width}x{self.height} is damaged")
        return pixels


def _read(content: np.ndarray, reduction: int) -> np.ndarray | None:
    try:
        return cv2.imdecode(content, READ_FLAGS[reduction] | cv2.IMREAD_IGNORE_ORIENTATION)
    except cv2.error:
        return None
