"""Publishes what operators watch: only while somebody subscribes, and on a thread of its own."""

import dataclasses
import math
import time
from collections import deque
from typing import Any, NamedTuple

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image, PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import ImageMarker

from siamfcpp_ros.estimate import Estimate
from siamfcpp_ros.imaging.drawing import annotate
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.live.jpeg import jpeg
from siamfcpp_ros.live.worker import Worker
from siamfcpp_ros.nodes.common.messages import nanoseconds
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.nodes.tracker.pictures import image_message, jpeg_message, marker_message, resized, scaled_size
from siamfcpp_ros.nodes.tracker.rviz_picture import cloud_message

OVERLAY = "track/image"
COMPRESSED_OVERLAY = "track/image/compressed"
MARKER = "track/marker"
RVIZ_PICTURE = "track/picture"


class TrackedFrame(NamedTuple):
    header: Header
    frame: Frame
    estimate: Estimate

    def drawn(self, size: tuple[int, int]) -> np.ndarray:
        picture = resized(self.frame, size)
        annotate(picture, self.estimate, size[0] / self.frame.width)
        return picture


class ShownFrames:
    """Which frame a viewer had when. It may get few pictures, so that its own is older than the newest frame."""

    def __init__(self) -> None:
        self._sent: deque[tuple[float, Header]] = deque(maxlen=4096)

    def add(self, moment: float, header: Header) -> None:
        self._sent.append((moment, header))

    def clear(self) -> None:
        self._sent.clear()

    def stamp_ns(self, delay: float) -> int:
        """Of the last picture that had been sent `delay` seconds ago, or 0 if none had."""
        moment = time.monotonic() - delay
        return next((nanoseconds(header.stamp) for sent, header in reversed(self._sent.copy()) if sent <= moment), 0)


class Pacer:
    """Lets frames through at a mean rate, whatever the camera's is."""

    def __init__(self) -> None:
        self._last = -math.inf

    def due(self, rate: float, now: float) -> bool:
        """A rate of 0 lets every frame through."""
        period = 1 / rate if rate else 0
        if now < self._last + period:
            return False
        # Keeping to the schedule makes up for frames that come just too early; a pause earns no burst.
        self._last = self._last + period if now < self._last + 2 * period else now
        return True


class Overlays:
    def __init__(self, node: Node) -> None:
        self._node = node
        declare(node, "overlay.width", 0, "Reduce the overlay to this width; 0 is the camera's.", 0, 8192, live=True)
        declare(node, "overlay.rate", 0.0, "Overlays a second at most; 0 is every frame.", 0, 1000, live=True)
        declare(node, "overlay.jpeg_quality", 75, "Of the compressed overlay.", 1, 100, live=True)
        declare(node, "rviz.size", 240, "Points along the RViz picture's longer side.", 32, 1280, live=True)
        declare(node, "rviz.rate", 3.0, "RViz pictures a second at most.", 0.1, 60, live=True)
        # A reliable publisher serves both kinds of subscriber, and with one message kept it waits for neither.
        self._raw = node.create_publisher(Image, OVERLAY, 1)
        self._compressed = node.create_publisher(CompressedImage, COMPRESSED_OVERLAY, 1)
        self._marker = node.create_publisher(ImageMarker, MARKER, 1)
        self._cloud = node.create_publisher(PointCloud2, RVIZ_PICTURE, 1)
        self.shown_in_overlay, self.shown_in_rviz = ShownFrames(), ShownFrames()
        self._overlay_pacer, self._rviz_pacer = Pacer(), Pacer()
        self._worker = Worker("overlays", self._publish)

    def offer(self, tracked: TrackedFrame) -> None:
        """Replaces a frame that is still waiting."""
        if any(each.get_subscription_count() for each in (self._raw, self._compressed, self._marker, self._cloud)):
            self._worker.offer(tracked)
        else:
            self.shown_in_overlay.clear()
            self.shown_in_rviz.clear()

    def close(self) -> None:
        self._worker.close()

    def overlay_size(self, frame: Frame) -> tuple[int, int]:
        return scaled_size(frame, min(self._setting("overlay.width") / frame.width, 1) or 1)

    def rviz_size(self, frame: Frame) -> tuple[int, int]:
        # A small image is enlarged, so that RViz's view fits any camera.
        return scaled_size(frame, self._setting("rviz.size") / max(frame.width, frame.height))

    def _setting(self, name: str) -> Any:
        return self._node.get_parameter(name).value

    def _publish(self, tracked: TrackedFrame) -> None:
        header, frame, estimate = tracked
        now = time.monotonic()
        if self._marker.get_subscription_count():
            self._marker.publish(marker_message(header, estimate))
        raw, compressed = self._raw.get_subscription_count(), self._compressed.get_subscription_count()
        if not (raw or compressed):
            self.shown_in_overlay.clear()
        elif self._overlay_pacer.due(self._setting("overlay.rate"), now):
            picture = tracked.drawn(self.overlay_size(frame))
            self.shown_in_overlay.add(now, header)
            if raw:
                self._raw.publish(image_message(header, picture))
            if compressed:
                self._compressed.publish(jpeg_message(header, jpeg(picture, self._setting("overlay.jpeg_quality"))))
        if not self._cloud.get_subscription_count():
            self.shown_in_rviz.clear()
        elif self._rviz_pacer.due(self._setting("rviz.rate"), now):
            # With the figures, the caption would hide a sixth of so small a picture.
            brief = TrackedFrame(header, frame, dataclasses.replace(estimate, confidence=math.nan, quality=math.nan))
            cloud = cloud_message(header, brief.drawn(self.rviz_size(frame)))
            self.shown_in_rviz.add(now, header)
            self._cloud.publish(cloud)
