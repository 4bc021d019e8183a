"""Subscribes to a camera in the way that suits it, and again when the camera changes."""

import functools
import time
from typing import Any, NamedTuple

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.live.loop import LiveTracking
from siamfcpp_ros.nodes.common.frame_publisher import ShotPublisher
from siamfcpp_ros.nodes.common.messages import message_class
from siamfcpp_ros.nodes.common.topics import compressed_topic, image_topic
from siamfcpp_ros.nodes.tracker.shots import MessageReader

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

Place = tuple[tuple[str, ...], str]  # a topic, after the types that are read on it


class CameraRoute(NamedTuple):
    type_name: str
    topic: str
    reliability: ReliabilityPolicy


class TopicCamera:
    """A best-effort subscriber loses most large frames on a stock DDS, and a reliable one hears nothing from a
    best-effort camera. So this takes the reliability that the camera offers.
    """

    def __init__(self, node: Node, live: LiveTracking, transport: str, reliability: str) -> None:
        self._node, self._live, self._reliability = node, live, reliability
        named, camera = node.resolve_topic_name("image"), image_topic(node)
        raw: list[Place] = [(RAW, camera)]
        topics = [compressed_topic(node), named, f"{camera}/ffmpeg", f"{camera}/foxglove"]
        if named != camera and not named.endswith("/compressed"):
            topics = [named]
        compressed: list[Place] = [(COMPRESSED, topic) for topic in topics]
        if transport == "auto" and named != camera:
            transport = "compressed"
        self._places = {"auto": raw + compressed, "raw": raw, "compressed": compressed}[transport]
        self._route: CameraRoute | None = None
        self._found: CameraRoute | None = None
        self._last_read = self._places[0]
        self._subscription = None
        self._shallow = False
        self._done_at = 0.0
        self._copies = ShotPublisher(node, None, COMPACT_COPIES)
        self._timer = node.create_timer(SEARCH_PERIOD, self._search, clock=Clock(clock_type=ClockType.STEADY_TIME))
        self._timer.cancel()

    @property
    def description(self) -> str:
        if self._route is None:
            return f"{' or '.join(dict.fromkeys(topic for _, topic in self._places[:2]))} (no publisher)"
        return f"{self._route.topic} ({self._route.reliability.name.lower().replace('_', ' ')})"

    def recorded_topic(self, compact: bool) -> str:
        types, topic = self._last_read
        return self._node.resolve_topic_name(COMPACT_COPIES) if compact and types == RAW else topic

    def start(self) -> None:
        self._timer.reset()
        self._search()

    def stop(self) -> None:
        self._timer.cancel()
        self._subscribe(None)

    def close(self) -> None:
        self._copies.close()

    def _search(self) -> None:
        route, before = self._offered(), self._found
        self._found = route
        # A camera's compressed topic may be discovered a moment before its raw one.
        types, topic = self._places[0]
        if route is None or route == before or (route.type_name in types and route.topic == topic):
            try:
                self._subscribe(route)
            except UserError as error:
                self._live.health.warn("type", f"cannot read the camera: {error}")

    def _offered(self) -> CameraRoute | None:
        for types, topic in self._places:
            publishers = [each for each in self._node.get_publishers_info_by_topic(topic) if each.topic_type in types]
            if offers := {each.qos_profile.reliability for each in publishers}:
                reliable = {"auto": offers == {ReliabilityPolicy.RELIABLE}, "reliable": True}.get(self._reliability)
                reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
                return CameraRoute(publishers[0].topic_type, topic, reliability)
        return None

    def _subscribe(self, route: CameraRoute | None) -> None:
        if route == self._route:
            return
        self._listen(route, MessageReader())
        if route is not None:
            self._node.get_logger().info(f"reading {self.description}")

    def _listen(self, route: CameraRoute | None, reader: MessageReader) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._route = self._subscription = None
        if route is not None:
            self._shallow = route.type_name in RAW and not reader.video
            qos = QoSProfile(depth=RAW_DEPTH if self._shallow else COMPRESSED_DEPTH, reliability=route.reliability)
            self._subscription = self._node.create_subscription(
                message_class(route.type_name), route.topic, functools.partial(self._receive, reader), qos
            )
            self._route, self._last_read = route, (RAW if self._shallow else COMPRESSED, route.topic)

    def _receive(self, reader: MessageReader, message: Any) -> None:
        arrived = time.monotonic()
        try:
            for shot in reader.shots(message, arrived):
                # A queue is emptied without waiting for the tracker, which then gets to its newest frame sooner.
                self._live.receive(shot, wait=arrived - self._done_at > BACK_TO_BACK)
                self._copies.offer(shot)
        except UserError as error:
            self._live.health.received += 1
            self._live.health.frame_refused(error)
        if self._shallow and reader.video:  # some drivers send a video's packets as raw images
            self._listen(self._route, reader)
        self._done_at = time.monotonic()
