"""Reads a device or a GStreamer pipeline with OpenCV, set up for the least delay."""

import logging
import re
from collections.abc import Callable, Generator

import cv2

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import BgrFrame, Frame
from siamfcpp_ros.sources.addresses import redacted

OPEN_SECONDS = 10  # a stream begins with a key frame
STALL_SECONDS = 2
SINK = "videoconvert ! video/x-raw,format=BGR ! appsink drop=true max-buffers=1 sync=false"
OPENCV = tuple(map(int, re.findall(r"\d+", cv2.__version__)[:2]))

# For each frame: its timestamp or 0, the rate that the camera states or 0, and what makes the frame if it is wanted.
Arrivals = Generator[tuple[float, float, Callable[[], Frame | None]], None, None]

log = logging.getLogger(__name__)


def read_pipeline(name: str) -> Arrivals:
    # The sink is always ours: another may queue frames, or hand over YUV planes as a tall grey picture.
    pipeline = re.sub(r"!\s*appsink\b[^!]*$", "", name)
    timeouts = []
    if OPENCV >= (4, 8):
        timeouts += [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, OPEN_SECONDS * 1000]
        timeouts += [cv2.CAP_PROP_READ_TIMEOUT_MSEC, STALL_SECONDS * 1000]
    if not (capture := _capture(f"{pipeline} ! {SINK}", cv2.CAP_GSTREAMER, timeouts)).isOpened():
        raise UserError(f"cannot open {redacted(name)}: does it run under gst-launch-1.0?")
    return _arrivals(capture, timed=False)  # OpenCV gives the pipeline's position, and not the frame's


def read_device(name: str, size: tuple[int, int] | None, fps: float | None) -> Arrivals:
    if not (capture := _capture(int(name) if name.isdecimal() else name, cv2.CAP_V4L2, [])).isOpened():
        raise UserError(f"cannot open camera {name}: is it connected, readable and not in use?")
    # Over USB, most cameras reach their larger sizes and rates only as Motion JPEG.
    for compressed in False, True:
        if compressed:
            capture.set(cv2.CAP_PROP_FOURCC, int.from_bytes(b"MJPG", "little"))
        if size:
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
        if fps:
            capture.set(cv2.CAP_PROP_FPS, fps)
        given = round(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), round(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        rate = capture.get(cv2.CAP_PROP_FPS)
        if size in (None, given) and abs(rate - (fps or rate)) < 0.5:
            return _arrivals(capture, timed=True)
    if size and size != given:
        capture.release()
        raise UserError(f"camera {name} has no size of {size[0]}x{size[1]}: its nearest is {given[0]}x{given[1]}")
    log.warning("camera %s runs at %g frames a second, as it has no rate of %g", name, rate, fps)
    return _arrivals(capture, timed=True)


def _capture(name: str | int, backend: int, options: list[int]) -> cv2.VideoCapture:
    # OpenCV's own warnings quote a pipeline whole, with its password.
    (cv2.utils.logging if hasattr(cv2.utils, "logging") else cv2).setLogLevel(0)
    return cv2.VideoCapture(name, backend, options)


def _arrivals(capture: cv2.VideoCapture, timed: bool) -> Arrivals:
    def frame() -> Frame | None:
        decoded, picture = capture.retrieve()
        return BgrFrame(picture) if decoded else None

    try:
        rate = capture.get(cv2.CAP_PROP_FPS)
        while capture.grab():
            yield capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 if timed else 0, rate, frame
    finally:
        capture.release()
