"""A node's own camera: reads what its `source` parameter names, and gives each frame a header."""

import threading
import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from siamfcpp_ros.camera.calibration_file import read_calibration
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.live.history import Shot, shot_of
from siamfcpp_ros.live.pacing import in_real_time
from siamfcpp_ros.nodes.common.messages import nanoseconds, stamp_at
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.sources import Source, open_source
from siamfcpp_ros.sources.addresses import is_live, redacted
from siamfcpp_ros.sources.live import LiveSource
from siamfcpp_ros.synthetic import Footage

SOURCE_HELP = "A stream's address, a GStreamer pipeline, a camera's number or device, a video, a folder or `generated`."


def generated_footage() -> Footage:
    return Footage(length=300, occluder=True)


class CameraSource:
    """`source` is None if the parameter is empty."""

    def __init__(self, node: Node) -> None:
        self._node = node
        name = declare(node, "source", "", SOURCE_HELP)
        self._fps = declare(node, "fps", 0.0, "Frames a second of a device or a file. 0 is its own rate.", 0, 1000)
        width = declare(node, "width", 0, "Of a device's frames. 0 is its own.", 0, 16384)
        height = declare(node, "height", 0, "Of a device's frames. 0 is its own.", 0, 16384)
        calibration = declare(node, "calibration", "", "A camera_calibration YAML file, to publish as camera_info.")
        self._loop = declare(node, "loop", True, "Begin a file again at its end.")
        self._frame_id = declare(node, "frame_id", "camera_optical_frame", "For each frame's header.")
        if bool(width) != bool(height):
            raise UserError("give both a width and a height, or neither")
        if width and not is_live(name):
            raise UserError("width and height are for a device that is given as source")
        if calibration and not name:
            raise UserError("calibration is for a source: a camera on a topic publishes its own camera_info")
        self.name = redacted(name)
        self.source: Source | None = None
        if is_live(name):
            self.source = LiveSource(name, self._fps or None, (width, height) if width else None)
        elif name:
            self.source = generated_footage() if name == "generated" else open_source(name, self._fps or None)
        self._info = read_calibration(calibration) if calibration else None
        self._infos: Any = calibration and node.create_publisher(CameraInfo, "camera_info", 2)

    def play(self, deliver: Callable[[Shot], None], stopped: threading.Event) -> None:
        """Returns when `stopped` is set, or a file that does not loop has ended."""

        def stamped(moment: float, frame: Frame) -> None:
            if stopped.is_set():
                return
            header = Header(stamp=stamp_at(self._node, moment), frame_id=self._frame_id)
            deliver(shot_of(header, nanoseconds(header.stamp), frame, time.monotonic(), 3))
            if self._info is not None:
                self._info.header = header
                self._infos.publish(self._info)

        if isinstance(self.source, LiveSource):
            return self.source.run(stamped, stopped)
        while self.source is not None and not stopped.is_set():
            for moment, frame in in_real_time(self.source, self._fps or self.source.fps, stopped):
                stamped(moment, frame)
            if not self._loop:
                return
