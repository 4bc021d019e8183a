"""Times the real tracker's `update`, and the parts of it that are spent cropping and in the network."""

import copy
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import State
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.sources import Source
from siamfcpp_ros.tracking.tracker import Tracker

Clock = Callable[[], float]
Timer = Callable[..., Any]  # calls a function with the further arguments, and counts the time
Original = TypeVar("Original")
PASSES = "embed", "search", "look"
WARM_UP_FRAMES = 5
# Taking turns spreads a change of clock speed or load over all. Turns of one frame would time cold caches.
TURN_FRAMES = 20


def timed_copy(original: Original, timed: Timer, *methods: str) -> Original:
    """A copy whose `methods` are the original's, called through `timed`."""
    twin = copy.copy(original)
    vars(twin).update({name: functools.partial(timed, getattr(original, name)) for name in methods})
    return twin


def _timed_frame(frame: Frame, timed: Timer) -> Frame:
    twin = timed_copy(frame, timed, "sample", "bgr")
    vars(twin)["exact"] = lambda: _timed_frame(frame.exact(), timed)
    vars(twin)["copy"] = lambda: _timed_frame(frame.copy(), timed)  # a deep copy of the twin would take the timer too
    return twin


class TimedTracker:
    """A tracker like `like`, on the same engine unless another is given."""

    def __init__(self, like: Tracker, clock: Clock, engine: Engine | None = None) -> None:
        network = timed_copy(engine or like.engine, functools.partial(self._timed, "network"), *PASSES)
        self._clock, self._tracker = clock, Tracker(engine=network, plain=like.plain)
        self._tracker.settings, self.init = like.settings, self._tracker.init
        self._spent: defaultdict[str, float] = defaultdict(float)
        self._rows: list[tuple[float, float, float, bool]] = []

    def update(self, frame: Frame, stamp: float) -> None:
        (spent := self._spent).clear()
        timed_frame = _timed_frame(frame, functools.partial(self._timed, "crop"))
        state = self._timed("update", self._tracker.update, timed_frame, stamp).state
        self._rows.append((spent["update"], spent["crop"], spent["network"], state == State.TRACKING))

    def stages(self) -> dict[str, dict[str, float]]:
        update, crop, network, _ = np.array(self._rows).T
        parts = {"crop": crop, "network": network, "decision": update - crop - network}
        parts |= {"outside the network": update - network, "update": update}
        return {name: summary(seconds) for name, seconds in parts.items()}

    def tracking_share(self) -> float:
        return float(np.mean([row[3] for row in self._rows]))

    def _timed(self, stage: str, function: Callable[..., Any], *arguments: Any) -> Any:
        started = self._clock()
        result = function(*arguments)
        self._spent[stage] += self._clock() - started
        return result


def race(runners: Collection[Any], source: Source, box: Sequence[float], frames: int) -> dict[str, Any]:
    """Each runner has the `init` and `update` of a `TimedTracker`, and keeps its own times. Describes the footage."""
    stream = itertools.islice(source, frames + 1)
    first_stamp, first = next(stream)
    for runner in runners:
        runner.init(first, box, first_stamp)
    count, shown = 0, iter(tqdm(stream, desc="timing", unit=" frames", leave=False, disable=None))
    while turn := list(itertools.islice(shown, TURN_FRAMES)):
        for runner, (stamp, frame) in itertools.product(runners, turn):
            runner.update(frame, stamp)
        count += len(turn)
    if count <= WARM_UP_FRAMES:
        raise UserError(f"timing needs at least {WARM_UP_FRAMES + 2} frames, and there are {count + 1}")
    return {"size": [first.width, first.height], "frames": count}


def summary(seconds: Sequence[float] | np.ndarray) -> dict[str, float]:
    milliseconds = np.array(seconds[WARM_UP_FRAMES:]) * 1000
    p50, p99 = np.percentile(milliseconds, [50, 99]).tolist()
    return {"mean_ms": float(milliseconds.mean()), "p50_ms": p50, "p99_ms": p99}
