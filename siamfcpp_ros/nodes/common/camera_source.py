"""A node's own camera: reads what its `source` parameter names, and gives each frame a header."""

import itertools
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from siamfcpp_ros.camera.calibration_file import read_calibration
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.live.loop import settle
from siamfcpp_ros.nodes.common.messages import time_message
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.sources import Source, open_source
from siamfcpp_ros.sources.addresses import is_live, redacted
from siamfcpp_ros.sources.live import LiveSource
from siamfcpp_ros.synthetic import Footage

SOURCE_HELP = "A stream's address, a GStreamer pipeline, a camera's number or device, a video, a folder or `generated`."

Deliver = Callable[[Header, Frame], None]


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
        self._infos = node.create_publisher(CameraInfo, "camera_info", 2) if calibration else None
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, deliver: Deliver, wait: Callable[[threading.Event], None] = lambda _: None) -> "Future[None]":
        """Plays on a thread of its own, after `wait` has returned there. The future is done when that ends."""
        stopped = self._stopped = threading.Event()
        previous, played = self._thread, Future[None]()

        def play() -> None:
            if previous is not None:
                previous.join()  # it may still hold the device or the port
            wait(stopped)
            self._play(deliver, stopped)

        self._thread = threading.Thread(target=settle, args=(played, play), name="source", daemon=True)
        self._thread.start()
        return played

    def stop(self) -> None:
        self._stopped.set()
        if self._thread is not None:
            self._thread.join(0.2)  # enough for a frame under way, but a stream that is being opened is not waited for

    def _play(self, deliver: Deliver, stopped: threading.Event) -> None:
        def stamped(moment: float, frame: Frame) -> None:
            if stopped.is_set():
                return
            stamp_ns = self._node.get_clock().now().nanoseconds - round((time.monotonic() - moment) * 1e9)
            header = Header(stamp=time_message(max(stamp_ns, 0)), frame_id=self._frame_id)
            deliver(header, frame)
            if self._info is not None and self._infos is not None:
                self._info.header = header
                self._infos.publish(self._info)

        source = self.source
        if isinstance(source, LiveSource):
            return source.run(stamped, stopped)
        assert source is not None
        stretch, due = source.fps / (self._fps or source.fps), time.monotonic()
        for _ in itertools.count() if self._loop else range(1):
            last = None
            for stamp, frame in source:
                due = max(due + stretch * (1 / source.fps if last is None else stamp - last), time.monotonic())
                last = stamp
                if stopped.wait(due - time.monotonic()):
                    return
                stamped(due, frame)
