"""The tracker's camera: a source that it reads itself, so that no frame need cross DDS, or else a topic."""

import functools
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.packets import PacketDecoder, message_codec
from siamfcpp_ros.live.health import warn
from siamfcpp_ros.live.history import Shot, shot_numbers, shot_of
from siamfcpp_ros.live.loop import LiveTracking
from siamfcpp_ros.live.worker import Background
from siamfcpp_ros.nodes.common.camera_source import CameraSource
from siamfcpp_ros.nodes.common.frame_publisher import FramePublisher, camera_topics
from siamfcpp_ros.nodes.common.messages import message_class, nanoseconds
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.nodes.common.running import steady_timer
from siamfcpp_ros.tracking.encodings import claimed_size, decode_compressed, decode_raw

TRANSPORTS, RELIABILITIES = ("auto", "raw", "compressed"), ("auto", "reliable", "best_effort")
RAW = ("sensor_msgs/msg/Image",)
COMPRESSED = (
    "sensor_msgs/msg/CompressedImage",
    "foxglove_msgs/msg/CompressedVideo",
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket",
)
COMPACT_COPIES = "track/frames/compressed"
SEARCH_PERIOD = 0.25
RAW_DEPTH, COMPRESSED_DEPTH = 2, 60  # a compressed message may be a video's packet, and none of those may be lost
BACK_TO_BACK = 0.003  # seconds; a message that follows the last so soon was queued
MOST_WAITING = 8  # copies of frames


class CameraRoute(NamedTuple):
    type_name: str
    topic: str
    reliability: ReliabilityPolicy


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


class Camera:
    """A best-effort subscriber loses most large frames on a stock DDS, and a reliable one hears nothing from a
    best-effort camera. So this takes the reliability that the camera offers, and follows the camera when it changes.

    Every frame is offered again, even one that the tracker passes over, as a recorded catch-up may use it.
    """

    def __init__(self, node: Node, live: LiveTracking) -> None:
        transport = declare(node, "transport", "auto", "auto prefers raw images to compressed.", choices=TRANSPORTS)
        self._reliability = declare(node, "reliability", "auto", "auto follows the camera.", choices=RELIABILITIES)
        self._node, self._live, self._own = node, live, CameraSource(node)
        named, (camera, compressed) = node.resolve_topic_name("image"), camera_topics(node)
        topics = [compressed, named, f"{camera}/ffmpeg", f"{camera}/foxglove"]
        if named != camera and not named.endswith("/compressed"):
            topics = [named]
        # Each topic to look on, after the types that are read on it.
        self._places: list[tuple[tuple[str, ...], str]] = [(COMPRESSED, each) for each in topics if transport != "raw"]
        if transport == "raw" or (transport == "auto" and named == camera):
            self._places.insert(0, (RAW, camera))
        self._last_read = (COMPRESSED, compressed) if self._own.source and transport != "raw" else self._places[0]
        self._compact = compressed if self._own.source else node.resolve_topic_name(COMPACT_COPIES)
        raw = camera if self._own.source else None
        self.copies = FramePublisher(node, raw, self._compact, QoSProfile(depth=MOST_WAITING), MOST_WAITING)
        self._playing = Background("source", functools.partial(self._own.play, self._hand_on))
        self._route: CameraRoute | None = None
        self._found: CameraRoute | None = None
        self._subscription, self._done_at = None, 0.0
        self._timer = steady_timer(node, SEARCH_PERIOD, self._search)
        self._timer.cancel()

    @property
    def description(self) -> str:
        if route := self._route:
            return f"{route.topic} ({route.reliability.name.lower().replace('_', ' ')})"
        return self._own.name or f"{' or '.join(dict.fromkeys(topic for _, topic in self._places[:2]))} (no publisher)"

    def recorded_topic(self, compact: bool) -> str:
        types, topic = self._last_read
        return self._compact if compact and types == RAW else topic

    def start(self) -> None:
        if self._own.source:
            return self._playing.start()
        self._timer.reset()
        self._search()

    def stop(self) -> None:
        self._playing.stop()
        self._timer.cancel()
        self._listen(None)

    def _search(self) -> None:
        route, before = self._offered(), self._found
        self._found = route
        # A camera's compressed topic may be discovered a moment before its raw one.
        types, topic = self._places[0]
        settled = route is None or route == before or (route.type_name in types and route.topic == topic)
        if settled and route != self._route:
            try:
                self._listen(route)
            except UserError as error:
                warn(f"cannot read the camera: {error}", "type")
            if self._route:
                self._node.get_logger().info(f"reading {self.description}")

    def _offered(self) -> CameraRoute | None:
        for types, topic in self._places:
            publishers = [each for each in self._node.get_publishers_info_by_topic(topic) if each.topic_type in types]
            if offers := {each.qos_profile.reliability for each in publishers}:
                reliable = {"auto": offers == {ReliabilityPolicy.RELIABLE}, "reliable": True}.get(self._reliability)
                reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
                return CameraRoute(publishers[0].topic_type, topic, reliability)
        return None

    def _listen(self, route: CameraRoute | None, reader: MessageReader | None = None) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._route, self._subscription, reader = None, None, reader or MessageReader()
        if route is not None:
            raw = route.type_name in RAW and not reader.decoder
            qos = QoSProfile(depth=RAW_DEPTH if raw else COMPRESSED_DEPTH, reliability=route.reliability)
            kind, receive = message_class(route.type_name), functools.partial(self._receive, reader)
            self._subscription = self._node.create_subscription(kind, route.topic, receive, qos)
            self._route, self._last_read = route, (RAW if raw else COMPRESSED, route.topic)

    def _receive(self, reader: MessageReader, message: Any) -> None:
        arrived = time.monotonic()
        try:
            for shot in reader.shots(message, arrived):
                # A queue is emptied without waiting for the tracker, which then gets to its newest frame sooner.
                self._hand_on(shot, wait=arrived - self._done_at > BACK_TO_BACK)
        except UserError as error:
            self._live.health.received += 1
            self._live.health.frame_refused(error)
        if reader.decoder and self._last_read[0] == RAW:  # some drivers send a video's packets as raw images
            self._listen(self._route, reader)
        self._done_at = time.monotonic()

    def _hand_on(self, shot: Shot, wait: bool = False) -> None:
        self._live.receive(shot, wait)
        self.copies.offer(shot)
