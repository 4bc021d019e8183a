"""One tracker on a live camera: its targets, their catching up, and a record of both that a replay can follow."""

import itertools
import logging
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.imaging.drawing import Overview
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.live.health import Health
from siamfcpp_ros.live.hints import Hints, HintSource, Seen
from siamfcpp_ros.live.history import History, Shot, seconds
from siamfcpp_ros.live.targets import MAX_TARGETS, STOP, WITH_BOX, Action, Choice, Targets
from siamfcpp_ros.tracking.matcher import EngineFault
from siamfcpp_ros.tracking.settings import Settings
from siamfcpp_ros.tracking.tracker import Tracker

# The tracker steps over this many seconds as it would over dropped frames, so a live frame need not wait.
NEAR_ENOUGH = 0.15

log = logging.getLogger(__name__)


class Report(NamedTuple):
    """For the Track messages of one frame, whose comments explain the fields."""

    sequence: int
    overview: Overview
    updated: Collection[int] = ()  # the targets that saw the frame, and 0 if the tracker was ready for it
    shot: Shot | None = None
    frame: Frame | None = None


class Listener(Protocol):
    """Is called on the tracking thread."""

    def report(self, report: Report) -> State:
        """Returns the state that it published, which is NO_CAMERA if it finds the picture frozen."""

    def chose(self, choice: Choice, sequence: int, tracker: Tracker, shot: Shot | None, steps: Sequence[int]) -> None:
        """As the TargetChoice message. `steps` are the stamps of the catch-up."""

    def hinted(self, shot: Shot, target_id: int, sequence: int, catch_up: bool, hints: Hints) -> None:
        """As the TrackerInput message."""


@dataclass
class _CatchUp:
    choice: Choice
    start: Shot
    reached: Shot
    newest_at_start: int
    stamps_ns: list[int] = field(default_factory=list)


