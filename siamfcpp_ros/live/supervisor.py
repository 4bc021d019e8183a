"""The engine's life: opened in the background, and again if it keeps failing."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.live.loop import LiveTracking
from siamfcpp_ros.live.session import Session
from siamfcpp_ros.tracking.tracker import Tracker

REOPEN_AFTER = 3.0  # seconds of nothing but faults
CHECK_PERIOD = 1.0

log = logging.getLogger(__name__)


class EngineSupervisor:
    """Opens engines on a thread of its own, as TensorRT may take minutes, and swaps them on the tracking thread."""

    def __init__(
        self, live: LiveTracking, open_: Callable[[], Engine], make: Callable[[Engine], Tracker], max_targets: int
    ) -> None:
        self._live, self._open, self._make_tracker, self._max_targets = live, open_, make, max_targets
        self.engine: Engine | None = None
        self.failure: Future[None] = Future()  # holds the error if no engine can be opened at all
        self._closed = threading.Event()

    def why_not_ready(self) -> str:
        """Empty if a target can be taken."""
        if not self._live.active:
            return "the node is not active"
        return "" if self.engine else "the engine is loading, which can take minutes the first time"

    def open(self) -> None:
        self._closed = threading.Event()
        threading.Thread(target=self._supervise, args=(self._closed,), name="engine", daemon=True).start()

    def close(self) -> None:
        def remove(session: Session) -> None:
            session.use(None)
            self._swap(None)

        self._closed.set()
        self._live.order(remove)

    def _supervise(self, closed: threading.Event) -> None:
        health, opened_at = self._live.health, 0.0
        try:
            self._install(self._open(), closed)
        except Exception as error:
            self.failure.set_exception(error)
            return
        while not closed.wait(CHECK_PERIOD):
            if (since := health.failing_since) and time.monotonic() - max(since, opened_at) >= REOPEN_AFTER:
                log.warning("the engine keeps failing, so it is opened again")
                try:
                    self._install(self._open(), closed)
                    health.engine_worked()
                except Exception as error:
                    health.engine_failed(error)
                opened_at = time.monotonic()

    def _install(self, fresh: Engine, closed: threading.Event) -> None:
        def install(session: Session) -> None:
            if closed.is_set():  # while it was being opened
                return fresh.close()
            if self.engine is None:
                self._tracker = self._make_tracker(fresh)
                session.use(self._tracker, self._max_targets)
            else:
                self._tracker.replace_engine(fresh)
            self._swap(fresh)
            log.info("ready, on %s with model %s", fresh, fresh.model.folder)

        self._live.order(install).result()

    def _swap(self, engine: Engine | None) -> None:
        old, self.engine = self.engine, engine
        if old is not None:
            old.close()
