"""One tracker on a live camera: its targets, their catching up, and a record of both that a replay can follow."""

import contextlib
import enum
import math
from dataclasses import dataclass, field
from typing import Protocol

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import NO_BOX, Box, Estimate, State
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.live.health import Health
from siamfcpp_ros.live.hints import Hints, HintSource
from siamfcpp_ros.live.history import History, Shot
from siamfcpp_ros.tracking.matcher import EngineFault
from siamfcpp_ros.tracking.settings import Settings
from siamfcpp_ros.tracking.tracker import Tracker

# The tracker steps over this many seconds as it would over dropped frames, so a live frame need not wait.
NEAR_ENOUGH = 0.15


@dataclass(frozen=True)
class Report:
    """As the Track message, whose comments explain the fields."""

    sequence: int
    target_id: int
    estimate: Estimate
    updated: bool
    shot: Shot | None
    frame: Frame | None


class Action(enum.IntEnum):
    START = 0
    STOP = 1
    SETTINGS = 2


@dataclass(frozen=True)
class TargetChange:
    """As the TargetChoice message."""

    action: Action
    sequence: int
    target_id: int
    tracker: Tracker
    shot: Shot | None
    box: Box = NO_BOX
    catch_up_ns: tuple[int, ...] = ()


@dataclass(frozen=True)
class HintedFrame:
    """As the TrackerInput message."""

    shot: Shot
    target_id: int
    sequence: int
    catch_up: bool
    hints: Hints


class Listener(Protocol):
    """Is called on the tracking thread."""

    def report(self, report: Report) -> State:
        """Returns the state that it published, which is NO_CAMERA if it finds the picture frozen."""

    def record(self, event: TargetChange | HintedFrame) -> None: ...


@dataclass
class _CatchUp:
    start: Shot
    box: Box
    reached: Shot
    newest_at_start: int
    stamps_ns: list[int] = field(default_factory=list)


