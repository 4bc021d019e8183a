"""A camera that does not wait, on a simulated clock that only the tracker's own seconds advance."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from siamfcpp_ros.datasets.boxfiles import Results

T = TypeVar("T")
NANOSECOND = 1e-9


def in_real_time(frames: Iterable[tuple[float, T]], handle: Callable[[float, T], Sequence[float]]) -> np.ndarray:
    """For each stamped frame, the newest row that was ready then. `handle` returns a row that ends in its seconds.

    As in the node, a tracker that comes free takes the newest frame and never sees those before it.
    """
    rows: list[Sequence[float]] = []
    ready, stamps, waiting = [-math.inf], [], None

    def take(stamp: float, frame: T) -> None:
        rows.append(handle(stamp, frame))
        ready.append(max(ready[-1], stamp) + rows[-1][-1])

    for stamp, frame in frames:
        if waiting and ready[-1] + NANOSECOND < stamp:
            take(*waiting)
        stamps.append(stamp)
        waiting = stamp, frame
    if waiting and ready[-1] < waiting[0] + NANOSECOND:
        take(*waiting)
    newest = np.searchsorted(ready[1:], np.array(stamps) + NANOSECOND) - 1
    return np.array(rows)[newest.clip(0)]


def delayed(results: Results, stamps: np.ndarray) -> Results:
    """An offline run as if in real time. Optimistic: its tracker did see the frames that this drops."""
    assert results.seconds is not None
    seconds = np.nan_to_num(results.seconds)
    frames = zip(stamps, range(len(seconds)), strict=True)
    shown = in_real_time(frames, lambda _, index: (index, seconds[index]))[:, 0].astype(int)
    return replace(results.at(shown), seconds=seconds)
