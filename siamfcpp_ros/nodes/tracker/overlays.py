"""Publishes what operators watch: only while somebody subscribes, and on a thread of its own."""

import dataclasses
import math
import time
from typing import Any

from geometry_msgs.msg import Point
from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image, PointCloud2
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import ImageMarker

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Estimate
from siamfcpp_ros.imaging.drawing import STATE_COLOURS, annotated, scaled_size
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.live.jpeg import jpeg
from siamfcpp_ros.live.pacing import Pacer
from siamfcpp_ros.live.rtp import RtpSender
from siamfcpp_ros.live.worker import Worker
from siamfcpp_ros.msg import VideoStream
from siamfcpp_ros.nodes.common.frame_publisher import image_message, jpeg_message
from siamfcpp_ros.nodes.common.messages import LATCHED, nanoseconds
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.nodes.tracker.rviz_picture import cloud_message

OVERLAY, COMPRESSED_OVERLAY, RVIZ_PICTURE = "track/image", "track/image/compressed", "track/picture"


class Overlays:
    def __init__(self, node: Node) -> None:
        self._node = node
        declare(node, "overlay.width", 0, "Reduce the overlay to this width; 0 is the camera's.", 0, 8192, live=True)
        declare(node, "overlay.rate", 0.0, "Overlays a second at most; 0 is every frame.", 0, 1000, live=True)
        declare(node, "overlay.jpeg_quality", 75, "Of the compressed overlay.", 1, 100, live=True)
        declare(node, "rviz.size", 240, "Points along the RViz picture's longer side.", 32, 1280, live=True)
        declare(node, "rviz.rate", 3.0, "RViz pictures a second at most.", 0.1, 60, live=True)
        address = declare(node, "video.address", "", "udp://HOST:PORT to send the overlay to as H.264. Empty is off.")
        width = declare(node, "video.width", 1280, "A wider picture is reduced to this.", 64, 4096)
        rate = declare(node, "video.rate", 30.0, "Frames a second of the stream.", 1, 120)
        bit_rate = declare(node, "video.bit_rate", 2_000_000, "Bits a second of the stream.", 50_000, 10**8)
        self._video = RtpSender(address, width, rate, bit_rate, self._announce) if address else None
        if address:
            self._streams = node.create_publisher(VideoStream, "track/video", LATCHED)
        # A reliable publisher serves both kinds of subscriber, and with one message kept it waits for neither.
        self._raw = node.create_publisher(Image, OVERLAY, 1)
        self._compressed = node.create_publisher(CompressedImage, COMPRESSED_OVERLAY, 1)
        self._marker = node.create_publisher(ImageMarker, "track/marker", 1)
        self._cloud = node.create_publisher(PointCloud2, RVIZ_PICTURE, 1)
        self.overlay, self.rviz, self._worker = Pacer(), Pacer(), Worker("overlays")
        self._shown: tuple[Header, Frame] | None = None

    @property
    def newest(self) -> Frame:
        if self._shown is None:
            raise UserError("no frame has arrived yet")
        return self._shown[1]

    def offer(self, header: Header, frame: Frame | None, estimate: Estimate) -> None:
        """Returns at once. With no frame, the last is shown, with its own stamp, which a click on it must give."""
        shown = self._shown = self._shown if frame is None else (header, frame)
        overlay = self._raw.get_subscription_count() or self._compressed.get_subscription_count()
        rviz = self._cloud.get_subscription_count()
        for pacer, watched in (self.overlay, overlay), (self.rviz, rviz):
            if not watched:
                pacer.sent.clear()
        if shown and (overlay or rviz or self._marker.get_subscription_count()):
            self._worker.offer(lambda: self._publish(*shown, estimate))
        if shown and self._video:
            self._video.offer(shown[1], estimate)

    def close(self) -> None:
        self._worker.close()
        if self._video:
            self._video.close()

    def overlay_size(self, frame: Frame) -> tuple[int, int]:
        return scaled_size(frame, min(self.setting("overlay.width") / frame.width, 1) or 1)

    def rviz_size(self, frame: Frame) -> tuple[int, int]:
        # A small image is enlarged, so that RViz's view fits any camera.
        return scaled_size(frame, self.setting("rviz.size") / max(frame.width, frame.height))

    def setting(self, name: str) -> Any:
        return self._node.get_parameter(name).value

    def _announce(self, stream: dict) -> None:
        self._streams.publish(VideoStream(**stream))
        self._node.get_logger().info("sending {width}x{height} video to {host}:{port}".format(**stream))

    def _publish(self, header: Header, frame: Frame, estimate: Estimate) -> None:
        stamp_ns, now = nanoseconds(header.stamp), time.monotonic()
        if self._marker.get_subscription_count():
            self._marker.publish(_marker_message(header, estimate))
        raw, compressed = self._raw.get_subscription_count(), self._compressed.get_subscription_count()
        if (raw or compressed) and self.overlay.passes(stamp_ns, self.setting("overlay.rate"), now):
            picture = annotated(frame, estimate, self.overlay_size(frame))
            if raw:
                self._raw.publish(image_message(header, picture))
            if compressed:
                self._compressed.publish(jpeg_message(header, jpeg(picture, self.setting("overlay.jpeg_quality"))))
        if self._cloud.get_subscription_count() and self.rviz.passes(stamp_ns, self.setting("rviz.rate"), now):
            # With the figures, the caption would hide a sixth of so small a picture.
            brief = dataclasses.replace(estimate, confidence=math.nan, quality=math.nan)
            self._cloud.publish(cloud_message(header, annotated(frame, brief, self.rviz_size(frame))))


def _marker_message(header: Header, estimate: Estimate) -> ImageMarker:
    """The box in the camera's pixels and the state's colour. With no box, it takes the last one away."""
    marker = ImageMarker(header=header, ns="target", type=ImageMarker.POLYGON, action=ImageMarker.REMOVE, scale=2.0)
    x, y, width, height = map(float, estimate.box)
    if math.isfinite(x):
        blue, green, red = (level / 255 for level in STATE_COLOURS[estimate.state])
        marker.action, marker.outline_color = ImageMarker.ADD, ColorRGBA(r=red, g=green, b=blue, a=1.0)
        marker.points = [Point(x=x + i * width, y=y + j * height) for i, j in ((0, 0), (1, 0), (1, 1), (0, 1))]
    return marker
