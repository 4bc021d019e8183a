"""A device, a network stream or a GStreamer pipeline: always the newest frame, and opened again when it stops."""

import contextlib
import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator

import cv2

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.sources.addresses import is_stream, is_url, redacted
from siamfcpp_ros.sources.base import DEFAULT_FPS, Source
from siamfcpp_ros.sources.capture import STALL_SECONDS, Arrivals, read_device, read_pipeline
from siamfcpp_ros.sources.network import check_address, read_stream
from siamfcpp_ros.sources.stream_clock import StreamClock

RETRY_SECONDS = 0.5
HIGHEST_RATE = 240  # a stream that states no rate may be given that of its clock, 90,000

log = logging.getLogger(__name__)


class LiveSource(Source):
    live = True
    length = None

    def __init__(self, name: str, fps: float | None = None, size: tuple[int, int] | None = None) -> None:
        """Opens nothing yet. A device is asked for `fps` and `size`."""
        if size and is_stream(name):
            raise UserError("only a device takes a width and a height: set a stream's size on its camera")
        if is_url(name):
            check_address(name)
        elif is_stream(name) and not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
            raise UserError("a pipeline needs an OpenCV with GStreamer: use the system's, as pip's has none")
        self._name, self._asked = name, (size, fps)
        self.fps = fps or DEFAULT_FPS  # the camera's own, once a frame has come
        self.problem = ""  # why no frames come just now
        self._opened: Arrivals | None = None

    def __str__(self) -> str:
        return redacted(self._name)

    def connect(self) -> "LiveSource":
        """For callers that would rather fail than wait for a camera that is not there."""
        self._opened = self._open()
        return self

    def run(self, deliver: Callable[[float, Frame], None], stop: threading.Event) -> None:
        """Reads until `stop` is set. `deliver` gets each frame's moment on `time.monotonic()`, and must be quick."""
        while not stop.is_set():
            try:
                opened, self._opened = self._opened, None
                with contextlib.closing(opened or self._open()) as arrivals:
                    self._read(arrivals, deliver, stop)
            except (UserError, cv2.error) as error:
                if (problem := redacted(str(error))) != self.problem:
                    log.warning("%s (trying again)", problem)
                self.problem = problem
                stop.wait(RETRY_SECONDS)

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        """Never ends. Frames that arrive while the caller is busy are passed over."""
        newest: queue.Queue[tuple[float, Frame]] = queue.Queue()
        stop, start = threading.Event(), None

        def deliver(moment: float, frame: Frame) -> None:
            with contextlib.suppress(queue.Empty):
                newest.get_nowait()
            newest.put((moment, frame))

        reader = threading.Thread(target=self.run, args=(deliver, stop), name="source", daemon=True)
        reader.start()
        try:
            while reader.is_alive():
                with contextlib.suppress(queue.Empty):
                    moment, frame = newest.get(timeout=RETRY_SECONDS)
                    start = moment if start is None else start
                    yield moment - start, frame
            raise UserError(f"reading {self} failed")
        finally:
            stop.set()
            reader.join(STALL_SECONDS + 1)  # Python must not end while the thread is inside a decoder

    def _open(self) -> Arrivals:
        if not is_stream(self._name):
            return read_device(self._name, *self._asked)
        return read_stream(self._name) if is_url(self._name) else read_pipeline(self._name)

    def _read(self, arrivals: Arrivals, deliver: Callable[[float, Frame], None], stop: threading.Event) -> None:
        clock, device = StreamClock(), not is_stream(self._name)
        for timestamp, rate, make in arrivals:
            moment = clock.place(timestamp, arrived := time.monotonic())
            if clock.overloaded:
                raise UserError(f"{self} comes faster than it can be decoded: lower its size or its rate")
            if moment is not None and (frame := make()):
                if self.problem:
                    log.info("%s sends frames again", self)
                self.problem, self.fps = "", rate if 0 < rate <= HIGHEST_RATE else self.fps
                # Video4Linux stamps the capture itself, on this very clock.
                deliver(timestamp if device and 0 <= arrived - timestamp < 1 else moment, frame)
            if stop.is_set():
                return
        raise UserError(f"{self} stopped sending frames")
