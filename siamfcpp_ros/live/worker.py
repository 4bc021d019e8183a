"""Work that must never hold up tracking."""

import threading
from collections import deque
from collections.abc import Callable

from siamfcpp_ros.live.health import warn


class Worker:
    """Does jobs on a thread of its own. When over `depth` wait, the oldest is passed over."""

    def __init__(self, name: str, depth: int = 1) -> None:
        self._waiting: deque[Callable[[], object]] = deque(maxlen=depth)
        self._offered, self._closed = threading.Semaphore(0), False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def offer(self, job: Callable[[], object]) -> None:
        self._waiting.append(job)
        self._offered.release()

    def close(self) -> None:
        self._closed = True
        self._offered.release()
        self._thread.join()

    def _run(self) -> None:
        while self._offered.acquire() and not self._closed:
            try:
                if self._waiting:
                    self._waiting.popleft()()
            except Exception as error:  # one bad frame must not end the work for the rest of the flight
                warn(f"{self._thread.name}: skipped a frame: {error!r}", self._thread.name)


class Background:
    """Runs `work` on a thread of its own from each `start`, and gives it an event that `stop` sets."""

    def __init__(self, name: str, work: Callable[[threading.Event], None]) -> None:
        self._name, self._work = name, work
        self._stopped, self._running = threading.Event(), threading.Lock()

    def start(self) -> None:
        self._stopped = threading.Event()
        threading.Thread(target=self._run, args=(self._stopped,), name=self._name, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        if self._running.acquire(timeout=0.2):  # enough for a frame, but what is being opened is not waited for
            self._running.release()

    def _run(self, stopped: threading.Event) -> None:
        with self._running:  # the last run may still hold a device or a port
            self._work(stopped)
