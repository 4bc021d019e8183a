"""Clicks in viewers, and a detector's choice, as requests for a target."""

import functools
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import Point, PointStamped
from rclpy.node import Node

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box
from siamfcpp_ros.live.pacing import Pacer
from siamfcpp_ros.live.targets import Action, Choice
from siamfcpp_ros.nodes.common.frame_publisher import camera_topics
from siamfcpp_ros.nodes.common.messages import nanoseconds
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.nodes.tracker.candidates import Detection2D, detection_box
from siamfcpp_ros.nodes.tracker.overlays import COMPRESSED_OVERLAY, OVERLAY, Overlays
from siamfcpp_ros.nodes.tracker.rviz_picture import clicked_pixel

FOXGLOVE_CLICK = "foxglove/cursor/click"
DELAY_HELP = "Seconds by which the operator's video is late. Clicks that carry no image's stamp start that far back."


class Viewers:
    def __init__(self, node: Node, overlays: Overlays, choose: Callable, had_stamp: Callable[[int], bool]) -> None:
        """`had_stamp` also knows the frames that the tracker passed over, which a viewer of the camera shows."""
        self._node, self._overlays, self._choose, self._had_stamp = node, overlays, choose, had_stamp
        declare(node, "viewing_delay", 0.0, DELAY_HELP, 0, 60, live=True)
        self._topics = camera_topics(node), tuple(map(node.resolve_topic_name, (OVERLAY, COMPRESSED_OVERLAY)))
        for on_overlay, topics in zip((False, True), self._topics, strict=True):
            for topic in topics:
                self._listen(Point, f"{topic}_mouse_left", functools.partial(self._click, on_overlay))
            self._listen(PointStamped, f"{topics[0]}/click", functools.partial(self._stamped, on_overlay))
        self._listen(PointStamped, FOXGLOVE_CLICK, lambda click: self._stamped(self._foxglove_shows_overlay(), click))
        self._listen(PointStamped, "clicked_point", self._rviz_click)
        if Detection2D:
            self._listen(Detection2D, "target_detection", self._detection)

    def _listen(self, kind: type, topic: str, handle: Callable[[Any], None]) -> None:
        def receive(message: Any) -> None:
            try:
                handle(message)
            except UserError as error:
                self._node.get_logger().warning(f"ignored a choice on {self._node.resolve_topic_name(topic)}: {error}")

        self._node.create_subscription(kind, topic, receive, 1)

    def _stamped(self, on_overlay: bool, click: PointStamped) -> None:
        # A stamp that no frame had is from the viewer's own clock, and says nothing of what was on its screen.
        stamp_ns = nanoseconds(click.header.stamp)
        self._click(on_overlay, click.point, stamp_ns if self._had_stamp(stamp_ns) else 0)

    def _click(self, on_overlay: bool, point: Point, stamp_ns: int = 0) -> None:
        if on_overlay:
            size = self._overlays.overlay_size(self._overlays.newest)
            return self._click_on_picture(point.x, point.y, size, self._overlays.overlay, stamp_ns)
        click = Choice(Action.START, Box(point.x, point.y, 0, 0))
        self._choose(click, stamp_ns, self._overlays.setting("viewing_delay"))

    def _rviz_click(self, click: PointStamped) -> None:
        size = self._overlays.rviz_size(self._overlays.newest)
        self._click_on_picture(*clicked_pixel(click, *size), size, self._overlays.rviz)

    def _click_on_picture(self, x: float, y: float, size: tuple[int, int], shown: Pacer, stamp_ns: int = 0) -> None:
        """A viewer may get few pictures, so that its own is older than the newest frame."""
        if not (0 <= x <= size[0] and 0 <= y <= size[1]):
            raise UserError(f"{x:g},{y:g} is off the {size[0]}x{size[1]} picture")
        frame, stamp_ns = self._overlays.newest, stamp_ns or shown.stamp_ns(self._overlays.setting("viewing_delay"))
        self._click(False, Point(x=x * frame.width / size[0], y=y * frame.height / size[1]), stamp_ns)

    def _detection(self, detection: Any) -> None:
        choice = Choice(Action.START, detection_box(detection))
        if choice.is_click:  # an empty message would be one in the corner
            raise UserError("the detection's box has no size")
        self._choose(choice, nanoseconds(detection.header.stamp))

    def _foxglove_shows_overlay(self) -> bool:
        """Its click does not name the picture, but the node that relays clicks also relays the pictures on show."""
        node, frame = self._node, self._overlays.newest
        if self._overlays.overlay_size(frame) == (frame.width, frame.height):
            return False
        relays = _node_names(node.get_publishers_info_by_topic(node.resolve_topic_name(FOXGLOVE_CLICK)))
        camera, overlay = (
            any(relays & _node_names(node.get_subscriptions_info_by_topic(topic)) for topic in topics)
            for topics in self._topics
        )
        if camera and overlay:
            own = " or ".join(f"{raw}/click" for raw, _ in self._topics)
            raise UserError(f"Foxglove shows the camera and a reduced overlay: set each panel's click topic to {own}")
        return overlay


def _node_names(endpoints: list[Any]) -> set[tuple[str, str]]:
    return {(each.node_namespace, each.node_name) for each in endpoints}
