"""Fits the video's delay and the lens's zoom to how the picture moved while the gimbal turned."""

import enum
import math
from collections import deque
from typing import NamedTuple, Protocol

import numpy as np

from siamfcpp_ros.camera.alignment import Alignment, align
from siamfcpp_ros.camera.lens import shift_stretch
from siamfcpp_ros.geometry.series import interpolate

TRIAL_DELAYS = np.arange(-30, 61) * 0.02
JITTER = math.radians(0.15)
MEMORY = 12.0  # seconds
BACKGROUND_STEP, TARGET_STEP = 0.12, 0.09  # the least seconds of a sample
TURN_STEP = 0.01
LEAST_EXPLAINED = 0.4
REFUTED = 25.0  # the chi-square at which a belief is given up
TARGET_DOUBT = 2.5  # times as much from the target, whose own motion the camera copies
MOST_PARALLAX = 2.0  # a zoom beyond this is not the ground's own motion
FALSE_MATCH, MOST_FALSE = 4.0, 0.2  # times the median miss, and the share of the steps
SAME_DELAY = 0.005
SAME_ZOOM, TARGET_ZOOM = 0.05, 0.25  # the background's shift, and the target's first word, are no more exact


class GimbalHistory(Protocol):
    def angles(self, times: np.ndarray) -> np.ndarray: ...
    def is_measured(self, time: float) -> bool: ...
    def has_reported(self, since: float, until: float) -> bool: ...


class Certainty(enum.IntEnum):
    UNKNOWN = 0
    ROUGH = 1
    KNOWN = 2


# The most by which the delay, in seconds, and the zoom, as a share, may be off.
SPREADS = {Certainty.KNOWN: (0.045, 0.12), Certainty.ROUGH: (0.13, 0.45)}


class CameraFit(NamedTuple):
    alignment: Alignment
    certainty: Certainty
    from_target: bool
    as_stated: bool = False  # either witness is sure that the stated lens is about right


class Belief(NamedTuple):
    delay: float = 0.0  # a frame's stamp minus the time of its exposure on the gimbal's clock
    zoom: float = 1.0  # the true focal length over the stated one
    certainty: Certainty = Certainty.UNKNOWN
    fitted_zoom: float = 1.0  # as the last fit had it, before the stated lens was given the benefit of the doubt

    def is_contradicted_by(self, fit: CameraFit | None, has_stated_lens: bool) -> bool:
        if fit is None or not fit.certainty:
            return False
        found = fit.alignment
        zoomed = math.log((1 if fit.as_stated and has_stated_lens else found.scale) / self.zoom)
        differs = abs(found.delay - self.delay) > 0.07 or (zoomed if fit.from_target else abs(zoomed)) > 0.2
        return differs and found.misfit(self.delay, self.zoom) > REFUTED * (TARGET_DOUBT if fit.from_target else 1)

    def revised(self, fit: CameraFit, has_stated_lens: bool) -> "Belief":
        found = fit.alignment
        if fit.from_target and fit.certainty is Certainty.ROUGH and found.misfit(self.delay, self.zoom) < REFUTED:
            return self
        # A first fit can be sure and wrong, so it takes a second one that agrees.
        agrees = abs(found.delay - self.delay) < 0.045 and abs(found.scale / self.fitted_zoom - 1) < 0.15
        certainty = fit.certainty if self.certainty and agrees else Certainty.ROUGH
        sure = certainty is Certainty.KNOWN
        least_change = TARGET_ZOOM if fit.from_target and not (sure and found.scale > 1) else SAME_ZOOM
        as_stated = fit.as_stated or abs(found.scale - 1) < max(least_change, found.scale_spread * found.scale)
        if has_stated_lens and as_stated:
            zoom = 1.0  # what was stated stands unless the picture speaks against it
        elif sure:
            zoom = found.scale
        else:
            # Too low a zoom raises the gain, and motion that the camera copies from elsewhere errs that way.
            highest = math.inf if fit.from_target else found.scale * (1 + found.scale_spread / 2)
            zoom = max(found.scale, min(self.zoom, highest, 1.0))
        return Belief(found.fine_delay if abs(found.fine_delay) > SAME_DELAY else 0.0, zoom, certainty, found.scale)


