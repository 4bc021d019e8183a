"""The lens as it is stated for a frame: by camera_info, by the camera's reported field of view, or by a parameter."""

import math
from collections import deque
from typing import TypeVar

from siamfcpp_ros.camera.lens import Lens, lens_from_view
from siamfcpp_ros.camera.reports import LensSource

CHANGES_KEPT = 64
SAME_ZOOM = 0.03  # focal lengths within this share of each other agree

Value = TypeVar("Value")


class LensChoice:
    """Keeps each change with its time, as a zoom's newest may be ahead of the frame being tracked.

    `at` may be called from any thread.
    """

    def __init__(self) -> None:
        self.mismatch = ""  # why the calibration does not suit the last frame
        self.calibrations: deque[tuple[int, Lens | None]] = deque(maxlen=CHANGES_KEPT)
        self._views: deque[tuple[int, float]] = deque(maxlen=CHANGES_KEPT)
        self._calibrated_view = math.nan  # the field of view that was reported when the calibration last changed

    def add_calibration(self, stamp_ns: int, lens: Lens | None) -> None:
        if self._views and not (self.calibrations and self.calibrations[-1][1] == lens):
            self._calibrated_view = self._views[-1][1]
        _note(self.calibrations, stamp_ns, lens)

    def add_view(self, now_ns: int, view: float) -> None:
        if not self._views:
            self._calibrated_view = view
        _note(self._views, now_ns, view)

    def at(self, stamp_ns: int, exposed_ns: int, size: tuple[int, int], typed: float) -> tuple[LensSource, Lens | None]:
        """`exposed_ns` is on the clock of `add_view`, and `typed` is the parameter's field of view, or 0."""
        lens = _in_force(self.calibrations, stamp_ns)
        self.mismatch = ""
        if lens is not None and lens.size != size:
            # Scaled or cropped? The two give different angles, and nothing says which.
            self.mismatch = f"it describes {lens.size[0]}x{lens.size[1]} images, but they are {size[0]}x{size[1]}"
            lens = None
        if (view := _in_force(self._views, exposed_ns)) is not None:
            reported = lens_from_view(size, view)
            # A calibration holds for one zoom. It gives way once the camera has zoomed away from it.
            zoomed = not math.isclose(view, self._calibrated_view, rel_tol=SAME_ZOOM)
            if lens is None or (zoomed and not math.isclose(lens.focal[0], reported.focal[0], rel_tol=SAME_ZOOM)):
                return LensSource.REPORTED, reported
        if lens is not None:
            return LensSource.CALIBRATED, lens
        return (LensSource.PARAMETER, lens_from_view(size, typed)) if typed else (LensSource.NO_LENS, None)


def _note(changes: deque[tuple[int, Value]], stamp_ns: int, value: Value) -> None:
    if changes and stamp_ns <= changes[-1][0]:  # unstamped, or a bag began again: it replaces all, in one step
        changes.extend([(stamp_ns, value)] * CHANGES_KEPT)
    elif not changes or value != changes[-1][1]:
        changes.append((stamp_ns, value))


def _in_force(changes: deque[tuple[int, Value]], stamp_ns: int) -> Value | None:
    known = tuple(changes)  # another thread may add one
    return next((value for since, value in reversed(known) if since <= stamp_ns), known[0][1] if known else None)