class Session:
    """For one thread. It reports on frames even while it has no tracker."""

    def __init__(self, history: History, hints: HintSource, listener: Listener, max_targets: int = MAX_TARGETS) -> None:
        self.history, self.hints, self.health = history, hints, Health()
        self.targets: Targets | None = None
        # Any thread may set these. They apply when no target is behind, so that a catch-up has one set of settings.
        self.settings: Settings | None = None
        self._listener, self._max_targets = listener, max_targets
        self._ids, self._sequence = itertools.count(1), 0
        self._last: Shot | None = None
        self._seen: dict[int, Seen] = {}  # by the id of each target
        self._catch_ups: dict[int, _CatchUp] = {}  # likewise, in the order of their next steps
        self._after_gap = False  # NO_CAMERA was published, and the tracker has not run since

    @property
    def behind(self) -> bool:
        return bool(self._catch_ups)

    def use(self, tracker: Tracker | None) -> None:
        """Targets that are being followed go on with this tracker's engine. The old engine is closed."""
        old = self.targets.tracker.engine if self.targets else None
        if tracker and self.targets:
            self.targets.tracker.replace_engine(tracker.engine)
        elif tracker:
            tracker.settings = self.settings or tracker.settings
            self.targets = Targets(tracker, self._max_targets, self._ids)
        else:
            self.stop()
            self.targets = None
        self.health.failing_since = None
        if old:
            old.close()

    def choose(self, choice: Choice, shot: Shot) -> Choice:
        """`shot` is no newer than the last one handled. As `Targets.apply`."""
        if self.targets is None or self._last is None:
            raise UserError("the tracker is not ready")
        if shot.size != self._last.size:
            raise UserError("the image's size has changed since that frame")
        try:
            choice = self.targets.apply(choice, shot.decode, seconds(shot.stamp_ns), self.history.shown_on(shot))
        except UserError:
            raise
        except Exception as error:
            self.health.engine_failed(error)
            raise UserError(f"the engine failed: {error}") from error
        for target_id in self._seen.keys() - self.targets.tracker.estimates.keys():
            self._end_catch_up(target_id)
            del self._seen[target_id]
        if choice.action not in WITH_BOX:
            self._announce(choice, self._last)
            return choice
        self.health.failing_since = None
        self._end_catch_up(choice.target_id)
        self._seen[choice.target_id] = self.hints.seen(shot)
        self._catch_ups[choice.target_id] = _CatchUp(choice, shot, shot, self._last.number)
        if shot.number >= self._last.number:
            self._end_catch_up(choice.target_id)
        return choice

    def stop(self) -> Choice:
        """Never refused."""
        return self.choose(STOP, self._last) if self._seen and self._last else STOP

    def reset(self) -> None:
        """Stop, and take no target until another frame has been handled."""
        self.stop()
        self._last = None

    def handle(self, shot: Shot) -> bool:
        """Reports on the newest frame. False if that turns out to be malformed."""
        try:
            frame = shot.decode()
        except UserError as error:
            self.health.frame_refused(error)
            return False
        if self._seen and self._last is not None and shot.size != self._last.size:
            message = "the image went from %dx%d to %dx%d, so every target is dropped: choose again"
            log.warning(message, *self._last.size, *shot.size)
            self.stop()
        self._last = shot
        if self.targets is None:
            self._send(Report(self._sequence, Overview(State.IDLE), (), shot, frame))
            return True
        tracker = self.targets.tracker
        for target_id in [each for each, progress in self._catch_ups.items() if _near(progress.reached, shot)]:
            self._end_catch_up(target_id)
        if self.settings and self.settings is not tracker.settings and not self.behind:
            before, tracker.settings = tracker.settings, self.settings
            if tracker.settings != before:
                self._announce(Choice(Action.SETTINGS, target_id=tracker.selected), shot)
        live = [each for each in self._seen if each not in self._catch_ups]
        stand_ins = {each: _ahead(tracker.estimates[each], self._seen[each], shot) for each in self._catch_ups}
        if live and not self._update(tracker, frame, shot, live):
            stand_ins, live = stand_ins | dict.fromkeys(live, Estimate(State.LOST)), []
        self._after_gap &= bool(self._seen) and not live
        overview = self.targets.overview(stand_ins)
        self.history.note(shot, overview)
        self._send(Report(self._sequence, overview, (0, *live), shot, frame))
        return True

    def catch_up(self) -> None:
        """One target's step from the frame that it was chosen on towards the present. They take turns."""
        if not self.behind or self._last is None or self.targets is None:
            return
        target_id, tracker, last = next(iter(self._catch_ups)), self.targets.tracker, self._last
        progress = self._catch_ups[target_id] = self._catch_ups.pop(target_id)
        if waiting := self.history.between(progress.reached, last):
            # At least twice as many frames a step as arrive during one, or a slow engine would never be done.
            arrivals = (last.number - progress.newest_at_start) / (len(progress.stamps_ns) + 1)
            shot = progress.reached = waiting[: max(math.ceil(2 * arrivals), 1)][-1]
            # It runs as the selected target, since a replay cannot know when in a catch-up the selection changed.
            selected, tracker.selected = tracker.selected, target_id
            try:
                if self._update(tracker, shot.decode(), shot, [target_id]):
                    progress.stamps_ns.append(shot.stamp_ns)
            except UserError:  # a damaged frame
                pass
            finally:
                tracker.selected = selected
        if not waiting or progress.reached is waiting[-1]:
            self._end_catch_up(target_id)

    def no_camera(self) -> None:
        overview = self.targets.overview() if self.targets else Overview(State.IDLE)
        self._send(Report(self._sequence, overview.without_camera()))

    def _update(self, tracker: Tracker, frame: Frame, shot: Shot, ids: list[int]) -> bool:
        live, before, now = ids[0] not in self._catch_ups, max(map(self._seen.__getitem__, ids)), self.hints.seen(shot)
        searching = live and any(tracker.estimates[each].state is not State.TRACKING for each in ids)
        hints = self.hints.between(before, now, live and self._after_gap, searching)
        try:
            tracker.update(frame, seconds(shot.stamp_ns), only=ids, **hints._asdict())
            for estimate in map(tracker.estimates.__getitem__, ids):
                if estimate.state in (State.TRACKING, State.COASTING) and not math.isfinite(sum(estimate.box)):
                    raise EngineFault("the box is not finite")
        except Exception as error:  # each runtime has its own kinds
            self.health.engine_failed(error)
            return False
        self.health.failing_since = None
        self._seen |= dict.fromkeys(ids, now)
        if hints != Hints():
            self._listener.hinted(shot, tracker.selected, self._sequence, not live, hints)
        return True

    def _end_catch_up(self, target_id: int) -> None:
        if progress := self._catch_ups.pop(target_id, None):
            self._announce(progress.choice, progress.start, progress.stamps_ns)

    def _announce(self, choice: Choice, shot: Shot | None, stamps_ns: Sequence[int] = ()) -> None:
        assert self.targets is not None
        self._listener.chose(choice, self._sequence, self.targets.tracker, shot, stamps_ns)

    def _send(self, report: Report) -> None:
        self._sequence += 1
        self._after_gap |= self._listener.report(report) is State.NO_CAMERA


def _near(reached: Shot, live: Shot) -> bool:
    gap = max(live.arrived - reached.arrived, (live.stamp_ns - reached.stamp_ns) / 1e9)
    return gap <= NEAR_ENOUGH or live.number == reached.number + 1


def _ahead(estimate: Estimate, seen: Seen, live: Shot) -> Estimate:
    """What can be said on the live frame of a target that is still catching up: where its velocity would take it."""
    if not math.isfinite(sum(estimate.box)):
        return Estimate(State.LOST)
    steps = (0 if math.isnan(speed) else speed * (live.arrived - seen.arrived) for speed in estimate.velocity)
    x, y = (min(max(at + step, 0), side) for at, step, side in zip(estimate.box.centre, steps, live.size, strict=True))
    return Estimate(State.COASTING, Box.around(x, y, *estimate.box[2:]), velocity=estimate.velocity)
