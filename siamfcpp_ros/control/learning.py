"""Learns the video's delay and the lens's zoom in flight, from the picture's motion against the gimbal's."""

import enum
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from siamfcpp_ros.camera.lens import horizontal_view, shift_stretch
from siamfcpp_ros.camera.picture import DUPLICATE_SECONDS, FROZEN_AFTER, LearntCamera, LensSource, PictureReport
from siamfcpp_ros.control.alignment import Alignment, align
from siamfcpp_ros.control.pointing import Pointing
from siamfcpp_ros.control.series import interpolate

TRIAL_DELAYS = np.arange(-30, 61) * 0.02
GUESSED_VIEW = math.radians(45)  # stands in for a stated lens where there is none
JITTER = math.radians(0.15)
LONG_SECONDS, SHORT_SECONDS = 12.0, 2.5  # the history for precision, and that for noticing a change
BACKGROUND_STEP, TARGET_STEP = 0.12, 0.09  # the least seconds of a sample
SETTLING_SECONDS = 3.0  # for which a new belief is refined at every check
EAGER_CHECKS = 60
TURN_STEP = 0.01
LEAST_EXPLAINED = 0.4
REFUTED = 25.0  # the chi-square at which a belief is given up
TARGET_DOUBT = 2.5  # times as much from the target, whose own motion the camera copies
LEAST_ZOOM = 0.7  # that is reckoned with before anything is known
MOST_PARALLAX = 2.0  # a zoom beyond this is not the ground's own motion
FALSE_MATCH, MOST_FALSE = 4.0, 0.2  # times the median miss, and the share of the steps
SAME_DELAY = 0.005
SAME_ZOOM, TARGET_ZOOM = 0.05, 0.25  # the background's shift, and the target's first word, are no more exact
WRONG_LENS, WRONG_SECONDS = 0.2, 6.0  # the share by which the picture must contradict it, and for how long
FROZEN_TURN = 0.006  # image widths that the gimbal must have turned with no change in the picture
USUAL_DELAYS = np.arange(-3, 7) * 0.1  # of a picture that has not yet shown its own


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


class Steps:
    """How far the camera seems to have turned, right and up, over recent spans of time."""

    def __init__(self, least_seconds: float) -> None:
        self._least = least_seconds
        self._rows: deque[list[float]] = deque(maxlen=round(LONG_SECONDS / least_seconds))
        self._open: list[float] | None = None

    def add(self, start: float, end: float, right: float, up: float) -> bool:
        """Joins short steps. Returns whether that completed a sample."""
        if self._rows and end < self._rows[-1][1]:  # time went back
            self.forget(math.inf)
        if self._open is not None and abs(self._open[1] - start) < 2e-3:
            start, right, up = self._open[0], self._open[2] + right, self._open[3] + up
        self._open = [start, end, right, up]
        if end - start < self._least:
            return False
        self._rows.append(self._open)
        self._open = None
        return True

    def forget(self, before: float) -> None:
        while self._rows and self._rows[0][0] < before:
            self._rows.popleft()

    def since(self, time: float) -> np.ndarray:
        return np.array([row for row in self._rows if row[0] >= time]).reshape(-1, 4)


