"""Turns requests for a target into orders for the tracking thread, in the order that they came."""

import functools
import math
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box
from siamfcpp_ros.live.history import Shot
from siamfcpp_ros.live.loop import LiveTracking, settle
from siamfcpp_ros.live.session import Session
from siamfcpp_ros.tracking.click import ClickToBox
from siamfcpp_ros.tracking.tracker import checked_box

MOST_WAITING = 100  # each keeps its frame in memory


@dataclass(frozen=True)
class TargetRequest:
    box: Box  # with no width and height, a click
    stamp_ns: int = 0  # of the frame that the operator saw, if that is known
    delay: float = 0  # without a stamp: how many seconds ago that frame was the newest


class Chooser:
    """Has a thread of its own, as finding a click's box takes longer than a frame may wait."""

    def __init__(self, live: LiveTracking) -> None:
        self._live = live
        self._thread = ThreadPoolExecutor(1, "choosing")
        self._room = threading.Semaphore(MOST_WAITING)
        self._latest = object()

    @functools.cached_property
    def _clicks(self) -> ClickToBox:
        return ClickToBox()

    def prepare(self) -> None:
        """Load the click model before it is wanted."""
        self._thread.submit(lambda: self._clicks)

    def start(self, request: TargetRequest) -> "Future[tuple[int, Box]]":
        """Gives the target's id and its box, or UserError."""
        history, box = self._live.history, request.box
        if request.stamp_ns:
            shot = history.stamped(request.stamp_ns)
        else:
            shot = history.shown_at(time.monotonic() - request.delay)
        width, height = shot.size
        click = box.width == box.height == 0
        if not click:
            checked_box(box, width, height)
        elif not (math.isfinite(box.x + box.y) and 0 <= box.x <= width and 0 <= box.y <= height):
            raise UserError(f"click {box.x:g},{box.y:g} lies outside the {width}x{height} image")
        if not self._room.acquire(blocking=False):
            raise UserError(f"{MOST_WAITING} requests are waiting already")
        answer: Future[tuple[int, Box]] = Future()
        answer.add_done_callback(lambda _: self._room.release())
        self._latest = answer
        self._thread.submit(self._pass_on, shot, box, click, answer)
        return answer

    def stop(self) -> "Future[None]":
        answer: Future[None] = Future()
        self._latest = answer
        self._thread.submit(self._live.order, lambda session: settle(answer, session.stop))
        return answer

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _pass_on(self, shot: Shot, box: Box, click: bool, answer: Future) -> None:
        def start(session: Session) -> None:
            settle(answer, lambda: (session.start(shot, box), box))

        try:
            if click and self._latest is not answer:
                raise UserError("a newer request came before this click's turn")
            if click:
                # Viewers report the far edge as the width itself.
                x, y = min(box.x, shot.size[0] - 1), min(box.y, shot.size[1] - 1)
                box = self._clicks.box(shot.decode(), x, y)
            self._live.order(start)
        except Exception as error:
            answer.set_exception(error)
