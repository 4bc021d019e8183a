"""Runs a session on a thread of its own, always on the newest frame."""

import functools
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from siamfcpp_ros.live.health import warn
from siamfcpp_ros.live.history import Shot
from siamfcpp_ros.live.session import Session

HEAD_START = 0.01


class LiveTracking:
    """Its timing is the machine's, not the camera's or a simulation's, which may stand still."""

    def __init__(self, session: Session, camera_timeout: float) -> None:
        self.session, self.health, self._camera_timeout = session, session.health, camera_timeout
        self.active = False  # while NO_CAMERA is reported whenever there has been nothing else to report for a while
        self.busy_since: float | None = None
        self._changed, self._reported = threading.Condition(), threading.Event()
        self._newest: Shot | None = None
        self._orders: deque[Callable[[], None]] = deque()
        self._report_due, self._closing = 0.0, False
        self._thread = threading.Thread(target=self._run, name="tracking", daemon=True)
        self._thread.start()

    def why_not_ready(self) -> str:
        """Empty if a target can be taken."""
        if not self.active:
            return "the node is not active"
        return "" if self.session.targets else "the engine is loading, which can take minutes the first time"

    def receive(self, shot: Shot, wait: bool = True) -> None:
        """With `wait`, an idle tracker is given `HEAD_START` seconds to report before this returns. Otherwise what the
        caller does next, a millisecond's work for a ROS executor, holds Python's lock and makes the report late.
        """
        with self._changed:
            idle = self.busy_since is None and self._newest is None
            self._reported.clear()
            self.session.history.add(shot)
            self.health.received += 1
            self.health.dropped += self._newest is not None
            self._newest = shot
            self._changed.notify()
        if idle and wait:
            self._reported.wait(HEAD_START)

    def order(self, work: Callable[..., Any], *arguments: object) -> Future:
        """Runs `work` between frames, after every frame that has been received and every earlier order."""
        future: Future = Future()

        def settle() -> None:
            try:
                future.set_result(work(*arguments))
            except Exception as error:
                future.set_exception(error)

        with self._changed:
            if self._closing:  # the thread may have gone, so nobody may wait for it
                future.cancel()
            else:
                self._orders.append(settle)
                self._changed.notify()
        return future

    def activate(self) -> None:
        self._expect_frame()
        self.active = True
        self.order(self._expect_frame)  # wakes the thread, which was waiting without a limit

    def pause(self) -> None:
        """Drop the targets and the history. The last report has no box, so that no controller acts on an old one."""
        was_active, self.active = self.active, False
        self.session.history.clear()
        self.order(self.session.reset)
        if was_active:
            self.order(self.session.no_camera)

    def close(self, timeout: float) -> None:
        """After the orders that were given."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join(timeout)

    def _run(self) -> None:
        while not self._closing or self._orders:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._newest or self._orders or self.session.behind or self._closing,
                    self._report_due - time.monotonic() if self.active else None,
                )
                shot, self._newest, self.busy_since = self._newest, None, time.monotonic()
                other = self._orders.popleft() if self._orders else self.session.catch_up
            # The frame first, and one other job, so that no frame waits for more than one.
            for job in functools.partial(self._report, shot), other:
                try:
                    job()
                except Exception:  # a fault in one report must not end a flight's tracking
                    warn(f"unexpected error:\n{traceback.format_exc()}", "unexpected")
            self.busy_since = None

    def _report(self, shot: Shot | None) -> None:
        if shot is not None and self.session.handle(shot):
            self._expect_frame()
            self._reported.set()
        elif self.active and self._newest is None and time.monotonic() >= self._report_due:
            self._expect_frame()
            self.session.no_camera()

    def _expect_frame(self) -> None:
        self._report_due = time.monotonic() + self._camera_timeout
