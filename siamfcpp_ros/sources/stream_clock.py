"""Places a live stream's frames in time, and finds those that have waited in a queue."""

import math
import time
from collections import deque

REMEMBERED_FRAMES = 15
HELD_UP = 0.1  # seconds by which one frame must be later than the one before to begin a backlog
MOST_JITTER = 0.1  # seconds; a stream whose timestamps run at the wrong rate must not drag the stamps along
PATIENCE = 3  # frames of a backlog that gain no time, after which the longer delay is the link's own
LONGEST_BACKLOG = 2.0  # seconds without a frame, should the timestamps run faster than time
# Without timestamps, a backlog is the frames that come back to back after a long pause. In seconds.
LONG_PAUSE, BACK_TO_BACK = 0.5, 0.008
FAR_BEHIND = 1.0  # seconds
BUSY_SHARE = 0.5  # of the reader's time, spent decoding


class StreamClock:
    """For one connection. A frame's delay is its arrival on this machine's clock less its timestamp on the camera's.

    The least recent delay is that of a frame that met no queue, so timestamp + least delay is the arrival without
    the jitter of network and decoder. The constant part of the delay cannot be known from the stream.
    """

    def __init__(self) -> None:
        self._delays: deque[float] = deque(maxlen=REMEMBERED_FRAMES)  # of frames that were handed on
        self._timestamp = self._arrived = self._moment = -math.inf
        self._gap, self._queued_since = 0.0, math.inf
        self._in_backlog, self._stuck = False, 0
        self._opening = True  # a server may begin with all the frames since its last key frame
        self._best = math.inf, 0.0, 0.0  # the least delay so far, with the arrival and the thread's CPU time then
        self.overloaded = False  # decoding is slower than the camera, so the delay keeps growing

    def place(self, timestamp: float, arrived: float) -> float | None:
        """The frame's moment on the clock of `arrived`, or None if newer frames are queued behind it."""
        period, gap = timestamp - self._timestamp, arrived - self._arrived
        self._timestamp, self._arrived, delay = timestamp, arrived, arrived - timestamp
        if gap < math.inf:
            self._opening &= gap < (period / 2 if period > 0 else BACK_TO_BACK)
        if not 0 < period < math.inf or self._opening:  # or the stream has no timestamps, or they began again
            self._delays.clear()
            self._in_backlog = math.inf > gap > self._gap + LONG_PAUSE or (self._in_backlog and gap < BACK_TO_BACK)
        else:
            self._watch_load(delay, arrived)
            self._follow_backlog(delay, period - gap, period)
        self._gap = gap
        if gap == math.inf or not (self._in_backlog or self._opening):  # the first frame never waits
            self._queued_since = math.inf
        elif arrived - self._queued_since < LONGEST_BACKLOG:
            self._queued_since = min(self._queued_since, arrived)
            return None
        self._delays.append(delay)
        self._moment = max(arrived - min(delay - min(self._delays), MOST_JITTER), self._moment + 1e-3)
        return self._moment

    def _follow_backlog(self, delay: float, gained: float, period: float) -> None:
        if not self._in_backlog:
            self._in_backlog, self._stuck = gained < -HELD_UP, 0
            return
        self._stuck += gained < period / 4
        if self._stuck >= PATIENCE:
            self._delays.clear()
        caught_up = bool(self._delays) and delay - min(self._delays) < period / 2
        self._in_backlog = not caught_up and self._stuck < PATIENCE

    def _watch_load(self, delay: float, arrived: float) -> None:
        least, since, used = self._best
        if delay - least > FAR_BEHIND and not self._in_backlog:
            # A reader that mostly waits is not the cause: the link or the timestamps are.
            self.overloaded = time.thread_time() - used > BUSY_SHARE * (arrived - since)
            least = math.inf
        if delay <= least + HELD_UP:
            self._best = min(delay, least), arrived, time.thread_time()
