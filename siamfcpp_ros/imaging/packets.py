"""H.264 and H.265 as they come in messages: Annex B packets, each with at most one picture."""

import re
from typing import Any, Generic, TypeVar

import cv2
import numpy as np

from siamfcpp_ros.errors import require
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.imaging.limits import MOST_PIXELS, check_sides
from siamfcpp_ros.imaging.raw_frames import PackedFrame, PlanarYuvFrame, yuv_matrix

Token = TypeVar("Token")

CODEC_NAMES = {"h264": r"[hx]\.?264|\bavc1?\b", "hevc": r"[hx]\.?265|hevc"}
MOST_DELAYED = 32  # packets; both codecs reorder at most 16 pictures
BT709, FULL_RANGE = 1, 2  # FFmpeg's AVCOL_SPC_BT709 and AVCOL_RANGE_JPEG
PLANAR_FORMATS = {f"yuv{full}{cells}p" for full in ("", "j") for cells in (420, 422, 444)}


def video_codec(format_: str) -> str | None:
    """FFmpeg's name for the codec that a message's `format` or `encoding` names, or None if it is not video."""
    return next((codec for codec, pattern in CODEC_NAMES.items() if re.search(pattern, format_.lower())), None)


def only_parameters(codec: str, data: Any) -> bool:
    """Whether the packet has units but no picture. Some cameras send their parameter sets as a message apart."""
    found = False
    for unit in re.finditer(rb"\x00\x00\x01(.)", memoryview(data), re.DOTALL):
        if 1 <= unit[1][0] & 0x1F <= 5 if codec == "h264" else unit[1][0] >> 1 < 32:
            return False
        found = True
    return found


class PacketDecoder(Generic[Token]):
    """Decodes one stream. It must be given every packet in order, from one thread, and may join at any of them."""

    def __init__(self, codec: str) -> None:
        self._av = require("av", "reading H.264 or H.265 messages")
        self.codec = codec
        self._context = self._av.CodecContext.create(codec, "r")
        self._context.thread_type = "SLICE"  # a thread for each frame would hold frames back
        self._context.options = {"max_pixels": str(MOST_PIXELS)}
        self._waiting: dict[int, tuple[int, Token]] = {}  # by the packet's number
        self._count = 0

    def decode(self, data: Any, stamp: int, token: Token) -> list[tuple[Token, Frame]]:
        """The pictures that are now complete, each with the `token` of the message that it belongs to.

        That is this packet's picture, unless the stream has B-frames. There is none before the first key frame, or
        from a damaged packet. Pictures come in the order of display, and take the tokens in the order of `stamp`.
        """
        if not len(data):  # an empty packet would end the stream
            return []
        packet = self._av.Packet(bytes(data))
        packet.pts = self._count = self._count + 1
        if not only_parameters(self.codec, data):
            self._waiting[self._count] = stamp, token
        self._waiting.pop(self._count - MOST_DELAYED, None)
        return self._pictures(packet)

    def flush(self) -> list[tuple[Token, Frame]]:
        """The pictures that are still held back when the stream has ended."""
        return self._pictures(None)

    def _pictures(self, packet: Any) -> list[tuple[Token, Frame]]:
        try:
            pictures = self._context.decode(packet)
        except self._av.FFmpegError:
            self._waiting.pop(self._count, None)
            return []
        found = []
        for picture in pictures:
            if picture.key_frame or not self._context.has_b_frames:
                self._forget_before(picture.pts or 0)
            if self._waiting:
                earliest = min(self._waiting, key=lambda number: self._waiting[number][0])
                found.append((self._waiting.pop(earliest)[1], _frame(picture)))
        return found

    def _forget_before(self, number: int) -> None:
        """Earlier packets that are still waiting gave no picture, and never will."""
        self._waiting = {each: entry for each, entry in self._waiting.items() if each >= number}


def _frame(picture: Any) -> Frame:
    """In the decoder's own planes, so that only the crops are converted."""
    check_sides(picture.width, picture.height)
    if picture.format.name not in PLANAR_FORMATS:
        # All of its depth is kept, since a thermal picture may need it.
        pixels = picture.to_ndarray(format="rgb48le")
        return PackedFrame(pixels, cv2.COLOR_RGB2BGR)
    planes = [np.ndarray((each.height, each.width), np.uint8, each, 0, (each.line_size, 1)) for each in picture.planes]
    full_range = picture.format.name.startswith("yuvj") or getattr(picture, "color_range", 0) == FULL_RANGE
    return PlanarYuvFrame(planes, yuv_matrix(getattr(picture, "colorspace", 0) == BT709, full_range))
