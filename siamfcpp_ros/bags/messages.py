"""Turns a bag's records into messages and frames, with no ROS."""

import functools
import struct
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from siamfcpp_ros.bags.storage import BagRecord
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.interfaces import SHARE
from siamfcpp_ros.tracking.encodings import decode_compressed, decode_raw

IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
FOXGLOVE_VIDEO, FFMPEG_PACKET = "foxglove_msgs/msg/CompressedVideo", "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
PICTURES = IMAGE, COMPRESSED_IMAGE, FOXGLOVE_VIDEO, FFMPEG_PACKET
TRACK, CHOICE, INPUT = "siamfcpp_ros/msg/Track", "siamfcpp_ros/msg/TargetChoice", "siamfcpp_ros/msg/TrackerInput"
CAMERA_ESTIMATE = "siamfcpp_ros/msg/CameraEstimate"

# As their packages define them, for bags that carry no definitions.
VIDEO_LAYOUTS = {
    FOXGLOVE_VIDEO: "builtin_interfaces/Time timestamp, string frame_id, uint8[] data, string format",
    FFMPEG_PACKET: """std_msgs/Header header, int32 width, int32 height, string encoding, uint64 pts, uint8 flags,
        bool is_bigendian, uint8[] data""",
}


def whole(record: BagRecord) -> Any:
    """The message, or None if it is damaged."""
    _, type_, definition = record.topic
    try:
        return _typestore(type_, definition).deserialize_cdr(memoryview(record.data), type_)  # bytes would be copied
    except (SerdeError, TypesysError, struct.error, AssertionError, ValueError, LookupError):
        return None


def frame_of(record: BagRecord) -> Frame:
    if (image := whole(record)) is None:
        raise UserError(f"a message on {record.topic.name} is not a whole {record.topic.type}")
    if record.topic.type in VIDEO_LAYOUTS:
        named = image.format if record.topic.type == FOXGLOVE_VIDEO else image.encoding
        raise UserError(f"video in {named[:40]!r} cannot be read, only H.264 and H.265")
    if record.topic.type == COMPRESSED_IMAGE:
        return decode_compressed(image.data, image.format)
    return decode_raw(image.encoding, image.width, image.height, image.step, image.is_bigendian, image.data)


def stamp_of(message: Any) -> int:
    return nanoseconds(message.header.stamp if hasattr(message, "header") else message.timestamp)


def nanoseconds(stamp: Any) -> int:
    return stamp.sec * 10**9 + stamp.nanosec


@functools.cache
def _typestore(type_: str, definition: str) -> Typestore:
    """Humble's bags have no definitions, and outlive releases. So the fields of a released message never change."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    if type_ in store.fielddefs:
        return store
    own = SHARE / f"msg/{type_.rpartition('/')[2]}.msg"
    known = get_types_from_msg(VIDEO_LAYOUTS.get(type_, "").replace(",", "\n") or own.read_text("utf-8"), type_)
    types = get_types_from_msg(definition, type_) if definition else known
    if not set(known[type_][1]) <= set(types[type_][1]):  # a later release may have more
        raise ValueError("the bag's definition lacks fields")
    store.register({name: fields for name, fields in types.items() if name not in store.fielddefs})
    return store
