"""The last few seconds of frames, so that a target can be chosen on the one that the operator saw."""

import itertools
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import State
from siamfcpp_ros.imaging.drawing import Overview
from siamfcpp_ros.imaging.frame import Frame

# A stamp this little after the newest frame's means "now". Any later, and it is from another clock.
FUTURE_TOLERANCE = 1.0
REMEMBERED_STAMPS = 4096

shot_numbers = itertools.count(1)


def seconds(stamp_ns: int) -> float:
    """The node and a bag's replay must agree on this to the last bit."""
    whole, nanoseconds = divmod(int(stamp_ns), 10**9)
    return whole + nanoseconds * 1e-9


class Shot(NamedTuple):
    """A frame as it arrived."""

    number: int  # in the order of arrival
    stamp_ns: int
    arrived: float  # time.monotonic()
    size: tuple[int, int]
    byte_count: int
    decode: Callable[[], Frame]  # not the frame itself, which would keep a compressed image's pixels
    header: Any = None


def shot_of(header: Any, stamp_ns: int, frame: Frame, arrived: float, bytes_a_pixel: float) -> Shot:
    """Of a frame that is decoded already."""
    size, byte_count = (frame.width, frame.height), round(frame.width * frame.height * bytes_a_pixel)
    return Shot(next(shot_numbers), stamp_ns, arrived, size, byte_count, lambda: frame, header)


class History:
    """Always holds the newest frame, whatever the bounds. Any thread may use it."""

    def __init__(self, span: float, byte_limit: int) -> None:
        self._seconds, self._byte_limit = span, byte_limit
        self._shots: deque[Shot] = deque()
        self._stamps: deque[int] = deque(maxlen=REMEMBERED_STAMPS)
        self._shown: deque[tuple[int, Overview]] = deque(maxlen=REMEMBERED_STAMPS)  # by the number of the frame
        self._lock = threading.Lock()
        self.byte_count = 0

    def add(self, shot: Shot) -> None:
        with self._lock:
            shots = self._shots
            # Frames from before a bag looped, or the camera changed, do not lead up to this one.
            unrelated = bool(shots) and (shot.stamp_ns < shots[-1].stamp_ns or shot.size != shots[-1].size)
            shots.append(shot)
            self._stamps.append(shot.stamp_ns)
            self.byte_count += shot.byte_count
            while len(shots) > 1 and (
                unrelated or self.byte_count > self._byte_limit or shot.arrived - shots[0].arrived > self._seconds
            ):
                self.byte_count -= shots.popleft().byte_count

    def clear(self) -> None:
        with self._lock:
            self._shots.clear()
            self.byte_count = 0

    def had(self, stamp_ns: int) -> bool:
        """Whether a recent frame had this very stamp, even one that is no longer held."""
        with self._lock:
            return stamp_ns in self._stamps

    def between(self, first: Shot, last: Shot) -> list[Shot]:
        """Those after `first`, up to and including `last`."""
        with self._lock:
            return [shot for shot in self._shots if first.number < shot.number <= last.number]

    def note(self, shot: Shot, overview: Overview) -> None:
        self._shown.append((shot.number, overview))

    def shown_on(self, shot: Shot) -> Overview:
        """What was reported of this frame, or of the last one before it that was not passed over."""
        earlier = (overview for number, overview in reversed(self._shown.copy()) if number <= shot.number)
        return next(earlier, Overview(State.IDLE))

    def find(self, stamp_ns: int, moment: float) -> Shot:
        """The nearest in stamp, as the very frame may not have reached us. Without a stamp, the one that was the newest
        at `moment`, on the clock of `arrived`.
        """
        with self._lock:
            shots = list(self._shots)
        if not shots:
            raise UserError("no frame has arrived yet")
        # How long after the wanted frame each one came.
        later = [(shot.stamp_ns - stamp_ns) / 1e9 if stamp_ns else shot.arrived - moment for shot in shots]
        if later[0] > 0:
            raise UserError(
                f"that frame is {later[-1]:.2f} s old, which is older than the history of {later[-1] - later[0]:.2f} s"
                " (see history_seconds and history_megabytes)"
            )
        if stamp_ns and later[-1] < -FUTURE_TOLERANCE:
            raise UserError(f"the stamp is {-later[-1]:.2f} s after the newest frame's: give an image's stamp, or zero")
        return shots[min(reversed(range(len(shots))), key=lambda at: (not stamp_ns and later[at] > 0, abs(later[at])))]
