"""Work that must never hold up tracking."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from siamfcpp_ros.live.health import Throttle

Item = TypeVar("Item")


class Worker(Generic[Item]):
    """Does `work` on a thread of its own. When over `depth` items wait, the oldest is passed over."""

    def __init__(self, name: str, work: Callable[[Item], None], depth: int = 1) -> None:
        self._waiting: deque[Item] = deque(maxlen=depth)
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._run, args=(name, work), name=name, daemon=True)
        self._thread.start()

    def offer(self, item: Item) -> None:
        with self._changed:
            self._waiting.append(item)
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _run(self, name: str, work: Callable[[Item], None]) -> None:
        throttle = Throttle()
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._waiting)
                if self._closed:
                    return
                item = self._waiting.popleft()
            try:
                work(item)
            except Exception as error:  # one bad frame must not end the work for the rest of the flight
                throttle.warn(name, f"{name}: skipped a frame: {error!r}")
