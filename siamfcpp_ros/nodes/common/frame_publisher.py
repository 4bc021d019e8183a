"""Publishes a camera's frames, raw and as JPEG, each only while somebody subscribes."""

import numpy as np
from rclpy.node import Node
from rclpy.qos import QoSProfile
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.live.history import Shot
from siamfcpp_ros.live.jpeg import CompactJpeg
from siamfcpp_ros.live.worker import Worker
from siamfcpp_ros.nodes.tracker.pictures import image_message, jpeg_message

MOST_WAITING = 8  # frames


class FramePublisher:
    def __init__(self, node: Node, raw: str | None, compressed: str, qos: QoSProfile) -> None:
        self._raw = node.create_publisher(Image, raw, qos) if raw else None
        self._compressed = node.create_publisher(CompressedImage, compressed, qos)
        self._jpeg = CompactJpeg()

    @property
    def subscribers(self) -> int:
        return sum(each.get_subscription_count() for each in (self._raw, self._compressed) if each)

    def publish(self, header: Header, frame: Frame) -> None:
        if self._raw and self._raw.get_subscription_count():
            self._raw.publish(image_message(header, np.ascontiguousarray(frame.bgr())))
        if self._compressed.get_subscription_count():
            self._compressed.publish(jpeg_message(header, self._jpeg.encode(frame)))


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
