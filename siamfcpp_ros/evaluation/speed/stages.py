"""Times the real tracker's `update`, and the parts of it that are spent cropping and in the network."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.estimate import State
from siamfcpp_ros.imaging.frame import Colour, Frame
from siamfcpp_ros.tracking.tracker import Tracker

Clock = Callable[[], float]
WARM_UP_FRAMES = 5


class Stopwatch:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._seconds = 0.0

    def time(self, function: Callable[..., Any], *arguments: Any) -> Any:
        started = self._clock()
        result = function(*arguments)
        self._seconds += self._clock() - started
        return result

    def take(self) -> float:
        """The seconds timed since the last take."""
        seconds, self._seconds = self._seconds, 0.0
        return seconds


class TimedEngine(Engine):
    def __init__(self, engine: Engine, watch: Stopwatch) -> None:
        super().__init__(engine.model)
        self.name, self._engine, self._watch = engine.name, engine, watch
        self.search_sizes = engine.search_sizes

    def embed(self, template: np.ndarray) -> np.ndarray:
        return self._watch.time(self._engine.embed, template)

    def search(self, crop: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        return self._watch.time(self._engine.search, crop, kernel)

    def look(self, crop: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        return self._watch.time(self._engine.look, crop, kernel)


class TimedFrame(Frame):
    def __init__(self, frame: Frame, watch: Stopwatch) -> None:
        self.width, self.height, self._frame, self._watch = frame.width, frame.height, frame, watch

    def sample(self, left: float, top: float, step: float, size: tuple[int, int], fill: Colour) -> np.ndarray:
        return self._watch.time(self._frame.sample, left, top, step, size, fill)

    def bgr(self) -> np.ndarray:
        return self._watch.time(self._frame.bgr)

    def exact(self) -> Frame:
        return TimedFrame(self._frame.exact(), self._watch)


class TimedTracker:
    """A tracker like `like`, on the same engine unless another is given."""

    def __init__(self, like: Tracker, clock: Clock, engine: Engine | None = None) -> None:
        self._clock, self._crop, self._network = clock, Stopwatch(clock), Stopwatch(clock)
        self._tracker = Tracker(engine=TimedEngine(engine or like.engine, self._network), plain=like.plain)
        self._tracker.settings = like.settings
        self._rows: list[tuple[float, float, float, bool]] = []

    def init(self, frame: Frame, box: Sequence[float], stamp: float) -> None:
        self._tracker.init(frame, box, stamp)
        self._network.take()

    def update(self, decode: Callable[[], Frame], stamp: float) -> None:
        started = self._clock()
        state = self._tracker.update(TimedFrame(decode(), self._crop), stamp).state
        self._rows.append((self._clock() - started, self._crop.take(), self._network.take(), state == State.TRACKING))

    def stages(self) -> dict[str, dict[str, float]]:
        update, crop, network, _ = np.array(self._rows).T
        parts = {"crop": crop, "network": network, "decision": update - crop - network}
        parts |= {"outside the network": update - network, "update": update}
        return {name: summary(seconds) for name, seconds in parts.items()}

    def tracking_share(self) -> float:
        return float(np.mean([row[3] for row in self._rows]))


def summary(seconds: Sequence[float] | np.ndarray) -> dict[str, float]:
    milliseconds = np.array(seconds[WARM_UP_FRAMES:]) * 1000
    p50, p99 = np.percentile(milliseconds, [50, 99]).tolist()
    return {"mean_ms": float(milliseconds.mean()), "p50_ms": p50, "p99_ms": p99}
