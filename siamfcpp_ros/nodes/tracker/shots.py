"""Turns a camera's messages into shots for the tracker."""

import functools
from collections.abc import Iterator
from typing import Any

from sensor_msgs.msg import Image
from std_msgs.msg import Header

from siamfcpp_ros.imaging.packets import PacketDecoder, message_codec
from siamfcpp_ros.live.history import Shot, shot_numbers, shot_of
from siamfcpp_ros.nodes.common.messages import nanoseconds
from siamfcpp_ros.tracking.encodings import claimed_size, decode_compressed, decode_raw


class MessageReader:
    """For one subscription. A still image is decoded only if the tracker gets to it. Every packet of a video is
    decoded at once, since later frames are built on it.
    """

    def __init__(self) -> None:
        self.decoder: PacketDecoder[Header] | None = None

    def shots(self, message: Any, arrived: float) -> Iterator[Shot]:
        """Raises UserError for a malformed message. A video gives nothing before its first key frame."""
        data = message.data
        # Foxglove's CompressedVideo has no header.
        header = getattr(message, "header", None) or Header(stamp=message.timestamp, frame_id=message.frame_id)
        if codec := message_codec(message):
            if self.decoder is None or self.decoder.codec != codec:
                self.decoder = PacketDecoder(codec)
            for own_header, frame in self.decoder.decode(data, lambda: (nanoseconds(header.stamp), header)):
                yield shot_of(own_header, nanoseconds(own_header.stamp), frame, arrived, 1.5)
            return
        if isinstance(message, Image):
            size = message.width, message.height
            decode = functools.partial(decode_raw, message.encoding, *size, message.step, message.is_bigendian, data)
            decode()  # checks the layout, and converts nothing
        else:
            size = claimed_size(data)
            decode = functools.partial(decode_compressed, data, getattr(message, "format", ""))
        yield Shot(next(shot_numbers), nanoseconds(header.stamp), arrived, size, len(data), decode, header)
