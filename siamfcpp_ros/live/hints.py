"""What the tracker is told about a frame besides its pixels and its stamp."""

import math
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.live.history import Shot
from siamfcpp_ros.tracking.tracker import LARGEST_ZOOM

CANDIDATE_SECONDS = 1.0  # for which a detector's boxes are worth a look
CLICKABLE_SECONDS = 0.2  # between a frame and the boxes that a click on it may take
REMEMBERED_OFFERS = 256


class Hints(NamedTuple):
    """The options of `Tracker.update`."""

    after_gap: bool = False
    zoom: float = 1.0
    candidates: tuple[Box, ...] = ()


class Seen(NamedTuple):
    """A frame that a target has seen."""

    arrived: float
    focal_length: float


class _Offer(NamedTuple):
    arrived: float
    stamp_ns: int
    boxes: tuple[Box, ...]


class HintSource:
    def __init__(self, gap_seconds: float, focal_length: Callable[[int, tuple[int, int]], float]) -> None:
        """`focal_length` takes a frame's stamp in nanoseconds and its size, and gives NaN if it is not known."""
        self._gap_seconds, self._focal_length = gap_seconds, focal_length
        self._offers = deque([_Offer(-math.inf, -(10**18), ())], REMEMBERED_OFFERS)
        self._tried: object = None

    def offer(self, candidates: tuple[Box, ...], stamp_ns: int = 0) -> None:
        """A detector's boxes. Any thread may call this, and `candidates_on`."""
        self._offers.append(_Offer(time.monotonic(), stamp_ns, candidates))

    def candidates_on(self, shot: Shot) -> tuple[Box, ...]:
        """Those with the frame's stamp, or else those nearest to it in stamp or in arrival."""

        def apart(offer: _Offer) -> float:
            by_stamp = abs(offer.stamp_ns - shot.stamp_ns) / 1e9 if shot.stamp_ns else math.inf
            return min(by_stamp, abs(offer.arrived - shot.arrived))

        nearest = min(reversed(self._offers.copy()), key=apart)
        return nearest.boxes if apart(nearest) <= CLICKABLE_SECONDS else ()

    def seen(self, shot: Shot) -> Seen:
        return Seen(shot.arrived, self._focal_length(shot.stamp_ns, shot.size))

    def between(self, before: Seen, now: Seen, interrupted: bool, searching: bool) -> Hints:
        """`interrupted` is a gap that is known already. The newest candidates are given once, while `searching`."""
        # By arrival, since a step in the stamps may be only the camera's clock being set.
        after_gap = interrupted or now.arrived - before.arrived > self._gap_seconds
        zoom = now.focal_length / before.focal_length
        offer = self._offers[-1]
        due = searching and offer is not self._tried and now.arrived - offer.arrived < CANDIDATE_SECONDS
        self._tried = offer if due else self._tried
        return Hints(after_gap, zoom if 1 / LARGEST_ZOOM <= zoom <= LARGEST_ZOOM else 1.0, offer.boxes if due else ())
