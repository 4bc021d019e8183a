"""Learns the video's delay and the lens's zoom in flight: when to fit them, and what to pass on."""

import math

from siamfcpp_ros.camera.fitting import MEMORY, Belief, CameraFit, Certainty, GimbalHistory, PictureSteps, camera_turns
from siamfcpp_ros.camera.frozen import TurnWatch
from siamfcpp_ros.camera.lens import horizontal_view
from siamfcpp_ros.camera.reports import LearntCamera, LensSource, PictureReport

GUESSED_VIEW = math.radians(45)  # stands in for a stated lens where there is none
RECENT = 2.5  # seconds of history in which a change is looked for
SETTLING_SECONDS = 3.0  # for which a new belief is refined at every check
EAGER_FITS = 60
LEAST_ZOOM = 0.7  # that is reckoned with before anything is known
WRONG_LENS, WRONG_SECONDS = 0.2, 6.0  # the share by which the picture must contradict it, and for how long


class FitSchedule:
    """Every frame counts at first. Later, fits that fail in smooth flight must not eat the processor."""

    def __init__(self) -> None:
        self.fits = 0  # since the camera was last known
        self.checked_at = self._refined_at = self._doubted_at = -math.inf

    def take_check(self, stamp: float, known: bool) -> bool:
        self.fits = 0 if known else self.fits
        if abs(stamp - self.checked_at) < (0.35 if known or self.fits > EAGER_FITS else 0.08):
            return False
        self.checked_at = stamp
        return True

    def take_refinement(self, stamp: float, known: bool) -> bool:
        if not known:
            self._doubted_at = stamp
        if abs(stamp - self._doubted_at) >= SETTLING_SECONDS and abs(stamp - self._refined_at) < 1.5:
            return False
        self._refined_at = stamp
        return True


