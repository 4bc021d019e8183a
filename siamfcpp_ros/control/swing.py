"""Notices that the gimbal swings about its target, and lowers the gain until it stops."""

import math
from collections import deque

import numpy as np

WINDOWS = (1.5, 4.5)  # seconds: a quick swing shows in the first, and a slow one in the second
STEP = 0.08  # seconds between samples
LEAST_REVERSALS = 3
# A swing is at least this many fields of view, and this many radians: in the error, and a second in the rate.
LEAST_ERROR = 0.015, math.radians(0.5)
LEAST_RATE = 0.25, math.radians(15)
SELF_MADE = 0.7  # the target's speed in the picture over the camera's; it is near 0 for a camera that follows well
VIOLENT = 2.5  # times the least rate
CUT, LEAST_SHARE = 0.4, 0.04
RECOVERY_SECONDS = 12.0  # in which the gain doubles again; each relapse doubles this


class SwingGuard:
    """A camera that follows a weaving target also goes back and forth, but the target then keeps still in the picture.

    The test needs neither the delay nor the exact lens, since a swing means that one of them is wrong.
    """

    def __init__(self) -> None:
        self.share = 1.0  # of the gain
        self.swings = 0
        self._recovery = RECOVERY_SECONDS
        self._samples: deque[tuple[float, ...]] = deque(maxlen=round(WINDOWS[-1] / STEP))

    def recover(self) -> None:
        """The swing's likely cause has been found."""
        self.share, self._recovery = math.sqrt(self.share), RECOVERY_SECONDS
        self._samples.clear()

    def watch(
        self, now: float, error: tuple[float, float], turning: tuple[float, float], view: float, confirmed: bool
    ) -> None:
        """`error` is the newest bearing, and `turning` the commanded rates about the camera's own axes.

        `confirmed` says that the picture still bears out the delay and the lens. Late answers to a target's sharp turns
        look like a swing, so only a violent one then counts.
        """
        elapsed = now - self._samples[-1][0] if self._samples else STEP
        if 0 <= elapsed < STEP * 0.99:
            return
        if not 0 < elapsed < WINDOWS[0]:
            self._samples.clear()
        self._samples.append((now, *error, *turning))
        samples = np.array(self._samples)
        error_floor, rate_floor = (max(share * view, angle) for share, angle in (LEAST_ERROR, LEAST_RATE))
        floors = error_floor, rate_floor * (VIOLENT if confirmed else 1)
        if any(_swings(samples[samples[:, 0] > now - seconds], *floors) for seconds in WINDOWS):
            self._recovery = self._recovery * 2 if self.share < 1 else RECOVERY_SECONDS
            self.share, self.swings = max(self.share * CUT, LEAST_SHARE), self.swings + 1
            self._samples.clear()
        else:
            self.share = min(self.share * 2 ** (STEP / self._recovery), 1.0)


def _swings(samples: np.ndarray, least_error: float, least_rate: float) -> bool:
    for errors, rates in (samples[:, 1::2].T, samples[:, 2::2].T):
        swing = rates - rates.mean()
        fast = np.sign(swing[np.abs(swing) > least_rate])
        if np.count_nonzero(fast[1:] != fast[:-1]) >= LEAST_REVERSALS and errors.std() > least_error:
            speeds = np.diff(errors) / np.diff(samples[:, 0])
            if speeds.std() > SELF_MADE * swing.std():
                return True
    return False
