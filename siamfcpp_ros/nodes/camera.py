"""Publishes a video, a folder of images or a device as a camera."""

import itertools
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future

import cv2
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.live.loop import settle
from siamfcpp_ros.nodes.common.dds import use_shared_memory
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.nodes.tracker_parts.camera_input import compressed_topic, image_topic
from siamfcpp_ros.sources import open_source
from siamfcpp_ros.synthetic import Footage

SETTLING = 0.5  # seconds for subscribers to find us in turn, and for the last frame to reach them
SOURCE_HELP = "A video, a folder of images, a camera's number or device, or `generated`."


def generated_footage() -> Footage:
    return Footage(length=300, occluder=True)


class CameraNode(Node):
    def __init__(self) -> None:
        super().__init__("camera")
        if not (name := declare(self, "source", "", SOURCE_HELP)):
            raise UserError("give the camera a source: --ros-args -p source:=VIDEO")
        fps = declare(self, "fps", 0.0, "Frames a second. 0 is a video's own rate, and 30 for a folder.", 0, 1000)
        self._source = generated_footage() if name == "generated" else open_source(name, fps or None)
        self._fps = fps or self._source.fps
        self._loop = declare(self, "loop", True, "Begin again at the end, instead of exiting.")
        self._frame_id = declare(self, "frame_id", "camera_optical_frame", "For each image's header.")
        self._audience = declare(self, "subscribers", 1, "How many a recording waits for before it plays.", 0, 100)
        best_effort = declare(self, "best_effort", False, "Publish as best effort, not reliably.")
        qos = QoSProfile(depth=2, reliability=ReliabilityPolicy["BEST_EFFORT" if best_effort else "RELIABLE"])
        self._raw = self.create_publisher(Image, image_topic(self), qos)
        self._compressed = self.create_publisher(CompressedImage, compressed_topic(self), qos)
        self._closing = threading.Event()
        self._played: Future[None] = Future()
        ended = self.create_guard_condition(self._end)
        self._played.add_done_callback(lambda _: ended.trigger())
        self._thread = threading.Thread(target=settle, args=(self._played, self._play), daemon=True)
        self._thread.start()
        self.get_logger().info(f"publishing {name} on {image_topic(self)} at {self._fps:g} Hz")

    def destroy_node(self) -> None:
        self._closing.set()
        self._thread.join(1.0)
        super().destroy_node()

    def _end(self) -> None:
        self._played.result()
        raise SystemExit

    def _frames(self) -> Iterator[Frame]:
        for _ in itertools.count() if self._loop else range(1):
            yield from (frame for _, frame in self._source)

    def _play(self) -> None:
        while not (self._source.live or self._subscribers() >= self._audience or self._closing.wait(0.05)):
            pass
        due = time.monotonic() + SETTLING
        for frame in self._frames():
            if self._closing.wait(0 if self._source.live else due - time.monotonic()):
                return
            due = max(due + 1 / self._fps, time.monotonic())
            self._publish(frame)
        self._closing.wait(SETTLING)

    def _subscribers(self) -> int:
        return self._raw.get_subscription_count() + self._compressed.get_subscription_count()

    def _publish(self, frame: Frame) -> None:
        header = Header(stamp=self.get_clock().now().to_msg(), frame_id=self._frame_id)
        if self._raw.get_subscription_count():
            image = Image(header=header, width=frame.width, height=frame.height, step=3 * frame.width, encoding="bgr8")
            image.data.frombytes(frame.bgr().tobytes())  # assigning would check every byte
            self._raw.publish(image)
        if self._compressed.get_subscription_count():
            compressed = CompressedImage(header=header, format="bgr8; jpeg compressed bgr8")
            compressed.data.frombytes(cv2.imencode(".jpg", frame.bgr())[1].tobytes())
            self._compressed.publish(compressed)


def main() -> None:
    use_shared_memory()
    run(CameraNode)


if __name__ == "__main__":
    main()
