"""The tracker node's side of every viewer: pictures go out, and clicks and detections come in as choices."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import Point, PointStamped
from rclpy.node import Node
from std_msgs.msg import Header

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box, Estimate
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.live.requests import TargetRequest
from siamfcpp_ros.live.targets import Action, Choice
from siamfcpp_ros.nodes.common.messages import nanoseconds
from siamfcpp_ros.nodes.common.topics import compressed_topic, image_topic
from siamfcpp_ros.nodes.tracker.candidates import detection_box
from siamfcpp_ros.nodes.tracker.overlays import COMPRESSED_OVERLAY, OVERLAY, Overlays, TrackedFrame
from siamfcpp_ros.nodes.tracker.rviz_picture import clicked_pixel
from siamfcpp_ros.nodes.tracker.video_out import VideoOut

FOXGLOVE_CLICK = "foxglove/cursor/click"


class Viewers:
    def __init__(self, node: Node, choose: Callable[[TargetRequest], object], had_stamp: Callable[[int], bool]) -> None:
        """`had_stamp` also knows the frames that the tracker passed over, which a viewer of the camera shows."""
        self._node, self._choose, self._had_stamp = node, choose, had_stamp
        self._overlays = Overlays(node)
        self._video = VideoOut(node)
        self._shown: TrackedFrame | None = None
        self._camera_topics = [image_topic(node), compressed_topic(node)]
        self._overlay_topics = [node.resolve_topic_name(name) for name in (OVERLAY, COMPRESSED_OVERLAY)]
        for on_overlay, topics in (False, self._camera_topics), (True, self._overlay_topics):
            for topic in topics:
                self._listen(Point, f"{topic}_mouse_left", functools.partial(self._click, on_overlay=on_overlay))
            self._listen(PointStamped, f"{topics[0]}/click", functools.partial(self._stamped, on_overlay=on_overlay))
        self._listen(PointStamped, FOXGLOVE_CLICK, lambda click: self._stamped(click, self._foxglove_shows_overlay()))
        self._listen(PointStamped, "clicked_point", self._rviz_click)
        with contextlib.suppress(ImportError):  # the tracker node warns of it
            from vision_msgs.msg import Detection2D

            self._listen(Detection2D, "target_detection", self._detection)

    def offer(self, header: Header, frame: Frame | None, estimate: Estimate) -> None:
        """Returns at once. With no frame, the last one is shown under the new state."""
        if frame is not None:
            self._shown = TrackedFrame(header, frame, estimate)
        elif self._shown is not None:  # with its own stamp, which a click on it must give
            self._shown = self._shown._replace(estimate=estimate)
        if self._shown is not None:
            self._overlays.offer(self._shown)
            self._video.offer(self._shown)

    def close(self) -> None:
        self._overlays.close()
        self._video.close()

    @property
    def _delay(self) -> float:
        return self._node.get_parameter("viewing_delay").value

    def _listen(self, kind: type, topic: str, handle: Callable[[Any], None]) -> None:
        def receive(message: Any) -> None:
            try:
                handle(message)
            except UserError as error:
                self._node.get_logger().warning(f"ignored a choice on {self._node.resolve_topic_name(topic)}: {error}")

        self._node.create_subscription(kind, topic, receive, 1)

    def _newest(self) -> Frame:
        if self._shown is None:
            raise UserError("no frame has arrived yet")
        return self._shown.frame

    def _click(self, point: Point, on_overlay: bool, stamp_ns: int = 0) -> None:
        x, y = point.x, point.y
        if on_overlay:
            x, y = self._in_camera_pixels(x, y, self._overlays.overlay_size(self._newest()))
            stamp_ns = stamp_ns or self._overlays.shown_in_overlay.stamp_ns(self._delay)
        self._choose(TargetRequest(Choice(Action.START, Box(x, y, 0, 0)), stamp_ns, self._delay))

    def _stamped(self, click: PointStamped, on_overlay: bool) -> None:
        # A stamp that no frame had is from the viewer's own clock, and says nothing of what was on its screen.
        stamp_ns = nanoseconds(click.header.stamp)
        self._click(click.point, on_overlay, stamp_ns if self._had_stamp(stamp_ns) else 0)

    def _rviz_click(self, click: PointStamped) -> None:
        size = self._overlays.rviz_size(self._newest())
        x, y = self._in_camera_pixels(*clicked_pixel(click, *size), size)
        self._click(Point(x=x, y=y), False, self._overlays.shown_in_rviz.stamp_ns(self._delay))

    def _detection(self, detection: Any) -> None:
        box = detection_box(detection)
        if box.width == box.height == 0:  # an empty message would be a click in the corner
            raise UserError("the detection's box has no size")
        self._choose(TargetRequest(Choice(Action.START, box), nanoseconds(detection.header.stamp)))

    def _in_camera_pixels(self, x: float, y: float, size: tuple[int, int]) -> tuple[float, float]:
        frame = self._newest()
        if not (0 <= x <= size[0] and 0 <= y <= size[1]):
            raise UserError(f"{x:g},{y:g} is off the {size[0]}x{size[1]} picture")
        return x * frame.width / size[0], y * frame.height / size[1]

    def _foxglove_shows_overlay(self) -> bool:
        """Its click does not name the picture, but the node that relays clicks also relays the pictures on show."""
        frame = self._newest()
        if self._overlays.overlay_size(frame) == (frame.width, frame.height):
            return False
        node = self._node
        relays = _node_names(node.get_publishers_info_by_topic(node.resolve_topic_name(FOXGLOVE_CLICK)))
        camera, overlay = (
            any(relays & _node_names(node.get_subscriptions_info_by_topic(topic)) for topic in topics)
            for topics in (self._camera_topics, self._overlay_topics)
        )
        if camera and overlay:
            raise UserError(
                "Foxglove shows both the camera and a reduced overlay: set each panel's click topic to "
                f"{self._camera_topics[0]}/click or {self._overlay_topics[0]}/click"
            )
        return overlay


def _node_names(endpoints: list[Any]) -> set[tuple[str, str]]:
    return {(each.node_namespace, each.node_name) for each in endpoints}