class Session:
    """For one thread. It reports on frames even while it has no tracker."""

    def __init__(self, history: History, health: Health, hints: HintSource, listener: Listener) -> None:
        self._history, self._health, self._hints, self._listener = history, health, hints, listener
        self._tracker: Tracker | None = None
        self._target_id = self._targets = self._sequence = 0
        self._last: Shot | None = None
        self._catch_up: _CatchUp | None = None
        self._settings: Settings | None = None
        self._state = State.IDLE  # that was last published
        self._after_gap = False  # NO_CAMERA was published, and the tracker has not run since

    @property
    def behind(self) -> bool:
        return self._catch_up is not None

    def use(self, tracker: Tracker | None) -> None:
        self.stop()
        self._tracker = tracker

    def start(self, shot: Shot, box: Box) -> int:
        """`shot` is no newer than the last one handled. If this raises, the current target is kept."""
        if self._tracker is None or self._last is None:
            raise UserError("the tracker is not ready")
        if shot.size != self._last.size:
            raise UserError("the image's size has changed since that frame")
        frame = shot.decode()
        try:
            self._tracker.init(frame, box, shot.stamp)
        except UserError:
            raise
        except Exception as error:
            self._health.engine_failed(error)
            raise UserError(f"the engine failed: {error}") from error
        self._health.engine_worked()
        self._end_catch_up()
        self._target_id = self._targets = self._targets + 1
        self._hints.started_on(shot)
        self._catch_up = _CatchUp(shot, box, shot, self._last.number)
        if shot.number >= self._last.number:
            self._end_catch_up()
        return self._target_id

    def stop(self) -> None:
        self._end_catch_up()
        if self._tracker is not None and self._target_id:
            self._tracker.stop()
            self._target_id = 0
            self._announce(Action.STOP, self._last)

    def reset(self) -> None:
        """Stop, and take no target until another frame has been handled."""
        self.stop()
        self._last = None

    def change(self, settings: Settings) -> None:
        """Takes effect with the next live frame, so that a catch-up has one set of settings."""
        self._settings = settings

    def handle(self, shot: Shot) -> bool:
        """Reports on the newest frame. False if that turns out to be malformed."""
        try:
            frame = shot.decode()
        except UserError as error:
            self._health.frame_refused(error)
            return False
        if self._target_id and self._last is not None and shot.size != self._last.size:
            self._health.size_changed(self._last.size, shot.size)
            self.stop()
        self._last = shot
        if self._catch_up is not None and _near(self._catch_up.reached, shot):
            self._end_catch_up()
        estimate = None
        if self._tracker is not None and not self.behind:
            self._apply_settings(self._tracker)
            estimate = self._update(self._tracker, frame, shot)
        unknown = Estimate(State.LOST if self._target_id else State.IDLE)
        self._send(estimate or unknown, estimate is not None, shot, frame)
        return True

    def catch_up(self) -> None:
        """One step from the frame that the target was chosen on towards the present."""
        progress, last = self._catch_up, self._last
        if progress is None or last is None or self._tracker is None:
            return
        if waiting := self._history.between(progress.reached, last):
            # At least twice as many frames a step as arrive during one, or a slow engine would never be done.
            arrivals = (last.number - progress.newest_at_start) / (len(progress.stamps_ns) + 1)
            shot = progress.reached = waiting[: max(math.ceil(2 * arrivals), 1)][-1]
            with contextlib.suppress(UserError):  # a damaged frame
                if self._update(self._tracker, shot.decode(), shot) is not None:
                    progress.stamps_ns.append(shot.stamp_ns)
        if not waiting or progress.reached is waiting[-1]:
            self._end_catch_up()

    def no_camera(self) -> None:
        self._send(Estimate(State.NO_CAMERA), False, None, None)

    def _update(self, tracker: Tracker, frame: Frame, shot: Shot) -> Estimate | None:
        hints, live = Hints(), not self.behind
        if self._target_id:
            hints = self._hints.for_frame(shot, live and self._after_gap, live and self._state is not State.TRACKING)
        try:
            estimate = tracker.update(frame, shot.stamp, **hints._asdict())
            if estimate.state in (State.TRACKING, State.COASTING) and not all(map(math.isfinite, estimate.box)):
                raise EngineFault("the box is not finite")
        except Exception as error:  # each runtime has its own kinds
            self._health.engine_failed(error)
            return None
        if self._target_id:  # with no target, the engine was not asked
            self._health.engine_worked()
            self._hints.tracked(shot)
        if hints != Hints():
            self._listener.record(HintedFrame(shot, self._target_id, self._sequence, not live, hints))
        return estimate

    def _apply_settings(self, tracker: Tracker) -> None:
        if self._settings is not None and self._settings != tracker.settings:
            tracker.settings = self._settings
            self._announce(Action.SETTINGS, self._last)
        self._settings = None

    def _end_catch_up(self) -> None:
        progress, self._catch_up = self._catch_up, None
        if progress is not None:
            self._announce(Action.START, progress.start, progress.box, tuple(progress.stamps_ns))

    def _announce(self, action: Action, shot: Shot | None, box: Box = NO_BOX, stamps: tuple[int, ...] = ()) -> None:
        assert self._tracker is not None
        self._listener.record(TargetChange(action, self._sequence, self._target_id, self._tracker, shot, box, stamps))

    def _send(self, estimate: Estimate, updated: bool, shot: Shot | None, frame: Frame | None) -> None:
        self._sequence += 1
        self._state = self._listener.report(Report(self._sequence - 1, self._target_id, estimate, updated, shot, frame))
        self._after_gap = self._state is State.NO_CAMERA or (self._after_gap and not updated)


def _near(reached: Shot, live: Shot) -> bool:
    gap = max(live.arrived - reached.arrived, live.stamp - reached.stamp)
    return gap <= NEAR_ENOUGH or live.number == reached.number + 1
