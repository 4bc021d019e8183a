"""Turns requests for a target into orders for the tracking thread, in the order that they came."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.live.clicks import Clicks
from siamfcpp_ros.live.history import Shot
from siamfcpp_ros.live.loop import LiveTracking, settle
from siamfcpp_ros.live.targets import WITH_BOX, Action, Choice
from siamfcpp_ros.tracking.tracker import checked_box

MOST_WAITING = 100  # each keeps its frame in memory


@dataclass(frozen=True)
class TargetRequest:
    choice: Choice
    stamp_ns: int = 0  # of the frame that the operator saw, if that is known
    delay: float = 0  # without a stamp: how many seconds ago that frame was the newest


class Chooser:
    """Has a thread of its own, as finding a click's box takes longer than a frame may wait."""

    def __init__(self, live: LiveTracking) -> None:
        self._live = live
        self._thread = ThreadPoolExecutor(1, "choosing")
        self._room = threading.Semaphore(MOST_WAITING)
        self._clicks, self._latest = Clicks(), object()

    def prepare(self) -> None:
        """Load the click model before it is wanted."""
        self._thread.submit(lambda: self._clicks.model)

    def choose(self, request: TargetRequest) -> "Future[Choice]":
        """Gives what was done, with the target's id and its box, or UserError."""
        history, choice = self._live.history, request.choice
        if request.stamp_ns:
            shot = history.stamped(request.stamp_ns)
        else:
            shot = history.shown_at(time.monotonic() - request.delay)
        (width, height), (x, y, _, _) = shot.size, choice.box
        if choice.is_click and not (0 <= x <= width and 0 <= y <= height):
            raise UserError(f"click {x:g},{y:g} lies outside the {width}x{height} image")
        if choice.action in WITH_BOX and not choice.is_click:
            checked_box(choice.box, width, height)
        if not self._room.acquire(blocking=False):
            raise UserError(f"{MOST_WAITING} requests are waiting already")
        answer: Future[Choice] = Future()
        answer.add_done_callback(lambda _: self._room.release())
        if choice.action is Action.START:
            self._latest = answer
        self._thread.submit(self._pass_on, choice, shot, answer)
        return answer

    def stop(self) -> "Future[None]":
        answer: Future[None] = Future()
        self._latest = answer
        self._thread.submit(self._live.order, lambda session: settle(answer, session.stop))
        return answer

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _pass_on(self, choice: Choice, shot: Shot, answer: Future) -> None:
        live = self._live
        try:
            if choice.is_click and choice.action is Action.START and self._latest is not answer:
                raise UserError("a newer request came before this click's turn")
            if choice.is_click:
                shown, candidates = live.history.shown_on(shot), live.hints.candidates_on(shot)
                choice = self._clicks.read(choice, shot.decode(), shown, candidates)
            live.order(lambda session: settle(answer, lambda: session.choose(choice, shot)))
        except Exception as error:
            answer.set_exception(error)
