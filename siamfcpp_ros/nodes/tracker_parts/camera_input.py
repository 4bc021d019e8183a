"""Subscribes to a camera in the way that suits it, and again when the camera changes."""

import functools
import time

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.live.history import Shot
from siamfcpp_ros.live.loop import LiveTracking
from siamfcpp_ros.nodes.common.messages import nanoseconds
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.tracking.encodings import claimed_size, decode_compressed, decode_raw

TYPE_NAMES = {Image: "sensor_msgs/msg/Image", CompressedImage: "sensor_msgs/msg/CompressedImage"}
SEARCH_PERIOD = 0.25

Route = tuple[type, str, ReliabilityPolicy]


def image_topic(node: Node) -> str:
    """The camera's topic, after remapping."""
    return node.resolve_topic_name("image").removesuffix("/compressed")


def compressed_topic(node: Node) -> str:
    """Follows a remapping of `image`, as image_transport does, unless it has one of its own."""
    own = node.resolve_topic_name("image/compressed")
    remapped = own != node.resolve_topic_name("image/compressed", only_expand=True)
    return own if remapped else f"{image_topic(node)}/compressed"


class CameraInput:
    """A best-effort subscriber loses most large frames on a stock DDS, and a reliable one hears nothing from a
    best-effort camera. So this takes the reliability that the camera offers.
    """

    def __init__(self, node: Node, live: LiveTracking) -> None:
        self._node, self._live = node, live
        transports = "auto", "raw", "compressed"
        transport = declare(node, "transport", "auto", "auto prefers raw images to compressed.", choices=transports)
        reliabilities = "auto", "reliable", "best_effort"
        self._reliability = declare(node, "reliability", "auto", "auto follows the camera.", choices=reliabilities)
        named = node.resolve_topic_name("image")
        raw = [(Image, image_topic(node))]
        compressed = [(CompressedImage, compressed_topic(node)), (CompressedImage, named)]
        if transport == "auto" and named.endswith("/compressed"):
            transport = "compressed"
        self._candidates = {"auto": raw + compressed, "raw": raw, "compressed": compressed}[transport]
        self._route: Route | None = None
        self._found: Route | None = None
        self._subscription = None
        self._timer = node.create_timer(SEARCH_PERIOD, self._search, clock=Clock(clock_type=ClockType.STEADY_TIME))
        self._timer.cancel()

    @property
    def description(self) -> str:
        if self._route is None:
            return f"{' or '.join(dict.fromkeys(topic for _, topic in self._candidates))} (no publisher)"
        _, topic, reliability = self._route
        return f"{topic} ({reliability.name.lower().replace('_', ' ')})"

    def start(self) -> None:
        self._timer.reset()
        self._search()

    def stop(self) -> None:
        self._timer.cancel()
        self._subscribe(None)

    def _search(self) -> None:
        route, before = self._offered(), self._found
        self._found = route
        # A camera's compressed topic may be discovered a moment before its raw one.
        if route is None or route == before or route[:2] == self._candidates[0]:
            self._subscribe(route)

    def _offered(self) -> Route | None:
        for kind, topic in self._candidates:
            publishers = self._node.get_publishers_info_by_topic(topic)
            offers = {each.qos_profile.reliability for each in publishers if each.topic_type == TYPE_NAMES[kind]}
            if offers:
                reliable = {"auto": offers == {ReliabilityPolicy.RELIABLE}, "reliable": True}.get(self._reliability)
                return kind, topic, ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        return None

    def _subscribe(self, route: Route | None) -> None:
        if route == self._route:
            return
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._route, self._subscription = route, None
        if route is not None:
            kind, topic, reliability = route
            qos = QoSProfile(depth=2, reliability=reliability)
            self._subscription = self._node.create_subscription(kind, topic, self._on_image, qos)
            self._node.get_logger().info(f"reading {self.description}")

    def _on_image(self, image: Image | CompressedImage) -> None:
        arrived, health = time.monotonic(), self._live.health
        health.received += 1
        try:
            if isinstance(image, Image):
                layout = image.encoding, image.width, image.height, image.step, image.is_bigendian
                decode, size = functools.partial(decode_raw, *layout, image.data), (image.width, image.height)
                decode()  # checks the layout, and converts nothing
            else:
                decode, size = functools.partial(decode_compressed, image.data, image.format), claimed_size(image.data)
        except UserError as error:
            health.frame_refused(error)
            return
        stamp_ns = nanoseconds(image.header.stamp)
        self._live.receive(Shot(health.received, stamp_ns, arrived, size, len(image.data), decode, image.header))
