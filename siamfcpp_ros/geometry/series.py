"""A recent history of samples that can be read at any time in between."""

import math
from collections.abc import Sequence

import numpy as np

CAPACITY = 16384  # half of it is always kept, which is 16 s at the highest rate
RESTART = 1.0  # seconds by which time must go back to start afresh; less is a sample out of order
REACH = 0.03  # seconds past the newest sample that are extrapolated rather than waited for
BASELINE = 0.05  # the least time over which the rate for that is taken, as close samples are mostly noise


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


class PoseHistory(Series):
    """Each sample is a quaternion (x, y, z, w) and any further numbers. All are interpolated linearly."""

    def __init__(self, longest_gap: float, columns: int) -> None:
        super().__init__(columns)
        self._longest_gap = longest_gap

    def is_pending(self, time: float) -> bool:
        """Whether the sample that follows `time` is still to come, and may yet do so in time."""
        return REACH < time - self.end <= self._longest_gap

    def pose(self, time: float) -> np.ndarray | None:
        """None outside the stream, and in a gap of it. The quaternion is not normalised."""
        if time - self.end > REACH:
            return None
        times, values = self.times, self.values
        after = min(int(times.searchsorted(time)), len(times) - 1)
        before = after - 1 if time <= times[-1] else int(times.searchsorted(times[-1] - BASELINE, "right")) - 1
        if before < 0 or times[after] - times[before] > self._longest_gap:
            return values[after].copy() if abs(times[after] - time) <= REACH else None
        first, second = values[before].copy(), values[after]
        if first[:4] @ second[:4] < 0:  # q and -q are one rotation
            first[:4] *= -1
        return first + (second - first) * (time - times[before]) / (times[after] - times[before])


def interpolate(times: np.ndarray, known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`values` has a row for each `known` time. The result has one for each of `times`, whatever their shape."""
    if len(known) == 1:
        return values[np.zeros(times.shape, int)]
    after = known[1:-1].searchsorted(times) + 1
    start, before = known[after - 1], values[after - 1]
    share = np.minimum(np.maximum((times - start) / (known[after] - start), 0), 1)
    return before + (values[after] - before) * share[..., None]
