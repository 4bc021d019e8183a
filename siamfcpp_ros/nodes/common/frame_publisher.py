"""Publishes a camera's frames, raw and as JPEG, each only while somebody subscribes."""

import numpy as np
from rclpy.node import Node
from rclpy.qos import QoSProfile
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.live.history import Shot
from siamfcpp_ros.live.worker import Worker
from siamfcpp_ros.nodes.tracker_parts.pictures import image_message, jpeg_message

LARGEST_SHARE = 1 / 11  # of the frame's bytes as bgr8, so that a bag with its other topics is under a tenth
BEST_QUALITY, WORST_QUALITY, QUALITY_STEP = 95, 20, 5
MOST_WAITING = 8  # frames


class FramePublisher:
    def __init__(self, node: Node, raw: str | None, compressed: str, qos: QoSProfile) -> None:
        self._raw = node.create_publisher(Image, raw, qos) if raw else None
        self._compressed = node.create_publisher(CompressedImage, compressed, qos)
        self._quality = BEST_QUALITY

    @property
    def subscribers(self) -> int:
        return sum(each.get_subscription_count() for each in (self._raw, self._compressed) if each)

    def publish(self, header: Header, frame: Frame) -> None:
        if self._raw and self._raw.get_subscription_count():
            self._raw.publish(image_message(header, np.ascontiguousarray(frame.bgr())))
        if self._compressed.get_subscription_count():
            self._compressed.publish(self._compact(header, frame.bgr()))

    def _compact(self, header: Header, picture: np.ndarray) -> CompressedImage:
        """At the best quality that fits. It is kept from frame to frame, so that nearly all are encoded once."""
        room = picture.size * LARGEST_SHARE
        while len((jpeg := jpeg_message(header, picture, self._quality)).data) > room and self._quality > WORST_QUALITY:
            self._quality = max(self._quality - QUALITY_STEP, WORST_QUALITY)
        if len(jpeg.data) < 0.85 * room:
            self._quality = min(self._quality + 1, BEST_QUALITY)
        return jpeg


class ShotPublisher:
    """Publishes every frame that reaches the tracker, even one that it passes over, as a catch-up may use it."""

    def __init__(self, node: Node, raw: str | None, compressed: str) -> None:
        frames = self._frames = FramePublisher(node, raw, compressed, QoSProfile(depth=MOST_WAITING))
        self._worker = Worker[Shot]("frames", lambda shot: frames.publish(shot.header, shot.decode()), MOST_WAITING)

    def offer(self, shot: Shot) -> None:
        if self._frames.subscribers:
            self._worker.offer(shot)

    def close(self) -> None:
        self._worker.close()
