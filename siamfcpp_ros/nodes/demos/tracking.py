"""Starts a camera and the tracker as processes of their own, chooses a target, and records what comes back."""

import collections
import signal
import statistics
import subprocess
import sys
import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from sensor_msgs.msg import Image

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.imaging.video import VideoWriter
from siamfcpp_ros.msg import Track
from siamfcpp_ros.nodes.common.messages import nanoseconds
from siamfcpp_ros.srv import InitTarget
from siamfcpp_ros.tracking.encodings import decode_raw

MOST_UNPAIRED = 60


class Demo(Node):
    def __init__(
        self, source: str, model: str, target: Box | None, video: VideoWriter | None, seconds: float, window: bool
    ) -> None:
        """`target` is on the first frame. With a window, the footage loops until that is closed."""
        super().__init__("demo")
        self._target, self._video, self._seconds = target, video, seconds
        self._camera = {"source": quoted(source), "loop": window, "subscribers": 2}
        self._processes = {"tracker": start_node("tracker", model=quoted(model), history_seconds=10)}
        if window:
            self._processes["window"] = start_node("window")
        self._images: dict[int, Image] = {}
        self._estimates: dict[int, Estimate] = {}
        self._first: Image | None = None
        self._ends = float("inf")
        self._states: collections.Counter[str] = collections.Counter()
        self._latencies: list[float] = []
        self._init_target = self.create_client(InitTarget, "init_target")
        self.create_subscription(Image, "image", self._on_image, MOST_UNPAIRED)
        self.create_subscription(Track, "track", self._on_track, MOST_UNPAIRED)
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 1)
        self.create_timer(0.1, self._watch)

    def destroy_node(self) -> None:
        for process in self._processes.values():
            process.send_signal(signal.SIGINT)
        for process in self._processes.values():
            process.wait()
        if self._latencies:
            states = ", ".join(f"{count} {state}" for state, count in self._states.most_common())
            print(f"Frames: {states}. Median latency: {statistics.median(self._latencies) * 1000:.1f} ms.")
        if self._video is not None and self._video.count:
            self._video.close()
            print(f"Annotated video: {self._video.path}")
        super().destroy_node()

    def _on_diagnostics(self, array: DiagnosticArray) -> None:
        ready = all(status.hardware_id != "none" for status in array.status) and self._init_target.service_is_ready()
        if ready and "camera" not in self._processes:
            self._processes["camera"] = start_node("camera", **self._camera)

    def _watch(self) -> None:
        for name, process in self._processes.items():
            if process.poll():
                raise UserError(f"the {name} node failed")
        if time.monotonic() > self._ends or any(each.returncode == 0 for each in self._processes.values()):
            raise SystemExit

    def _on_image(self, image: Image) -> None:
        if self._first is None:
            self._first, self._ends = image, time.monotonic() + self._seconds
        self._pair(self._images, nanoseconds(image.header.stamp), image)

    def _on_track(self, track: Track) -> None:
        if track.state == State.NO_CAMERA:
            return
        if self._target is not None and self._first is not None:
            request = InitTarget.Request(**self._target._asdict(), stamp=self._first.header.stamp)
            self._init_target.call_async(request).add_done_callback(check_answer)
            self._target = None
        self._states[State(track.state).name] += 1
        self._latencies.append(track.latency)
        box = Box(track.x, track.y, track.width, track.height)
        estimate = Estimate(State(track.state), box, track.confidence, track.quality)
        self._pair(self._estimates, nanoseconds(track.header.stamp), estimate)

    def _pair(self, waiting: dict[int, Any], stamp: int, item: Any) -> None:
        """An image and its track arrive in either order."""
        waiting[stamp] = item
        if self._video is not None and stamp in self._images and stamp in self._estimates:
            image = self._images.pop(stamp)
            frame = decode_raw(image.encoding, image.width, image.height, image.step, image.is_bigendian, image.data)
            self._video.write(frame, self._estimates.pop(stamp))
        if len(waiting) > MOST_UNPAIRED:
            del waiting[min(waiting)]


def check_answer(answer: Any) -> None:
    if not answer.result().success:
        raise UserError(f"the target was refused: {answer.result().message}")


def start_node(node: str, **parameters: Any) -> subprocess.Popen:
    arguments = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
    return subprocess.Popen([sys.executable, "-m", f"siamfcpp_ros.nodes.{node}", "--ros-args", *arguments])


def quoted(text: str) -> str:
    """A parameter on a command line is YAML."""
    return "'" + text.replace("'", "''") + "'"
