"""A stream of poses, looked up at the time of a frame's exposure."""

import numpy as np

from siamfcpp_ros.geometry.series import Series

REACH = 0.03  # seconds past the newest sample that are extrapolated rather than waited for
BASELINE = 0.05  # the least time over which the rate for that is taken, as close samples are mostly noise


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
