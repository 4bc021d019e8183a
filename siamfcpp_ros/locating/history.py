"""A stream of measurements, looked up at the time of a frame's exposure."""

import bisect
from collections import deque
from collections.abc import Sequence

import numpy as np

LENGTH = 4096  # samples: 20 s at the 200 Hz that an autopilot may send
REACH = 0.03  # seconds past the newest sample that are extrapolated rather than waited for
BASELINE = 0.05  # the least time over which the rate for that is taken, as close samples are mostly noise
CLOCK_RESET = 1.0  # a step back of more seconds than this is a new start, and a smaller one a late message


class PoseHistory:
    """Each sample is a quaternion (x, y, z, w) and any further numbers. All are interpolated linearly."""

    def __init__(self, longest_gap: float) -> None:
        self._longest_gap = longest_gap
        self._times: deque[float] = deque(maxlen=LENGTH)
        self._samples: deque[Sequence[float]] = deque(maxlen=LENGTH)

    @property
    def newest(self) -> float | None:
        return self._times[-1] if self._times else None

    def add(self, time: float, sample: Sequence[float]) -> None:
        if self._times and time <= self._times[-1]:
            if time > self._times[-1] - CLOCK_RESET:
                return
            self._times.clear()
            self._samples.clear()
        self._times.append(time)
        self._samples.append(sample)

    def is_pending(self, time: float) -> bool:
        """Whether the sample that follows `time` is still to come, and may yet do so in time."""
        return bool(self._times) and REACH < time - self._times[-1] <= self._longest_gap

    def at(self, time: float) -> np.ndarray | None:
        """None outside the stream, and in a gap of it. The quaternion is not normalised."""
        times = self._times
        if not times:
            return None
        after = bisect.bisect_left(times, time)
        before = after - 1
        if after == len(times):
            after, before = after - 1, bisect.bisect(times, times[-1] - BASELINE) - 1
            if time - times[-1] > REACH:
                return None
        if before < 0 or times[after] - times[before] > self._longest_gap:
            return np.array(self._samples[after]) if abs(times[after] - time) <= REACH else None
        first, second = np.array(self._samples[before]), np.array(self._samples[after])
        if first[:4] @ second[:4] < 0:  # q and -q are one rotation
            first[:4] *= -1
        return first + (second - first) * (time - times[before]) / (times[after] - times[before])
