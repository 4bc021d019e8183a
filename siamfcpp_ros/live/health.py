"""Counts what goes wrong on a live camera, and says so without flooding the log."""

import logging
import math
import time

REPEAT_SECONDS = 5.0

log = logging.getLogger(__name__)
_said: dict[str, float] = {}


def warn(message: str, subject: str = "") -> None:
    """Each message is logged now and then. Those that differ only in their figures share a `subject`."""
    if (now := time.monotonic()) - _said.get(subject or message, -math.inf) >= REPEAT_SECONDS:
        _said[subject or message] = now
        log.warning("%s", message)


class Health:
    def __init__(self) -> None:
        self.received = self.dropped = self.refused = self.faults = 0
        self.last_refusal = self.last_fault = ""
        self.refused_at = -math.inf
        self.failing_since: float | None = None

    def frame_refused(self, error: Exception) -> None:
        self.refused += 1
        self.last_refusal, self.refused_at = str(error), time.monotonic()
        warn(f"skipped a frame: {error} ({self.refused} so far)", "frame")

    def engine_failed(self, error: Exception) -> None:
        self.faults += 1
        self.last_fault = f"{type(error).__name__}: {error}"
        self.failing_since = self.failing_since or time.monotonic()
        warn(f"no box, as the engine failed: {self.last_fault} ({self.faults} so far)", "engine")
