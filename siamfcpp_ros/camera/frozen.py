"""Tells a frozen picture from a still scene.

The pixels cannot: a codec may repeat a still scene exactly, and a frozen picture that is encoded anew differs from
frame to frame. So the tracker node says for how long the picture has stood still, and the follower, which knows how the
gimbal has turned, says whether it should have moved.
"""

import enum
import math

import numpy as np

from siamfcpp_ros.camera.fitting import TRIAL_DELAYS, GimbalHistory, camera_turns
from siamfcpp_ros.estimate import Box, Estimate
from siamfcpp_ros.geometry.series import interpolate
from siamfcpp_ros.imaging.frame import Frame

FROZEN_AFTER = 0.3  # seconds of repeats; a slow camera behind a fast driver repeats for less
BRISK_SPEED = 0.02  # image widths a second, from which nothing real stops dead within one frame
BRISK_SECONDS = 0.5  # for which that speed must have lasted, so that one jump does not count
DUPLICATE_SECONDS = 0.15  # a shorter run of repeats is no stop
POINTS = 32  # along each side of the picture and of the target, at which two frames are compared
SMALL_SHIFT = 3  # pixels, for each 640 of a wider picture
MOST_NOISE = 12  # grey levels by which encoding changes a picture
# A turn that must show. A gimbal that stares at the ground from a moving aircraft makes a smaller one unseen.
FROZEN_TURN = math.radians(1)
LOOK_BACK = 2.5  # seconds
USUAL_DELAY = 0.65  # the most that the follower waits for a picture whose delay is unknown, before it stops


class Repeat(enum.IntEnum):
    NO = 0
    NEARLY = 1  # but for noise, the picture is as it was when it last moved
    EXACTLY = 2  # it is the last frame again


class RepeatFinder:
    def __init__(self) -> None:
        self._last: tuple[Frame, bytes] | None = None
        self._box: Box | None = None
        self._moved_to = np.zeros(0, np.int16)  # a grid of the picture's points

    def compare(self, frame: Frame, box: Box) -> Repeat:
        """`frame` is kept until the next call, and must not be written to."""
        probe = frame.probe()
        last, self._last = self._last, (frame, probe)
        if math.isfinite(sum(box)):
            self._box = box
        # The probe alone proves nothing: a blank sky, or a fixed camera's codec, repeats it while the target moves on.
        if last and last[1] == probe and (target := self._box) and _patch(last[0], target) == _patch(frame, target):
            return Repeat.EXACTLY
        grid = _grid(frame, 0)
        # A picture stands still if a small shift would have changed it far more. A blank one tells nothing.
        change = _difference(grid, self._moved_to) if grid.shape == self._moved_to.shape else math.inf
        if change < MOST_NOISE and 2 * max(change, 1) < _difference(grid, _grid(frame, SMALL_SHIFT)):
            return Repeat.NEARLY
        self._moved_to = grid
        return Repeat.NO


def _patch(frame: Frame, box: Box) -> bytes:
    step = max(box.width, box.height, POINTS) / POINTS
    left, top = (middle - step * POINTS / 2 for middle in box.centre)
    return frame.sample(left, top, step, (POINTS, POINTS), (0, 0, 0)).tobytes()


def _grid(frame: Frame, shift: float) -> np.ndarray:
    step = max(frame.width // POINTS, 1)
    corner, size = step // 2 + round(shift * max(frame.width / 640, 1)), (POINTS, max(frame.height // step, 1))
    return frame.sample(corner, corner, step, size, (0, 0, 0))[..., 1].astype(np.int16).ravel()


def _difference(one: np.ndarray, other: np.ndarray) -> int:
    """The upper quartile, which a burnt-in crosshair or clock does not reach."""
    rank = len(one) * 3 // 4
    return int(np.partition(np.abs(one - other), rank)[rank])


class FreezeWatch:
    """The tracker node's side. Without the follower's word, only exact repeats after brisk motion are a freeze."""

    def __init__(self) -> None:
        self.frozen = False
        self.unchanged_seconds = 0.0
        self._moved_at = self._changed_at = self._confirmed_at = -math.inf
        self._brisk_since = math.inf
        self._background_speed = 0.0

    def confirm(self, stamp: float) -> None:
        """The follower says that the frame with this stamp was frozen."""
        self._confirmed_at = stamp

    def see(self, stamp: float, estimate: Estimate, repeat: Repeat, width: int) -> None:
        if not -math.inf < self._changed_at <= stamp:
            repeat = Repeat.NO
        if repeat is Repeat.NO:
            self._moved_at = stamp
        if repeat is not Repeat.EXACTLY:
            self._note_change(stamp, estimate, width)
        self.unchanged_seconds = stamp - self._moved_at
        stopped_dead = (
            self._changed_at - self._brisk_since >= BRISK_SECONDS and stamp - self._changed_at >= FROZEN_AFTER
        )
        self.frozen = stopped_dead or self._moved_at < self._confirmed_at <= stamp

    def _note_change(self, stamp: float, estimate: Estimate, width: int) -> None:
        if (shift := estimate.background) is not None and shift.seconds > 0:
            self._background_speed = math.hypot(shift.x, shift.y) / shift.seconds
        brisk = max(self._background_speed, math.hypot(*estimate.velocity)) > BRISK_SPEED * width
        if not brisk or not 0 <= stamp - self._changed_at <= DUPLICATE_SECONDS:
            self._brisk_since = math.inf
        if brisk:
            self._brisk_since = min(self._brisk_since, stamp)
        self._changed_at = stamp


class TurnWatch:
    """The follower's side."""

    def __init__(self, gimbal: GimbalHistory) -> None:
        self._gimbal = gimbal
        self.stalled = False  # the picture stands still, although the gimbal was told to turn or has turned
        self.frozen = False  # and its reports show that turn, so it is not the gimbal that has failed

    def see(self, stamp: float, unchanged_seconds: float, delay: float) -> None:
        """`delay` is the video's, or NaN if it may be any."""
        if unchanged_seconds < FROZEN_AFTER:
            self.stalled = self.frozen = False
        elif not self.frozen:
            since = stamp - min(unchanged_seconds, LOOK_BACK)
            delays = TRIAL_DELAYS[::5] if math.isnan(delay) else delay + np.array([-0.06, 0, 0.06])
            moments = np.linspace(since, stamp, 9) - delays[:, None]
            turns = interpolate(moments, *camera_turns(self._gimbal, since, stamp, self._gimbal.is_measured(stamp)))
            turned = np.ptp(turns, axis=1).max(axis=1) > FROZEN_TURN
            self.stalled |= bool(turned[delays < USUAL_DELAY if math.isnan(delay) else ...].all())
            self.frozen = bool(turned.all()) and self._gimbal.has_reported(since - delays.max(), stamp)
