"""A source that the tracker node reads itself, so that no frame need cross DDS."""

import time
from concurrent.futures import Future

from rclpy.node import Node
from std_msgs.msg import Header

from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.live.loop import LiveTracking
from siamfcpp_ros.nodes.common.camera_source import CameraSource
from siamfcpp_ros.nodes.common.frame_publisher import ShotPublisher
from siamfcpp_ros.nodes.common.topics import compressed_topic, image_topic
from siamfcpp_ros.nodes.tracker.shots import shot_of


class OwnCamera:
    """It offers the frames on the camera's topics too, for a recorder, a detector or a viewer."""

    def __init__(self, node: Node, live: LiveTracking, source: CameraSource, transport: str) -> None:
        self._live, self._source = live, source
        self._recorded = image_topic(node) if transport == "raw" else compressed_topic(node)
        self._compressed = compressed_topic(node)
        self._copies = ShotPublisher(node, image_topic(node), self._compressed)
        self._played: Future[None] = Future()
        self._ended = node.create_guard_condition(self._raise_failure)

    @property
    def description(self) -> str:
        return self._source.name

    def recorded_topic(self, compact: bool) -> str:
        return self._compressed if compact else self._recorded

    def start(self) -> None:
        self._played = self._source.start(self._receive)
        self._played.add_done_callback(lambda played: played.exception() and self._ended.trigger())

    def stop(self) -> None:
        self._source.stop()

    def close(self) -> None:
        self._copies.close()

    def _raise_failure(self) -> None:
        if self._played.done():
            self._played.result()

    def _receive(self, header: Header, frame: Frame) -> None:
        shot = shot_of(header, frame, time.monotonic(), 3)
        self._live.receive(shot, wait=False)
        self._copies.offer(shot)
