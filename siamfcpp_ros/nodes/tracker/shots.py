"""Turns a camera's messages into shots for the tracker."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from sensor_msgs.msg import Image
from std_msgs.msg import Header

from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.imaging.packets import PacketDecoder, message_codec
from siamfcpp_ros.live.history import Shot
from siamfcpp_ros.nodes.common.messages import nanoseconds
from siamfcpp_ros.tracking.encodings import claimed_size, decode_compressed, decode_raw

_numbers = itertools.count(1)


def shot_of(header: Header, frame: Frame, arrived: float, bytes_a_pixel: float) -> Shot:
    """Of a frame that is decoded already."""
    size = frame.width, frame.height
    return _shot(header, arrived, size, round(size[0] * size[1] * bytes_a_pixel), lambda: frame)


class MessageReader:
    """For one subscription. A still image is decoded only if the tracker gets to it. Every packet of a video is
    decoded at once, since later frames are built on it.
    """

    def __init__(self) -> None:
        self._decoder: PacketDecoder[Header] | None = None

    @property
    def video(self) -> bool:
        return self._decoder is not None

    def shots(self, message: Any, arrived: float) -> Iterator[Shot]:
        """Raises UserError for a malformed message. A video gives nothing before its first key frame."""
        data = message.data
        # Foxglove's CompressedVideo has no header.
        header = getattr(message, "header", None) or Header(stamp=message.timestamp, frame_id=message.frame_id)
        if codec := message_codec(message):
            if self._decoder is None or self._decoder.codec != codec:
                self._decoder = PacketDecoder(codec)
            for own_header, frame in self._decoder.decode(data, lambda: (nanoseconds(header.stamp), header)):
                yield shot_of(own_header, frame, arrived, 1.5)
        elif isinstance(message, Image):
            layout = message.encoding, message.width, message.height, message.step, message.is_bigendian
            decode = functools.partial(decode_raw, *layout, data)
            decode()  # checks the layout, and converts nothing
            yield _shot(header, arrived, (message.width, message.height), len(data), decode)
        else:
            decode = functools.partial(decode_compressed, data, getattr(message, "format", ""))
            yield _shot(header, arrived, claimed_size(data), len(data), decode)


def _shot(header: Header, arrived: float, size: tuple[int, int], byte_count: int, decode: Callable[[], Frame]) -> Shot:
    return Shot(next(_numbers), nanoseconds(header.stamp), arrived, size, byte_count, decode, header)
