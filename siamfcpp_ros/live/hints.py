"""What the tracker is told about a frame besides its pixels and its stamp."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.live.history import Shot
from siamfcpp_ros.tracking.tracker import LARGEST_ZOOM

CANDIDATE_SECONDS = 1.0  # for which a detector's boxes are worth a look


class Hints(NamedTuple):
    """The options of `Tracker.update`."""

    after_gap: bool = False
    zoom: float = 1.0
    candidates: tuple[Box, ...] = ()


class HintSource:
    """Works a frame's hints out against the last frame that the tracker saw, whichever were passed over since."""

    def __init__(self, gap_seconds: float, focal_length: Callable[[int, tuple[int, int]], float]) -> None:
        """`focal_length` takes a frame's stamp in nanoseconds and its size, and gives NaN if it is not known."""
        self._gap_seconds, self._focal_length = gap_seconds, focal_length
        self._seen_at = self._seen_focal = self._focal = math.nan
        self._offered: tuple[float, tuple[Box, ...]] = -math.inf, ()
        self._tried: object = None

    def offer(self, candidates: tuple[Box, ...]) -> None:
        """Replaces the detector's earlier boxes. Any thread may call this."""
        self._offered = time.monotonic(), candidates

    def started_on(self, shot: Shot) -> None:
        self._seen_at, self._seen_focal = shot.arrived, self._focal_length(shot.stamp_ns, shot.size)

    def for_frame(self, shot: Shot, interrupted: bool, searching: bool) -> Hints:
        """`interrupted` is a gap that is known already. Each set of candidates is given once, while `searching`."""
        # By arrival, since a step in the stamps may be only the camera's clock being set.
        after_gap = interrupted or shot.arrived - self._seen_at > self._gap_seconds
        self._focal = self._focal_length(shot.stamp_ns, shot.size)
        zoom = self._focal / self._seen_focal
        candidates: tuple[Box, ...] = ()
        if (offered := self._offered) is not self._tried and searching:
            self._tried = offered
            candidates = offered[1] if shot.arrived - offered[0] < CANDIDATE_SECONDS else ()
        return Hints(after_gap, zoom if 1 / LARGEST_ZOOM <= zoom <= LARGEST_ZOOM else 1.0, candidates)

    def tracked(self, shot: Shot) -> None:
        """The tracker has seen the frame that was last asked about."""
        self._seen_at, self._seen_focal = shot.arrived, self._focal
