"""Opens a device, a network stream or a GStreamer pipeline with OpenCV, set up for the least delay."""

import contextlib
import logging
import re
import threading
from collections.abc import Iterator

import cv2

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.sources import udp
from siamfcpp_ros.sources.addresses import is_stream, is_url, redacted
from siamfcpp_ros.sources.ffmpeg_options import ffmpeg_options

OPEN_SECONDS = 10  # FFmpeg waits for a key frame
STALL_SECONDS = 2
SCHEMES = "rtsp", "rtsps", "udp", "rtp"
SINK = "videoconvert ! video/x-raw,format=BGR ! appsink drop=true max-buffers=1 sync=false"
OPENCV = tuple(map(int, re.findall(r"\d+", cv2.__version__)[:2]))

log = logging.getLogger(__name__)
_opening = threading.Lock()  # OpenCV takes its options and its log level from the whole process


def check(name: str, size: tuple[int, int] | None) -> None:
    """Raises for what no second attempt could mend."""
    if not is_stream(name):
        return
    if size is not None:
        raise UserError("only a device takes a width and a height: set a stream's size on its camera")
    if not is_url(name):
        if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
            raise UserError("a pipeline needs an OpenCV with GStreamer: use the system's, as pip's has none")
    elif (scheme := name.partition(":")[0].lower()) not in SCHEMES:
        raise UserError(f"{redacted(name)}: an address must begin with {', '.join(f'{each}://' for each in SCHEMES)}")
    elif not scheme.startswith("rtsp"):
        udp.host_and_port(name)
    if is_url(name) and not hasattr(cv2, "CAP_PROP_N_THREADS"):
        log.warning("OpenCV %s holds back a frame for each CPU core: a GStreamer pipeline does not", cv2.__version__)


def open_capture(name: str, size: tuple[int, int] | None, fps: float | None) -> cv2.VideoCapture:
    scheme, _, rest = name.partition("://")
    if not is_stream(name):
        return _device(name, size, fps)
    if not is_url(name):
        # The sink is always ours: another may queue frames, or hand over YUV planes as a tall grey picture.
        pipeline = re.sub(r"!\s*appsink\b[^!]*$", "", name)
        with _quietly():
            capture = cv2.VideoCapture(
                f"{pipeline} ! {SINK}", cv2.CAP_GSTREAMER, _timeouts() if OPENCV >= (4, 8) else []
            )
        advice = "does it run under gst-launch-1.0?"
    elif scheme.lower().startswith("rtsp"):
        capture = _ffmpeg(f"{scheme.lower()}://{rest}", "rtsp_flags;prefer_tcp")
        advice = "is the camera on, and are the address, the path and the password right?"
    else:
        with udp.ffmpeg_input(name) as (readable, options):
            capture = _ffmpeg(readable, options)
        advice = "what arrives there is not a video that can be read"
    if not capture.isOpened():
        raise UserError(f"cannot open {redacted(name)}: {advice}")
    return capture


def _timeouts() -> list[int]:
    if not hasattr(cv2, "CAP_PROP_READ_TIMEOUT_MSEC"):  # the first releases of 4.5 wait for 30 s
        return []
    return [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, OPEN_SECONDS * 1000, cv2.CAP_PROP_READ_TIMEOUT_MSEC, STALL_SECONDS * 1000]


def _ffmpeg(name: str, options: str) -> cv2.VideoCapture:
    # Each further decoding thread holds back one frame.
    one_thread = [cv2.CAP_PROP_N_THREADS, 1] if hasattr(cv2, "CAP_PROP_N_THREADS") else []
    with _quietly(), ffmpeg_options(options):
        return cv2.VideoCapture(name, cv2.CAP_FFMPEG, _timeouts() + one_thread)


def _device(name: str, size: tuple[int, int] | None, fps: float | None) -> cv2.VideoCapture:
    with _quietly():
        capture = cv2.VideoCapture(int(name) if name.isdecimal() else name, cv2.CAP_V4L2)
    if not capture.isOpened():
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
            return capture
    if size and size != given:
        capture.release()
        raise UserError(f"camera {name} has no size of {size[0]}x{size[1]}: its nearest is {given[0]}x{given[1]}")
    log.warning("camera %s runs at %g frames a second, as it has no rate of %g", name, rate, fps)
    return capture


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """OpenCV's own warnings quote an address whole, with its password."""
    settings = cv2.utils.logging if hasattr(cv2.utils, "logging") else cv2
    with _opening:
        level = settings.getLogLevel()
        settings.setLogLevel(0)
        try:
            yield
        finally:
            settings.setLogLevel(level)