class Steps:
    """How far the camera seems to have turned, right and up, over recent spans of time."""

    def __init__(self, least_seconds: float) -> None:
        self._least = least_seconds
        self._rows: deque[list[float]] = deque(maxlen=round(MEMORY / least_seconds))
        self._open: list[float] | None = None

    def add(self, start: float, end: float, right: float, up: float) -> bool:
        """Joins short steps. Returns whether that completed a sample."""
        if self._rows and end < self._rows[-1][1]:  # time went back
            self.keep(math.inf)
        if self._open is not None and abs(self._open[1] - start) < 2e-3:
            start, right, up = self._open[0], self._open[2] + right, self._open[3] + up
        self._open = [start, end, right, up]
        if end - start < self._least:
            return False
        self._rows.append(self._open)
        self._open = None
        return True

    def keep(self, since: float, until: float = math.inf) -> None:
        self._rows = deque((row for row in self._rows if since <= row[0] and row[1] <= until), self._rows.maxlen)

    def since(self, time: float) -> np.ndarray:
        return np.array([row for row in self._rows if row[0] >= time]).reshape(-1, 4)


class PictureSteps:
    """The background tells best how the camera turned. Over water or sky, the target's jumps in the picture serve."""

    def __init__(self) -> None:
        self.background, self.target = Steps(BACKGROUND_STEP), Steps(TARGET_STEP)

    def keep(self, since: float, until: float = math.inf) -> None:
        self.background.keep(since, until)
        self.target.keep(since, until)

    def fit(
        self, since: float, turns: tuple[np.ndarray, np.ndarray], belief: Belief, view: float, both: bool
    ) -> CameraFit | None:
        """The background's word, or the target's if it is alone or, with `both`, the only sure one.

        From an aircraft that keeps up with its target, the ground moves along with the gimbal's turns, so the
        background errs high. The target errs low. So the stated lens stands if either of them bears it out.
        """
        best = None
        if np.ptp(turns[1], axis=0).max() < JITTER:
            return None
        for steps in self.background, self.target:
            if len(rows := steps.since(since)) < 2:
                continue
            ends = interpolate(rows[:, :2, None] - TRIAL_DELAYS, *turns)
            trials = (ends[:, 1] - ends[:, 0]) * (shift_stretch(view) if steps is self.background else 1)
            if belief.certainty is Certainty.KNOWN:
                kept = _inliers(rows, belief.zoom * trials[:, np.abs(TRIAL_DELAYS - belief.delay).argmin()])
                rows, trials = rows[kept], trials[kept]
            found = align(rows[:, :2], rows[:, 2:], trials, TRIAL_DELAYS, JITTER * min(belief.zoom, 4))
            certainty = _certainty(found) if len(rows) > 2 else Certainty.UNKNOWN
            if best is None or (certainty is Certainty.KNOWN and best.certainty is not Certainty.KNOWN):
                best = CameraFit(found, certainty, steps is self.target)
            if certainty is Certainty.KNOWN and abs(found.scale - 1) < SPREADS[certainty][1]:
                return best._replace(as_stated=True)
            if not both or (certainty is Certainty.KNOWN and found.scale > MOST_PARALLAX):
                break
        return best


def camera_turns(gimbal: GimbalHistory, since: float, until: float, measured: bool) -> tuple[np.ndarray, np.ndarray]:
    """The camera's summed turn about its own axes, right and up, over all that these stamps may show."""
    times = np.arange(since - TRIAL_DELAYS[-1], until - TRIAL_DELAYS[0], TURN_STEP)
    angles = gimbal.angles(times)
    yaw, pitch, roll = np.diff(angles, axis=0, prepend=angles[:1]).T
    if not measured:  # the true pitch is unknown
        return times, angles[:, :2]
    right = yaw * np.cos(angles[:, 1]) * np.cos(angles[:, 2]) + roll * np.sin(angles[:, 1])
    return times, np.column_stack([right, pitch + yaw * np.sin(angles[:, 2])]).cumsum(axis=0)


def _inliers(rows: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Leaves out a few steps that are far from what is believed. One false match could bend a short fit its way."""
    seconds = (rows[:, 1] - rows[:, 0])[:, None]
    residuals = rows[:, 2:] - expected
    misses = np.linalg.norm(residuals - np.median(residuals / seconds, axis=0) * seconds, axis=1)
    return misses <= max(FALSE_MATCH * np.median(misses), np.quantile(misses, 1 - MOST_FALSE), JITTER)


def _certainty(fit: Alignment) -> Certainty:
    if fit.explained >= LEAST_EXPLAINED and fit.significance >= REFUTED:
        for certainty, (delay, zoom) in SPREADS.items():
            if fit.delay_spread <= delay and fit.scale_spread <= zoom:
                return certainty
    return Certainty.UNKNOWN
