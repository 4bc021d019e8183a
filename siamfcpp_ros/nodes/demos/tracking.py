"""Starts a camera and the tracker as processes of their own, chooses a target, and records the tracker's overlay."""

import collections
import math
import signal
import statistics
import subprocess
import sys
import time
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from sensor_msgs.msg import Image

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box, State
from siamfcpp_ros.imaging.video import VideoWriter
from siamfcpp_ros.msg import Track
from siamfcpp_ros.nodes.tracker.overlays import OVERLAY
from siamfcpp_ros.srv import InitTarget

MOST_WAITING = 60  # messages


class Processes(dict[str, subprocess.Popen]):
    """A demo's nodes, by name."""

    def start(self, node: str, **parameters: object) -> None:
        command = [sys.executable, "-m", f"siamfcpp_ros.nodes.{node}", "--ros-args"]
        for name, value in parameters.items():  # a parameter on a command line is YAML
            text = "'" + value.replace("'", "''") + "'" if isinstance(value, str) else value
            command += "-p", f"{name}:={text}"
        self[node] = subprocess.Popen(command)

    def check(self) -> None:
        """Ends the demo if one of them has ended."""
        for name, process in self.items():
            if process.poll() is not None:
                raise UserError(f"the {name} node failed") if process.returncode else SystemExit

    def stop(self) -> None:
        for process in self.values():
            process.send_signal(signal.SIGINT)
        for process in self.values():
            process.wait()


class Demo(Node):
    def __init__(
        self, source: str, model: str, target: Box | None, video: VideoWriter | None, seconds: float, window: bool
    ) -> None:
        """`target` is on the first frame. With a window, the footage loops until that is closed."""
        super().__init__("demo")
        self._source, self._target, self._video, self._seconds = source, target, video, seconds
        self._nodes, self._ends = Processes(), math.inf
        self._nodes.start("tracker", model=model, history_seconds=10)
        if window:
            self._nodes.start("window")
        self._states: collections.Counter[str] = collections.Counter()
        self._latencies: list[float] = []
        self._init_target = self.create_client(InitTarget, "init_target")
        if video is not None:
            self.create_subscription(Image, OVERLAY, lambda image: video.write(_pixels(image)), MOST_WAITING)
        self.create_subscription(Track, "track", self._on_track, MOST_WAITING)
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 1)
        self.create_timer(0.1, self._nodes.check)

    def destroy_node(self) -> None:
        self._nodes.stop()
        if self._latencies:
            states = ", ".join(f"{count} {state}" for state, count in self._states.most_common())
            print(f"Frames: {states}. Median latency: {statistics.median(self._latencies) * 1000:.1f} ms.")
        if self._video is not None and self._video.count:
            self._video.close()
            print(f"Annotated video: {self._video.path}")
        super().destroy_node()

    def _on_diagnostics(self, array: DiagnosticArray) -> None:
        ready = all(status.hardware_id != "none" for status in array.status) and self._init_target.service_is_ready()
        if ready and "camera" not in self._nodes:
            self._nodes.start("camera", source=self._source, loop="window" in self._nodes)

    def _on_track(self, track: Track) -> None:
        if time.monotonic() > self._ends:
            raise SystemExit
        if track.state == State.NO_CAMERA:
            return
        if not self._latencies:
            self._ends = time.monotonic() + self._seconds
            if self._target is not None:
                choose_target(self._init_target, self._target, track)
        self._states[State(track.state).name] += 1
        self._latencies.append(track.latency)


def choose_target(init_target: Any, box: Box, track: Track) -> None:
    """On the frame that `track` is about. A refusal ends the demo."""

    def check(answer: Any) -> None:
        if not answer.result().success:
            raise UserError(f"the target was refused: {answer.result().message}")

    init_target.call_async(InitTarget.Request(**box._asdict(), stamp=track.header.stamp)).add_done_callback(check)


def _pixels(overlay: Image) -> np.ndarray:
    return np.frombuffer(overlay.data, np.uint8).reshape(overlay.height, overlay.width, 3)
