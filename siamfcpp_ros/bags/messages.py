"""Turns a bag's records into messages and frames, with no ROS."""

import functools
import struct
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from siamfcpp_ros.bags.salvage import BagRecord
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.imaging.packets import message_codec
from siamfcpp_ros.tracking.encodings import decode_compressed, decode_raw

IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
FOXGLOVE_VIDEO, FFMPEG_PACKET = "foxglove_msgs/msg/CompressedVideo", "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
PICTURES = IMAGE, COMPRESSED_IMAGE, FOXGLOVE_VIDEO, FFMPEG_PACKET
TRACK, CHOICE, INPUT = "siamfcpp_ros/msg/Track", "siamfcpp_ros/msg/TargetChoice", "siamfcpp_ros/msg/TrackerInput"
PREDICTION, CAMERA_ESTIMATE = "siamfcpp_ros/msg/Prediction", "siamfcpp_ros/msg/CameraEstimate"
NESTED = ("builtin_interfaces/msg/Time", "std_msgs/msg/Header")

# For bags that carry no definitions, as Humble's SQLite ones do. Such bags outlive releases, so these are copies: if
# a message in msg/ ever changes, its old layout must stay here, to be tried as well.
LAYOUTS = {
    TRACK: """std_msgs/Header header, uint8 state, uint32 target_id, float32 x, float32 y, float32 width,
        float32 height, uint32 image_width, uint32 image_height, float32 confidence, float32 quality, float32 offset_x,
        float32 offset_y, float32 velocity_x, float32 velocity_y, float32 azimuth, float32 elevation,
        float32 azimuth_rate, float32 elevation_rate, float32 latency, uint64 dropped_frames, uint64 sequence,
        bool updated""",
    CHOICE: """std_msgs/Header header, uint8 action, uint32 target_id, uint64 sequence, float64 x, float64 y,
        float64 width, float64 height, builtin_interfaces/Time[] catch_up, string[] setting_names,
        float64[] setting_values, bool plain, string model, string engine""",
    INPUT: """std_msgs/Header header, uint32 target_id, uint64 sequence, bool catch_up, bool after_gap, float64 zoom,
        float64[] candidates""",
    PREDICTION: """std_msgs/Header header, uint8 state, uint32 target_id, float32 azimuth, float32 elevation,
        float32 azimuth_rate, float32 elevation_rate, float32 age, float32 uncertainty, bool attitude_measured""",
    CAMERA_ESTIMATE: """std_msgs/Header header, float32 delay, float32 focal_length, float32 zoom, uint8 lens_source,
        bool frozen""",
}
VIDEO_LAYOUTS = {
    FOXGLOVE_VIDEO: "builtin_interfaces/Time timestamp, string frame_id, uint8[] data, string format",
    FFMPEG_PACKET: """std_msgs/Header header, int32 width, int32 height, string encoding, uint64 pts, uint8 flags,
        bool is_bigendian, uint8[] data""",
}


def deserialise(record: BagRecord) -> Any:
    name, type_, definition = record.topic
    try:
        store = _typestore(type_, definition) if type_ in LAYOUTS or type_ in VIDEO_LAYOUTS else _standard_types()
        return store.deserialize_cdr(memoryview(record.data), type_)  # as bytes, an image would be copied
    except (SerdeError, TypesysError, struct.error, AssertionError, ValueError, LookupError) as error:
        raise UserError(f"a message on {name} is not a whole {type_}") from error


def frame_of(record: BagRecord) -> Frame:
    image = deserialise(record)
    if record.topic.type in VIDEO_LAYOUTS:
        named = image.format if record.topic.type == FOXGLOVE_VIDEO else image.encoding
        raise UserError(f"video in {named[:40]!r} cannot be read, only H.264 and H.265")
    if record.topic.type == COMPRESSED_IMAGE:
        return decode_compressed(image.data, image.format)
    return decode_raw(image.encoding, image.width, image.height, image.step, image.is_bigendian, image.data)


def codec_of(image: Any) -> str | None:
    """Of a message that is a packet of video."""
    return None if image is None else message_codec(image)


def stamp_of(message: Any) -> int:
    return nanoseconds(message.header.stamp if hasattr(message, "header") else message.timestamp)


def nanoseconds(stamp: Any) -> int:
    return stamp.sec * 10**9 + stamp.nanosec


def seconds(stamp: int) -> float:
    """By the node's arithmetic, to the last bit."""
    sec, nanosec = divmod(int(stamp), 10**9)
    return sec + nanosec * 1e-9


@functools.cache
def _standard_types() -> Typestore:
    return get_typestore(Stores.ROS2_HUMBLE)


@functools.cache
def _typestore(type_: str, definition: str) -> Typestore:
    store = get_typestore(Stores.EMPTY)
    store.register({name: _standard_types().fielddefs[name] for name in NESTED})
    known = get_types_from_msg({**LAYOUTS, **VIDEO_LAYOUTS}[type_].replace(",", "\n"), type_)
    types = get_types_from_msg(definition, type_) if definition else known
    if not set(known[type_][1]) <= set(types[type_][1]):  # a later release may have more
        raise ValueError("the bag's definition lacks fields")
    store.register({name: fields for name, fields in types.items() if name not in NESTED})
    return store
