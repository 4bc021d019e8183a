"""The engine's life: opened in the background, as TensorRT may take minutes, and again if it keeps failing."""

import logging
import threading
import time
from collections.abc import Callable

from siamfcpp_ros.live.loop import LiveTracking
from siamfcpp_ros.tracking.tracker import Tracker

REOPEN_AFTER = 3.0  # seconds of nothing but faults
CHECK_PERIOD = 1.0

log = logging.getLogger(__name__)


def supervise(live: LiveTracking, open_tracker: Callable[[], Tracker], closed: threading.Event) -> None:
    """For a thread of its own, until `closed` is set. Raises if no engine can be opened at all."""

    def install(fresh: Tracker) -> None:
        if closed.is_set():  # while it was being opened
            return fresh.engine.close()
        live.session.use(fresh)
        log.info("ready, on %s with model %s", fresh.engine, fresh.engine.model.folder)

    live.order(install, open_tracker()).result()
    health, opened_at = live.health, 0.0
    while not closed.wait(CHECK_PERIOD):
        if (since := health.failing_since) and time.monotonic() - max(since, opened_at) >= REOPEN_AFTER:
            log.warning("the engine keeps failing, so it is opened again")
            try:
                live.order(install, open_tracker()).result()
            except Exception as error:
                health.engine_failed(error)
            opened_at = time.monotonic()
