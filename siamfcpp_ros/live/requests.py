"""Takes requests for a target to the tracking thread, in the order that they came."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.live.clicks import Clicks
from siamfcpp_ros.live.history import Shot
from siamfcpp_ros.live.loop import LiveTracking
from siamfcpp_ros.live.targets import STOP, WITH_BOX, Action, Choice
from siamfcpp_ros.tracking.tracker import checked_box

MOST_WAITING = 100  # each keeps its frame in memory


class Chooser:
    """Has a thread of its own, as finding a click's box takes longer than a frame may wait."""

    def __init__(self, live: LiveTracking) -> None:
        self._live, self._session = live, live.session
        self._thread, self._room = ThreadPoolExecutor(1, "choosing"), threading.Semaphore(MOST_WAITING)
        self._clicks, self._latest = Clicks(), STOP
        self._thread.submit(lambda: self._clicks.model)  # loads it before it is wanted

    def choose(self, choice: Choice, stamp_ns: int = 0, delay: float = 0) -> "Future[Choice]":
        """Gives what was done, with the target's id and its box, or UserError.

        The operator saw the frame with this stamp, or without one the frame that was the newest `delay` seconds ago.
        """
        try:
            shot = None if choice.action is Action.STOP else self._admit(choice, stamp_ns, time.monotonic() - delay)
        except UserError as error:
            refusal: Future[Choice] = Future()
            refusal.set_exception(error)
            return refusal
        if choice.action in (Action.START, Action.STOP):
            self._latest = choice
        return self._thread.submit(self._carry_out, choice, shot)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)  # the engine may hang

    def _admit(self, choice: Choice, stamp_ns: int, moment: float) -> Shot:
        if reason := self._live.why_not_ready():
            raise UserError(reason)
        shot = self._session.history.find(stamp_ns, moment)
        (width, height), (x, y, _, _) = shot.size, choice.box
        if choice.is_click and not (0 <= x <= width and 0 <= y <= height):
            raise UserError(f"click {x:g},{y:g} lies outside the {width}x{height} image")
        if choice.action in WITH_BOX and not choice.is_click:
            checked_box(choice.box, width, height)
        if not self._room.acquire(blocking=False):
            raise UserError(f"{MOST_WAITING} requests are waiting already")
        return shot

    def _carry_out(self, choice: Choice, shot: Shot | None) -> Choice:
        session = self._session
        if shot is None:
            return self._live.order(session.stop).result()
        self._room.release()
        if choice.is_click and choice.action is Action.START and self._latest is not choice:
            raise UserError("a newer request came before this click's turn")
        if choice.is_click:
            shown, candidates = session.history.shown_on(shot), session.hints.candidates_on(shot)
            choice = self._clicks.read(choice, shot.decode(), shown, candidates)
        return self._live.order(session.choose, choice, shot).result()
