"""Publishes a stream, a device, a video or a folder of images as a camera."""

import threading

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.live.worker import Background
from siamfcpp_ros.nodes.common.camera_source import CameraSource
from siamfcpp_ros.nodes.common.frame_publisher import FramePublisher, camera_topics
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.sources.live import LiveSource

SETTLING = 0.5  # seconds for subscribers to find us in turn, and for the last frame to reach them


class CameraNode(Node):
    def __init__(self) -> None:
        super().__init__("camera")
        self._camera = CameraSource(self)
        if self._camera.source is None:
            raise UserError("give the camera a source: --ros-args -p source:=VIDEO")
        self._audience = declare(self, "subscribers", 1, "How many a file waits for before it plays.", 0, 100)
        best_effort = declare(self, "best_effort", False, "Publish as best effort, not reliably.")
        qos = QoSProfile(depth=2, reliability=ReliabilityPolicy["BEST_EFFORT" if best_effort else "RELIABLE"])
        self._frames = FramePublisher(self, *camera_topics(self), qos, 1)
        self._playing = Background("source", self._play)
        self._playing.start()
        self.get_logger().info(f"publishing {self._camera.name} on {camera_topics(self)[0]}")

    def destroy_node(self) -> None:
        self._playing.stop()
        self._frames.worker.close()
        super().destroy_node()

    def _play(self, stopped: threading.Event) -> None:
        if isinstance(self._camera.source, LiveSource):  # a slow subscriber may hold up a file, but not this
            return self._camera.play(self._frames.offer, stopped)
        while not (self._frames.subscribers >= self._audience or stopped.wait(0.05)):
            pass
        stopped.wait(SETTLING)
        self._camera.play(self._frames.publish, stopped)
        stopped.wait(SETTLING)
        raise SystemExit


if __name__ == "__main__":
    run(CameraNode, publishes_images=True)
