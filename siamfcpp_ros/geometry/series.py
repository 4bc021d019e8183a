"""A recent history of samples that can be read at any time in between."""

import math
from collections.abc import Sequence

import numpy as np

CAPACITY = 16384  # half of it is always kept, which is 16 s at the highest rate
RESTART = 1.0  # seconds by which time must go back to start afresh; less is a sample out of order


class Series:
    def __init__(self, columns: int) -> None:
        self._times, self._values = np.empty(CAPACITY), np.empty((CAPACITY, columns))
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def times(self) -> np.ndarray:
        return self._times[: self._count]

    @property
    def values(self) -> np.ndarray:
        return self._values[: self._count]

    @property
    def end(self) -> float:
        return float(self._times[self._count - 1]) if self._count else -math.inf

    def add(self, time: float, values: np.ndarray | Sequence[float]) -> None:
        if time <= self.end:
            if time > self.end - RESTART:
                return
            self._count = 0
        if self._count == CAPACITY:
            self._count = half = CAPACITY // 2
            self._times[:half], self._values[:half] = self._times[half:], self._values[half:]
        self._times[self._count], self._values[self._count] = time, values
        self._count += 1

    def around(self, first: float, last: float) -> slice:
        """The samples from the one before `first` to the one after `last`."""
        times = self.times
        return slice(max(int(times.searchsorted(first)) - 1, 0), int(times.searchsorted(last)) + 1)

    def at(self, times: np.ndarray, columns: slice = slice(None)) -> np.ndarray:
        """Interpolated, level beyond either end, and zero while there are no samples."""
        if not self._count:
            return np.zeros((*times.shape, self._values[0, columns].size))
        return interpolate(times, self.times, self.values[:, columns])


def interpolate(times: np.ndarray, known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`values` has a row for each `known` time. The result has one for each of `times`, whatever their shape."""
    if len(known) == 1:
        return values[np.zeros(times.shape, int)]
    after = known[1:-1].searchsorted(times) + 1
    start, before = known[after - 1], values[after - 1]
    share = np.minimum(np.maximum((times - start) / (known[after] - start), 0), 1)
    return before + (values[after] - before) * share[..., None]