class CameraLearner:
    """Angles that it is given are those of the stated lens."""

    def __init__(self, gimbal: GimbalHistory) -> None:
        self._gimbal, self._steps, self._schedule = gimbal, PictureSteps(), FitSchedule()
        self.freeze = TurnWatch(gimbal)
        self.picture: PictureReport | None = None
        self.belief = Belief()
        self._known: Belief | None = None  # the last that was known
        self._measured = self._confirmed = False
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
            return horizontal_view(2 * math.tan(GUESSED_VIEW / 2), self.belief.zoom)
        return horizontal_view(self.picture.image_width, self.stated_focal_length * self.belief.zoom)

    @property
    def is_confirmed(self) -> bool:
        """Whether the latest fit knew the delay and the zoom, rather than only an earlier one."""
        return self._confirmed and self.belief.certainty is Certainty.KNOWN

    @property
    def refutes_lens(self) -> bool:
        """Whether the picture has spoken against the stated lens for some time."""
        return self._schedule.checked_at - self._refuted_at > WRONG_SECONDS

    @property
    def trouble(self) -> str:
        if self.freeze.stalled:
            return "the picture is frozen: it stands still although the gimbal was told to turn"
        if self.refutes_lens and self.picture and self.picture.lens_source == LensSource.CALIBRATED:
            return "camera_info does not match the picture's motion, so track's bearings are wrong: is the lens zoomed?"
        return ""

    def readings(self, stated_delay: float) -> dict[str, object]:
        """For /diagnostics."""
        known = 1.0 if self.belief.certainty else math.nan
        return {
            "camera": self.belief.certainty.name.lower(),
            "delay_s": f"{known * (stated_delay + self.belief.delay):.3f}",
            "focal_length_px": f"{known * self.stated_focal_length * self.belief.zoom:.0f}",
            "horizontal_fov_deg": f"{known * math.degrees(self.view) if self.picture else math.nan:.2f}",
            "zoom": f"{known * self.belief.zoom if self.has_stated_lens else math.nan:.2f}",
            "frozen": self.freeze.stalled,
        }

    def learnt(self) -> LearntCamera:
        """What was last known. While that is in doubt, it is still a better guess than what was stated.

        Without the gimbal's reports, the figures also hold its own faults, so they are not passed on.
        """
        source = int(self.picture.lens_source if self.picture else LensSource.NO_LENS)
        if self._known is None or not self._measured:
            return LearntCamera(lens_source=source, frozen=self.freeze.frozen)
        delay, zoom = self._known[:2]
        focal_length = self.stated_focal_length * zoom
        return LearntCamera(delay, focal_length, zoom if self.has_stated_lens else math.nan, source, self.freeze.frozen)

    def see_picture(self, stamp: float, picture: PictureReport) -> None:
        last, self.picture = self.picture, picture
        if last is not None and _lens_setting(last) != _lens_setting(picture):
            self._start_afresh(zoom=1.0)
        self.freeze.see(stamp, picture.unchanged_seconds, self.belief.delay if self.belief.certainty else math.nan)
        right, up = -picture.shift_x / self.stated_focal_length, picture.shift_y / self.stated_focal_length
        usable = math.isfinite(right + up) and 0 < picture.shift_seconds < 1
        if self.freeze.stalled:
            self._steps.keep(-math.inf, stamp - picture.unchanged_seconds)
        elif usable and self._steps.background.add(stamp - picture.shift_seconds, stamp, right, up):
            self._learn(stamp)

    def see_target(self, start: float, end: float, azimuth_step: float, elevation_step: float) -> None:
        if not self.freeze.stalled and self._steps.target.add(start, end, -azimuth_step, -elevation_step):
            self._learn(end)

    def _start_afresh(self, zoom: float) -> None:
        self.belief = self.belief._replace(zoom=zoom, certainty=Certainty.UNKNOWN)
        self._known, self._refuted_at = None, math.inf
        self._steps.keep(math.inf)

    def _learn(self, stamp: float) -> None:
        if (measured := self._gimbal.is_measured(stamp - self.belief.delay)) != self._measured:
            self._measured = measured  # the delay of the reckoning is not that of the reports
            self._start_afresh(self.belief.zoom)
        known = self.belief.certainty is Certainty.KNOWN
        if not self._schedule.take_check(stamp, known):
            return
        if change := self._recent_change(stamp, known):  # the pilot zoomed, or the video fell behind
            self._steps.keep(stamp - RECENT / 2)
            self.belief = self.belief.revised(change._replace(certainty=Certainty.ROUGH), self.has_stated_lens)
        elif self._schedule.take_refinement(stamp, known):
            self._refine(stamp)

    def _recent_change(self, stamp: float, known: bool) -> CameraFit | None:
        fit = self._fit(stamp - RECENT, stamp, both=not known) if self.belief.certainty else None
        if known and self.belief.zoom == 1 and self.belief.is_contradicted_by(fit, self.has_stated_lens):
            fit = self._fit(stamp - RECENT, stamp, both=True)
        return fit if self.belief.is_contradicted_by(fit, self.has_stated_lens) else None

    def _refine(self, stamp: float) -> None:
        fit, old = self._fit(stamp - MEMORY, stamp, both=True), self.belief
        self._confirmed = fit is not None and fit.certainty is Certainty.KNOWN
        if fit is None:
            return
        self._schedule.fits += 1
        if fit.certainty and (fit.certainty >= old.certainty or old.is_contradicted_by(fit, self.has_stated_lens)):
            self.belief = old.revised(fit, self.has_stated_lens)
        elif not old.certainty and not fit.from_target:
            # A turn that has not shown in the picture yet says that the delay is at least that long.
            least = fit.alignment.least_delay(LEAST_ZOOM)
            self.belief = old._replace(delay=least if least > 0 else 0.0)
        if self.belief.certainty is Certainty.KNOWN:
            self._known = self.belief
            self._refuted_at = min(self._refuted_at, stamp) if abs(self.belief.zoom - 1) > WRONG_LENS else math.inf

    def _fit(self, since: float, until: float, both: bool) -> CameraFit | None:
        turns = camera_turns(self._gimbal, since, until, self._measured)
        return self._steps.fit(since, turns, self.belief, self.view, both)


def _lens_setting(picture: PictureReport) -> tuple[int, int, float]:
    """What a learnt zoom is relative to. A zoom that the camera itself states leaves it as it is."""
    typed = picture.stated_focal_length if picture.lens_source == LensSource.PARAMETER else 0.0
    return picture.lens_source, picture.image_width, typed
