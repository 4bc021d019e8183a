"""Runs a session on a thread of its own, always on the newest frame."""

import math
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from siamfcpp_ros.live.health import Health
from siamfcpp_ros.live.hints import HintSource
from siamfcpp_ros.live.history import History, Shot
from siamfcpp_ros.live.session import Listener, Session

Order = Callable[[Session], Any]

HEAD_START = 0.01


class LiveTracking:
    """Its timing is the machine's, not the camera's or a simulation's, which may stand still."""

    def __init__(self, history: History, camera_timeout: float, hints: HintSource, listener: Listener) -> None:
        self.history, self.hints, self.health = history, hints, Health()
        self.active = False  # between `watch_camera` and `pause`
        self._camera_timeout = camera_timeout
        self._session = Session(history, self.health, hints, listener)
        self._changed = threading.Condition()
        self._reported = threading.Event()
        self._newest: Shot | None = None
        self._orders: deque[tuple[Order, Future]] = deque()
        self._report_due = math.inf
        self._watching = self._closing = False
        self.busy_since: float | None = None
        self._thread = threading.Thread(target=self._run, name="tracking", daemon=True)
        self._thread.start()

    def receive(self, shot: Shot, wait: bool = True) -> None:
        """With `wait`, an idle tracker is given `HEAD_START` seconds to report before this returns. Otherwise what the
        caller does next, a millisecond's work for a ROS executor, holds Python's lock and makes the report late.
        """
        with self._changed:
            idle = self.busy_since is None and self._newest is None
            self._reported.clear()
            self.history.add(shot)
            self.health.received += 1
            self.health.dropped += self._newest is not None
            self._newest = shot
            self._changed.notify()
        if idle and wait:
            self._reported.wait(HEAD_START)

    def order(self, order: Order) -> Future:
        """Runs `order` between frames, after every frame that has been received and every earlier order."""
        future: Future = Future()
        with self._changed:
            self._orders.append((order, future))
            self._changed.notify()
        return future

    def watch_camera(self) -> None:
        """Report NO_CAMERA whenever there has been nothing else to report for a while."""

        def begin(_session: Session) -> None:
            self._watching, self._report_due = True, time.monotonic() + self._camera_timeout

        self.active = True
        self.order(begin)

    def pause(self) -> None:
        """Drop the targets and the history. The last report has no box, so that no controller acts on an old one."""

        def end(session: Session) -> None:
            session.reset()
            if self._watching:
                self._watching = False
                session.no_camera()

        self.active = False
        self.history.clear()
        self.order(end)

    def close(self, timeout: float) -> None:
        self.pause()
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join(timeout)

    def _run(self) -> None:
        while not (self._closing and not self._orders):
            try:
                jobs = self._next()
                self.busy_since = time.monotonic()
                self._work(*jobs)
            except Exception:  # a fault in one report must not end a flight's tracking
                self.health.warn("unexpected", f"unexpected error:\n{traceback.format_exc()}")
            self.busy_since = None

    def _next(self) -> tuple[Shot | None, tuple[Order, Future] | None]:
        with self._changed:
            self._changed.wait_for(
                lambda: self._newest or self._orders or self._session.behind or self._closing,
                self._report_due - time.monotonic() if self._watching else None,
            )
            shot, self._newest = self._newest, None
            return shot, self._orders.popleft() if self._orders else None

    def _work(self, shot: Shot | None, order: tuple[Order, Future] | None) -> None:
        """The frame first, and at most one other job, so that no frame waits for more than one."""
        try:
            if shot is not None and self._session.handle(shot):
                self._report_due = time.monotonic() + self._camera_timeout
                self._reported.set()
            if self._watching and self._newest is None and time.monotonic() >= self._report_due:
                self._report_due = time.monotonic() + self._camera_timeout
                self._session.no_camera()
        finally:
            if order is None:
                self._session.catch_up()
            else:
                settle(order[1], lambda: order[0](self._session))


def settle(future: Future, work: Callable[[], Any]) -> None:
    try:
        future.set_result(work())
    except Exception as error:
        future.set_exception(error)
