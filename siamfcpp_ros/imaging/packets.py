"""H.264 and H.265 as they come in messages: Annex B bytes, with a picture in each message or spread over several."""

import re
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import av
import numpy as np

from siamfcpp_ros.imaging.frame import BgrFrame, Frame
from siamfcpp_ros.imaging.limits import MOST_PIXELS, check_sides
from siamfcpp_ros.imaging.raw_frames import PlanarYuvFrame, yuv_matrix

Token = TypeVar("Token")

CODEC_NAMES = {"h264": r"[hx]\.?264|\bavc1?\b", "hevc": r"[hx]\.?265|hevc"}
MOST_DELAYED = 32  # packets; both codecs reorder at most 16 pictures
MOST_BYTES = 1 << 25  # of one picture
UNIT = re.compile(rb"\x00\x00\x01(?=(...))", re.DOTALL)
BT709, FULL_RANGE = 1, 2  # FFmpeg's AVCOL_SPC_BT709 and AVCOL_RANGE_JPEG
PLANAR_FORMATS = {f"yuv{full}{cells}p" for full in ("", "j") for cells in (420, 422, 444)}


def message_codec(message: Any) -> str | None:
    """FFmpeg's name for the codec that any kind of image message names, or None if it is not video."""
    named = (message.format if hasattr(message, "format") else message.encoding).lower()
    return next((codec for codec, pattern in CODEC_NAMES.items() if re.search(pattern, named)), None)


class PictureJoiner(Generic[Token]):
    """Gathers the bytes of each picture. One is whole when the next begins, or at once if the stream is `prompt`."""

    def __init__(self, codec: str) -> None:
        self.codec, self.prompt = codec, False
        self._split = False  # a message has gone on with the picture of an earlier one
        self._held = bytearray()
        self._tokens: list[Token] = []  # that of the held picture, once its first slice has come

    def add(self, data: Any, token: Callable[[], Token]) -> list[tuple[Token, bytes]]:
        """The pictures that are now whole. `token` is called for each one that begins in this message."""
        if len(self._held) > MOST_BYTES:
            self.flush()
        data, whole, cut, seen = bytes(data), [], 0, len(self._held)
        opening = UNIT.match(data, data.startswith(b"\0\0\0"))
        self._split |= bool(data) and not (opening and any(self._roles(opening[1])))
        self._held += data
        begun = False
        for start, head in [(unit.start(), unit[1]) for unit in UNIT.finditer(self._held, max(seen - 5, 0))]:
            leads, first_slice = self._roles(head)
            if begun and not self._split:  # a second field
                break
            if (leads or first_slice) and self._tokens:
                whole.append((self._tokens.pop(), bytes(self._held[cut:start])))
                cut = start
            if first_slice:
                self._tokens, begun = [token()], True
        del self._held[:cut]
        return whole + (self.flush() if self.prompt and self._tokens and not self._split else [])

    def flush(self) -> list[tuple[Token, bytes]]:
        whole = [(token, bytes(self._held)) for token in self._tokens]
        self._held, self._tokens = bytearray(), []
        return whole

    def _roles(self, head: bytes) -> tuple[bool, bool]:
        """Whether a unit leads up to a picture, as parameter sets do, and whether it is a picture's first slice."""
        if self.codec == "h264":
            return 6 <= head[0] & 0x1F <= 9, head[0] & 0x1F in (1, 2, 5) and head[1] >= 0x80
        return head[0] >> 1 in (32, 33, 34, 35, 39), head[0] >> 1 < 32 and head[2] >= 0x80


class PacketDecoder(Generic[Token]):
    """Decodes one stream. It must be given every message in order, from one thread, and may join at any of them."""

    def __init__(self, codec: str) -> None:
        self.codec, self._joiner = codec, PictureJoiner[tuple[int, Token]](codec)
        self._context: Any = av.CodecContext.create(codec, "r")
        self._context.thread_type = "SLICE"  # a thread for each frame would hold frames back
        self._context.options = {"max_pixels": str(MOST_PIXELS)}
        self._waiting: dict[int, tuple[int, Token]] = {}  # by the packet's number
        self._count = 0

    def decode(self, data: Any, label: Callable[[], tuple[int, Token]]) -> list[tuple[Token, Frame]]:
        """The frames that are now complete. `label` gives a stamp and a token for each picture that begins here.

        There are none before the first key frame, or from a damaged packet. They come in the order of display, and
        take the tokens in the order of their stamps.
        """
        found = [each for whole in self._joiner.add(data, label) for each in self._decode(*whole)]
        if found and not self._joiner.prompt:  # a key frame has shown whether this stream's pictures come whole
            self._joiner.prompt = True
            found += self.decode(b"", label)
        return found

    def flush(self) -> list[tuple[Token, Frame]]:
        """The frames that are still held back when the stream has ended."""
        return [each for whole in self._joiner.flush() for each in self._decode(*whole)] + self._pictures(None)

    def _decode(self, label: tuple[int, Token], data: bytes) -> list[tuple[Token, Frame]]:
        packet = av.Packet(data)
        packet.pts = self._count = self._count + 1
        self._waiting[self._count] = label
        self._waiting.pop(self._count - MOST_DELAYED, None)
        return self._pictures(packet)

    def _pictures(self, packet: Any) -> list[tuple[Token, Frame]]:
        try:
            pictures = self._context.decode(packet)
        except av.FFmpegError:
            self._waiting.pop(self._count, None)
            return []
        found = []
        for picture in pictures:
            if picture.key_frame or not self._context.has_b_frames:
                # Earlier packets that are still waiting gave no picture, and never will.
                self._waiting = {each: entry for each, entry in self._waiting.items() if each >= (picture.pts or 0)}
            if self._waiting:
                frame = _frame(picture)
                frame.pixel_aspect = float(self._context.sample_aspect_ratio or 1)
                earliest = min(self._waiting, key=lambda number: self._waiting[number][0])
                found.append((self._waiting.pop(earliest)[1], frame))
        return found


def _frame(picture: Any) -> Frame:
    """In the decoder's own planes, so that only the crops are converted."""
    check_sides(picture.width, picture.height)
    if picture.format.name not in PLANAR_FORMATS:  # all of its depth is kept, since a thermal picture may need it
        return BgrFrame(picture.to_ndarray(format="bgr48le"))
    planes = [np.ndarray((each.height, each.width), np.uint8, each, 0, (each.line_size, 1)) for each in picture.planes]
    full_range = picture.format.name.startswith("yuvj") or picture.color_range == FULL_RANGE
    return PlanarYuvFrame(planes, yuv_matrix(picture.colorspace == BT709, full_range))
