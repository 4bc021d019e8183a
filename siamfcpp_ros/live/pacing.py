"""When frames are handed on: a file's in real time, and a viewer's at a rate of its own."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterator

from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.sources import Source


def in_real_time(source: Source, fps: float, stopped: threading.Event) -> Iterator[tuple[float, Frame]]:
    """Each frame when it is due at this rate, with that moment on `time.monotonic()`."""
    due, last = time.monotonic(), None
    for stamp, frame in source:
        due = max(due + (1 if last is None else (stamp - last) * source.fps) / fps, time.monotonic())
        last = stamp
        if stopped.wait(due - time.monotonic()):
            return
        yield due, frame


class Pacer:
    """Lets frames through to a viewer at a mean rate, whatever the camera's is, and remembers which it had when."""

    def __init__(self) -> None:
        self._last = -math.inf
        self.sent: deque[tuple[float, int]] = deque(maxlen=4096)  # the moment, and the frame's stamp

    def passes(self, stamp_ns: int, rate: float, now: float) -> bool:
        """A rate of 0 lets every frame through."""
        period = 1 / rate if rate else 0
        if now < self._last + period:
            return False
        # Keeping to the schedule makes up for frames that come just too early; a pause earns no burst.
        self._last = self._last + period if now < self._last + 2 * period else now
        self.sent.append((now, stamp_ns))
        return True

    def stamp_ns(self, delay: float) -> int:
        """Of the last picture that had been sent `delay` seconds ago, or 0 if none had."""
        moment = time.monotonic() - delay
        return next((stamp_ns for sent, stamp_ns in reversed(self.sent.copy()) if sent <= moment), 0)
