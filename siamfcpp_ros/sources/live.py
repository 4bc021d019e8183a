"""A device, a network stream or a GStreamer pipeline: always the newest frame, and opened again when it stops."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

import cv2

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import BgrFrame, Frame
from siamfcpp_ros.sources.addresses import is_stream, is_url, redacted
from siamfcpp_ros.sources.base import DEFAULT_FPS, Source
from siamfcpp_ros.sources.capture import STALL_SECONDS, check, open_capture
from siamfcpp_ros.sources.stream_clock import StreamClock

RETRY_SECONDS = 0.5
HIGHEST_RATE = 240  # a stream that states no rate may be given that of its clock, 90,000

log = logging.getLogger(__name__)


class LiveSource(Source):
    live = True
    length = None

    def __init__(self, name: str, fps: float | None = None, size: tuple[int, int] | None = None) -> None:
        """Opens nothing yet. A device is asked for `fps` and `size`."""
        check(name, size)
        self._name, self._asked = name, (size, fps)
        self.fps = fps or DEFAULT_FPS
        self.problem = ""  # why no frames come just now
        self._capture: cv2.VideoCapture | None = None

    def __str__(self) -> str:
        return redacted(self._name)

    def connect(self) -> "LiveSource":
        """For callers that would rather fail than wait for a camera that is not there."""
        self._capture = open_capture(self._name, *self._asked)
        if 0 < (rate := self._capture.get(cv2.CAP_PROP_FPS)) <= HIGHEST_RATE:
            self.fps = rate
        return self

    def run(self, deliver: Callable[[float, Frame], None], stop: threading.Event) -> None:
        """Reads until `stop` is set. `deliver` gets each frame's moment on `time.monotonic()`, and must be quick."""
        while not stop.is_set():
            try:
                if self._capture is None:
                    self.connect()
                capture, self._capture = self._capture, None
                assert capture is not None
                try:
                    self._read(capture, deliver, stop)
                finally:
                    capture.release()
            except (UserError, cv2.error) as error:
                if (problem := redacted(str(error))) != self.problem:
                    log.warning("%s (trying again)", problem)
                self.problem = problem
                stop.wait(RETRY_SECONDS)

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        """Never ends. Frames that arrive while the caller is busy are passed over."""
        newest: deque[tuple[float, Frame]] = deque(maxlen=1)
        arrival, stop = threading.Condition(), threading.Event()

        def deliver(moment: float, frame: Frame) -> None:
            with arrival:
                newest.append((moment, frame))
                arrival.notify()

        reader = threading.Thread(target=self.run, args=(deliver, stop), name="source", daemon=True)
        reader.start()
        start = None
        try:
            while reader.is_alive():
                with arrival:
                    if not arrival.wait_for(lambda: newest, RETRY_SECONDS):
                        continue
                    moment, frame = newest.pop()
                start = moment if start is None else start
                yield moment - start, frame
            raise UserError(f"reading {self} failed")
        finally:
            stop.set()
            reader.join(STALL_SECONDS + 1)  # Python must not end while the thread is inside OpenCV

    def _read(self, capture: cv2.VideoCapture, deliver: Callable[[float, Frame], None], stop: threading.Event) -> None:
        clock, device = StreamClock(), not is_stream(self._name)
        timed = device or is_url(self._name)  # of a pipeline, OpenCV gives its position and not the frame's
        while not stop.is_set():
            if not capture.grab():
                raise UserError(f"{self} stopped sending frames")
            timestamp, arrived = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 if timed else 0, time.monotonic()
            if (moment := clock.place(timestamp, arrived)) is None:
                continue
            if clock.overloaded:
                raise UserError(f"{self} comes faster than it can be decoded: lower its size or its rate")
            decoded, picture = capture.retrieve()
            if not decoded:
                continue
            if self.problem:
                log.info("%s sends frames again", self)
                self.problem = ""
            # Video4Linux stamps the capture itself, on this very clock.
            deliver(timestamp if device and 0 <= arrived - timestamp < 1 else moment, BgrFrame(picture))
