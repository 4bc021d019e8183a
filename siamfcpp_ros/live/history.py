"""The last few seconds of frames, so that a target can be chosen on the one that the operator saw."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import State
from siamfcpp_ros.imaging.drawing import Overview
from siamfcpp_ros.imaging.frame import Frame

# A stamp this little after the newest frame's means "now". Any later, and it is from another clock.
FUTURE_TOLERANCE = 1.0
REMEMBERED_STAMPS = 4096


@dataclass(frozen=True)
class Shot:
    """A frame as it arrived."""

    number: int  # in the order of arrival
    stamp_ns: int
    arrived: float  # time.monotonic()
    size: tuple[int, int]
    byte_count: int
    decode: Callable[[], Frame]  # not the frame itself, which would keep a compressed image's pixels
    header: Any = None

    @property
    def stamp(self) -> float:
        """In seconds, by the arithmetic that a bag's replay uses."""
        seconds, nanoseconds = divmod(self.stamp_ns, 10**9)
        return seconds + nanoseconds * 1e-9


class History:
    """Always holds the newest frame, whatever the bounds. Any thread may use it."""

    def __init__(self, seconds: float, byte_limit: int) -> None:
        self._seconds, self._byte_limit = seconds, byte_limit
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

    def stamped(self, stamp_ns: int) -> Shot:
        """The nearest in stamp, as the very frame may not have reached us."""
        shots = self._newest_first()
        age = (shots[0].stamp_ns - stamp_ns) / 1e9
        if stamp_ns < shots[-1].stamp_ns:
            raise _too_old(age, (shots[0].stamp_ns - shots[-1].stamp_ns) / 1e9)
        if age < -FUTURE_TOLERANCE:
            raise UserError(f"the stamp is {-age:.2f} s after the newest frame's: give an image's stamp, or zero")
        return min(shots, key=lambda shot: abs(shot.stamp_ns - stamp_ns))

    def shown_at(self, moment: float) -> Shot:
        """The one that was the newest at `moment`, on the clock of `arrived`."""
        shots = self._newest_first()
        for shot in shots:
            if shot.arrived <= moment:
                return shot
        raise _too_old(shots[0].arrived - moment, shots[0].arrived - shots[-1].arrived)

    def _newest_first(self) -> list[Shot]:
        with self._lock:
            if not self._shots:
                raise UserError("no frame has arrived yet")
            return list(reversed(self._shots))


def _too_old(age: float, held: float) -> UserError:
    return UserError(
        f"that frame is {age:.2f} s old, which is older than the history of {held:.2f} s"
        " (see history_seconds and history_megabytes)"
    )
