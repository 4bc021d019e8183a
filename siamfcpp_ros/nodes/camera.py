"""Publishes a stream, a device, a video or a folder of images as a camera."""

import threading
import time

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.live.worker import Worker
from siamfcpp_ros.nodes.common.camera_source import CameraSource
from siamfcpp_ros.nodes.common.dds import use_shared_memory
from siamfcpp_ros.nodes.common.frame_publisher import FramePublisher
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.nodes.common.topics import compressed_topic, image_topic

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
        self._frames = FramePublisher(self, image_topic(self), compressed_topic(self), qos)
        # A slow subscriber may hold up a file, but a live source must be read on.
        self._newest: Worker[tuple] = Worker("camera", lambda item: self._frames.publish(*item))
        if self._camera.source.live:
            self._played = self._camera.start(lambda *item: self._newest.offer(item))
        else:
            self._played = self._camera.start(self._frames.publish, self._wait_for_audience)
        ended = self.create_guard_condition(self._end)
        self._played.add_done_callback(lambda _: ended.trigger())
        self.get_logger().info(f"publishing {self._camera.name} on {image_topic(self)}")

    def destroy_node(self) -> None:
        self._camera.stop()
        self._newest.close()
        super().destroy_node()

    def _wait_for_audience(self, stopped: threading.Event) -> None:
        while not (self._frames.subscribers >= self._audience or stopped.wait(0.05)):
            pass
        stopped.wait(SETTLING)

    def _end(self) -> None:
        self._played.result()
        time.sleep(SETTLING)
        raise SystemExit


def main() -> None:
    use_shared_memory()
    run(CameraNode)


if __name__ == "__main__":
    main()
