"""A large JPEG that is decoded only where it is sampled, and only as finely as the sample needs.

Its Huffman codes must be read from the top down to the last row that is wanted. All the rest can be saved.
"""

import contextlib
import math
import struct
from typing import NamedTuple

import cv2
import numpy as np

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging import turbojpeg
from siamfcpp_ros.imaging.frame import BgrFrame, BilinearFrame, Frame, RawFrame
from siamfcpp_ros.imaging.stretch import Stretch, plainly_wide, unchanged
from siamfcpp_ros.imaging.warps import Size, warp

FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
BASELINE, SCAN, END, RESTART_INTERVAL = 0xC0, 0xDA, b"\xff\xd9", b"\xff\xdd\x00\x04"
MOST_SEGMENTS = 1000
LEAST_PIXELS = 900_000  # a smaller picture is decoded whole about as quickly
BLOCK = 32  # pixels; no JPEG's blocks are larger
READ_FLAGS = {
    1: cv2.IMREAD_COLOR,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    8: cv2.IMREAD_REDUCED_COLOR_8,
}
# A sample's step, in decoded pixels, is at least the first. A part that is there already serves down to the second.
LEAST_STEP, LEAST_REUSED_STEP = 0.85, 0.65
# Of a sample's side, around the first part and the second, since a frame's crops lie close. The third is the whole.
MARGINS = 0.1, 0.75
LEAST_TELLING_SIDE = 48  # pixels of a sample whose contrast says something of the picture's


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


class _Part(NamedTuple):
    reduction: int
    left: int  # these four are in the frame's own pixels
    top: int
    right: int
    bottom: int
    pixels: np.ndarray


class JpegFrame(RawFrame):
    """A sample may be taken from a part that an earlier one decoded. The same samples in order give the same pixels."""

    def __init__(self, content: np.ndarray, header: JpegHeader) -> None:
        self._content, self._header = content, header
        self.width, self.height = header.width, header.height
        self._parts: list[_Part] = []
        self._decoded: BgrFrame | None = None
        self._contrasty = False

    def __deepcopy__(self, _memo: object) -> "JpegFrame":
        return JpegFrame(self._content.copy(), self._header)

    def bgr(self) -> np.ndarray:
        if self._decoded is None:
            self._decoded = BgrFrame(self._whole())
        return self._decoded.bgr()

    def exact(self) -> Frame:
        return BilinearFrame(self.bgr())

    def probe(self) -> bytes:
        return self._content[self._header.length :: 509].tobytes()

    def _whole(self) -> np.ndarray:
        return self._all_rows(1)

    def _sample(self, left: float, top: float, step: float, size: Size) -> np.ndarray:
        right, bottom = (
            min(left + step * (size[0] - 1), self.width - 1),
            min(top + step * (size[1] - 1), self.height - 1),
        )
        for part in self._parts:
            covers = part.left <= max(left, 0) and part.top <= max(top, 0) and right <= part.right - 1
            if covers and bottom <= part.bottom - 1 and part.reduction <= max(step / LEAST_REUSED_STEP, 1):
                break
        else:
            part = self._decode(max(r for r in READ_FLAGS if r <= max(step / LEAST_STEP, 1)), left, top, right, bottom)
            self._parts.append(part)
        centre = (part.reduction - 1) / 2  # of a decoded pixel
        x, y = (left - part.left - centre) / part.reduction, (top - part.top - centre) / part.reduction
        return warp(part.pixels, x, y, step / part.reduction, size)

    def _stretch_for(self, sample: np.ndarray) -> Stretch:
        """Looking at the whole picture would cost more than the crop, so a crop with contrast is left as it is."""
        if min(sample.shape[:2]) >= LEAST_TELLING_SIDE:
            self._contrasty = plainly_wide(sample[::5, ::5], tail=0.01)
        return unchanged if self._contrasty else self._whole_stretch()

    def _decode(self, reduction: int, left: float, top: float, right: float, bottom: float) -> _Part:
        earlier = sum(part.right - part.left < self.width or part.bottom < self.height for part in self._parts)
        exact_part = turbojpeg.library() is not None
        margin: float = self.width + self.height
        if earlier < (len(MARGINS) if exact_part else 1):
            margin = MARGINS[earlier] * max(right - left, bottom - top) + 2 * reduction
        x0, y0 = (max(int(start - margin), 0) // BLOCK * BLOCK for start in (left, top))
        x1, y1 = (
            min(math.ceil((max(end, 0) + margin) / 16) * 16, side)
            for end, side in ((right, self.width), (bottom, self.height))
        )
        size = math.ceil((x1 - x0) / reduction), math.ceil((y1 - y0) / reduction)
        pixels = turbojpeg.decode_part(self._content, reduction, x0 // reduction, y0 // reduction, *size)
        if pixels is not None:
            return _Part(reduction, x0, y0, x1, y1, pixels)
        if y1 < self.height and (pixels := self._top_rows(reduction, y1)) is not None:
            return _Part(reduction, 0, 0, self.width, y1, pixels)
        return _Part(reduction, 0, 0, self.width, self.height, self._all_rows(reduction))

    def _top_rows(self, reduction: int, rows: int) -> np.ndarray | None:
        """OpenCV decodes no part of a picture, but stops where the header says that it ends."""
        # libjpeg would complain of the unread bytes at the next marker, so there must be none.
        shortened = bytearray(self._content[: -len(END)].data)
        if RESTART_INTERVAL in shortened[: self._header.length]:
            return None
        struct.pack_into(">H", shortened, self._header.size_at, rows)
        return _read(np.frombuffer(shortened, np.uint8), reduction)

    def _all_rows(self, reduction: int) -> np.ndarray:
        if (pixels := _read(self._content, reduction)) is None:
            raise UserError(f"a compressed image of {self.width}x{self.height} is damaged")
        return pixels


def _read(content: np.ndarray, reduction: int) -> np.ndarray | None:
    try:
        return cv2.imdecode(content, READ_FLAGS[reduction] | cv2.IMREAD_IGNORE_ORIENTATION)
    except cv2.error:
        return None
