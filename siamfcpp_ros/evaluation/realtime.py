"""A camera that does not wait, on a simulated clock that only the tracker's own seconds advance."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from siamfcpp_ros.datasets.boxfiles import Results

T = TypeVar("T")
NANOSECOND = 1e-9


def in_real_time(frames: Iterable[T], fps: float, handle: Callable[[T], Sequence[float]]) -> np.ndarray:
    """For each frame, the newest row that was ready at its time. `handle` returns a row that ends in its seconds.

    As in the node, a tracker that comes free takes the newest frame and never sees those before it.
    """
    rows, ready, free, count = [], [], 0.0, 0
    for count, frame in enumerate(frames, 1):
        if free + NANOSECOND < count / fps:
            rows.append(handle(frame))
            free = max(free, (count - 1) / fps) + rows[-1][-1]
            ready.append(free)
    newest = np.searchsorted(ready, np.arange(count) / fps + NANOSECOND) - 1
    return np.array(rows)[newest.clip(0)]


def delayed(results: Results, fps: float) -> Results:
    """An offline run as if in real time. Optimistic: its tracker did see the frames that this drops."""
    assert results.seconds is not None
    seconds = np.nan_to_num(results.seconds)
    shown = in_real_time(range(len(seconds)), fps, lambda index: (index, seconds[index]))[:, 0].astype(int)
    return Results(results.boxes[shown], None if results.confidence is None else results.confidence[shown], seconds)