class CameraLearner:
    """The background is the better witness. Over water or sky, the target's own jumps in the picture serve instead.

    Angles that it is given are those of the stated lens. `zoom` is the true focal length over the stated one, and
    `delay` is a frame's stamp minus the time of its exposure on the clock of `Pointing`.
    """

    def __init__(self, pointing: Pointing) -> None:
        self._pointing = pointing
        self.delay, self.zoom = 0.0, 1.0
        self._fitted_zoom, self._checks = 1.0, 0
        self.certainty = Certainty.UNKNOWN
        self.frozen = False
        self.picture: PictureReport | None = None
        self._background, self._target = Steps(BACKGROUND_STEP), Steps(TARGET_STEP)
        self._measured = self._confirmed = False
        self._known: tuple[float, float] | None = None  # the delay and the zoom, as they were last known
        self._checked_at = self._refined_at = self._doubted_at = -math.inf
        self._refuted_at = math.inf

    @property
    def has_stated_lens(self) -> bool:
        return self.picture is None or self.picture.lens_source != LensSource.NO_LENS

    @property
    def stated_focal_length(self) -> float:
        """In pixels. It is a guess where no lens is stated."""
        if self.picture is None:
            return math.nan
        stated = self.picture.stated_focal_length
        return stated if stated > 0 else self.picture.image_width / 2 / math.tan(GUESSED_VIEW / 2)

    @property
    def view(self) -> float:
        """The believed horizontal field of view."""
        if self.picture is None:
            return horizontal_view(2 * math.tan(GUESSED_VIEW / 2), self.zoom)
        return horizontal_view(self.picture.image_width, self.stated_focal_length * self.zoom)

    @property
    def is_confirmed(self) -> bool:
        """Whether the latest fit knew the delay and the zoom, rather than only an earlier one."""
        return self._confirmed and self.certainty is Certainty.KNOWN

    @property
    def refutes_lens(self) -> bool:
        """Whether the picture has spoken against the stated lens for some time."""
        return self._checked_at - self._refuted_at > WRONG_SECONDS

    def learnt(self) -> LearntCamera:
        """What was last known. While that is in doubt, it is still a better guess than what was stated.

        Without the gimbal's reports, the figures also hold its own faults, so they are not passed on.
        """
        source = int(self.picture.lens_source if self.picture else LensSource.NO_LENS)
        if self._known is None or not self._measured:
            return LearntCamera(lens_source=source, frozen=self.frozen)
        delay, zoom = self._known
        focal_length = self.stated_focal_length * zoom
        return LearntCamera(delay, focal_length, zoom if self.has_stated_lens else math.nan, source, self.frozen)

    def see_picture(self, stamp: float, picture: PictureReport) -> None:
        last, self.picture = self.picture, picture
        if last is not None and _lens_setting(last) != _lens_setting(picture):
            self.zoom = 1.0
            self._start_afresh()
        unchanged = picture.unchanged_seconds
        self.frozen = unchanged >= FROZEN_AFTER and (self.frozen or self._has_turned(stamp, unchanged))
        right, up = -picture.shift_x / self.stated_focal_length, picture.shift_y / self.stated_focal_length
        usable = math.isfinite(right + up) and 0 < picture.shift_seconds < 1 and not self._repeats
        if usable and self._background.add(stamp - picture.shift_seconds, stamp, right, up):
            self._learn(stamp)

    def see_target(self, start: float, end: float, azimuth_step: float, elevation_step: float) -> None:
        if not self._repeats and self._target.add(start, end, -azimuth_step, -elevation_step):
            self._learn(end)

    @property
    def _repeats(self) -> bool:
        return self.picture is not None and self.picture.unchanged_seconds > DUPLICATE_SECONDS

    def _start_afresh(self) -> None:
        self.certainty, self._known, self._refuted_at = Certainty.UNKNOWN, None, math.inf
        self._forget(math.inf)

    def _forget(self, before: float) -> None:
        self._background.forget(before)
        self._target.forget(before)

    def _has_turned(self, stamp: float, seconds: float) -> bool:
        """Whether the picture should have moved in its last `seconds`, whichever delay is the true one."""
        delays = self.delay + np.array([-0.06, 0, 0.06]) if self.certainty else USUAL_DELAYS
        times, turns = self._turns(stamp - min(seconds, SHORT_SECONDS), stamp)
        moments = stamp - delays[:, None] - np.linspace(0, min(seconds, SHORT_SECONDS), 9)
        return bool(np.ptp(interpolate(moments, times, turns), axis=1).max(axis=1).min() > FROZEN_TURN * self.view)

    def _learn(self, stamp: float) -> None:
        if (measured := self._pointing.is_measured(stamp - self.delay)) != self._measured:
            self._measured = measured  # the delay of the reckoning is not that of the reports
            self._start_afresh()
        known = self.certainty is Certainty.KNOWN
        # Every frame counts at first. Later, fits that fail in smooth flight must not eat the processor.
        self._checks = 0 if known else self._checks
        if abs(stamp - self._checked_at) < (0.35 if known or self._checks > EAGER_CHECKS else 0.08):
            return
        self._checked_at = stamp
        if self.certainty:
            fit = self._fit(stamp - SHORT_SECONDS, stamp, both=not known)
            if known and self.zoom == 1 and fit is not None and fit.certainty and self._is_contradicted_by(fit):
                fit = self._fit(stamp - SHORT_SECONDS, stamp, both=True)
            if fit is not None and fit.certainty and self._is_contradicted_by(fit):
                # The pilot zoomed, or the video fell behind.
                self._forget(stamp - SHORT_SECONDS / 2)
                self._believe(fit._replace(certainty=Certainty.ROUGH))
                return
        if not known:
            self._doubted_at = stamp
        if abs(stamp - self._doubted_at) < SETTLING_SECONDS or abs(stamp - self._refined_at) >= 1.5:
            self._refined_at = stamp
            fit = self._fit(stamp - LONG_SECONDS, stamp, both=True)
            self._confirmed = fit is not None and fit.certainty is Certainty.KNOWN
            if fit is None:
                return
            self._checks += 1
            if fit.certainty and (fit.certainty >= self.certainty or self._is_contradicted_by(fit)):
                self._believe(fit)
            elif not self.certainty and not fit.from_target:
                # A turn that has not shown in the picture yet says that the delay is at least that long.
                least = fit.alignment.least_delay(LEAST_ZOOM)
                self.delay = least if least > 0 else 0.0

    def _is_contradicted_by(self, fit: CameraFit) -> bool:
        found = fit.alignment
        zoomed = math.log((1 if fit.as_stated and self.has_stated_lens else found.scale) / self.zoom)
        differs = abs(found.delay - self.delay) > 0.07 or (zoomed if fit.from_target else abs(zoomed)) > 0.2
        return differs and found.misfit(self.delay, self.zoom) > REFUTED * (TARGET_DOUBT if fit.from_target else 1)

    def _believe(self, fit: CameraFit) -> None:
        found = fit.alignment
        if fit.from_target and fit.certainty is Certainty.ROUGH and found.misfit(self.delay, self.zoom) < REFUTED:
            return
        # A first fit can be sure and wrong, so it takes a second one that agrees.
        agrees = abs(found.delay - self.delay) < 0.045 and abs(found.scale / self._fitted_zoom - 1) < 0.15
        self.certainty = fit.certainty if self.certainty and agrees else Certainty.ROUGH
        self.delay, self._fitted_zoom = found.fine_delay if abs(found.fine_delay) > SAME_DELAY else 0.0, found.scale
        sure = self.certainty is Certainty.KNOWN
        least_change = TARGET_ZOOM if fit.from_target and not (sure and found.scale > 1) else SAME_ZOOM
        as_stated = fit.as_stated or abs(found.scale - 1) < max(least_change, found.scale_spread * found.scale)
        if self.has_stated_lens and as_stated:
            self.zoom = 1.0  # what was stated stands unless the picture speaks against it
        elif sure:
            self.zoom = found.scale
        else:
            # Too low a zoom raises the gain, and motion that the camera copies from elsewhere errs that way.
            highest = math.inf if fit.from_target else found.scale * (1 + found.scale_spread / 2)
            self.zoom = max(found.scale, min(self.zoom, highest, 1.0))
        if sure:
            self._known = self.delay, self.zoom
            self._refuted_at = min(self._refuted_at, self._checked_at) if abs(self.zoom - 1) > WRONG_LENS else math.inf

    def _fit(self, since: float, until: float, both: bool) -> CameraFit | None:
        """The background's word, or the target's if it is alone or, with `both`, the only sure one.

        From an aircraft that keeps up with its target, the ground moves along with the gimbal's turns, so the
        background errs high. The target errs low. So the stated lens stands if either of them bears it out.
        """
        times, turns = self._turns(since, until)
        best = None
        if np.ptp(turns, axis=0).max() < JITTER:
            return None
        for steps in self._background, self._target:
            if len(rows := steps.since(since)) < 2:
                continue
            ends = interpolate(rows[:, :2, None] - TRIAL_DELAYS, times, turns)
            trials = (ends[:, 1] - ends[:, 0]) * (shift_stretch(self.view) if steps is self._background else 1)
            if self.certainty is Certainty.KNOWN:
                kept = _inliers(rows, self.zoom * trials[:, np.abs(TRIAL_DELAYS - self.delay).argmin()])
                rows, trials = rows[kept], trials[kept]
            found = align(rows[:, :2], rows[:, 2:], trials, TRIAL_DELAYS, JITTER * min(self.zoom, 4))
            certainty = _certainty(found) if len(rows) > 2 else Certainty.UNKNOWN
            if best is None or (certainty is Certainty.KNOWN and best.certainty is not Certainty.KNOWN):
                best = CameraFit(found, certainty, steps is self._target)
            if certainty is Certainty.KNOWN and abs(found.scale - 1) < SPREADS[certainty][1]:
                return best._replace(as_stated=True)
            if not both or (certainty is Certainty.KNOWN and found.scale > MOST_PARALLAX):
                break
        return best

    def _turns(self, since: float, until: float) -> tuple[np.ndarray, np.ndarray]:
        """The camera's summed turn about its own axes, right and up, over all that these stamps may show."""
        times = np.arange(since - TRIAL_DELAYS[-1], until - TRIAL_DELAYS[0], TURN_STEP)
        angles = self._pointing.angles(times)
        yaw, pitch, roll = np.diff(angles, axis=0, prepend=angles[:1]).T
        if not self._measured:  # the true pitch is unknown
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


def _lens_setting(picture: PictureReport) -> tuple[int, int, float]:
    """What a learnt zoom is relative to. A zoom that the camera itself states leaves it as it is."""
    typed = picture.stated_focal_length if picture.lens_source == LensSource.PARAMETER else 0.0
    return picture.lens_source, picture.image_width, typed
