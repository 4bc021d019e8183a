"""Runs a tracker over a bag: as the node did, by its recorded choices, or from a box on the first frame."""

import contextlib
import dataclasses
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from siamfcpp_ros.bags.flight import COMPACT_COPY, Flight, RecordedChoice
from siamfcpp_ros.bags.footage import NO_FRAME
from siamfcpp_ros.bags.index import as_overview, as_row
from siamfcpp_ros.bags.messages import seconds, stamp_of
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.evaluation.metrics import overlaps
from siamfcpp_ros.imaging.drawing import Overview
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.live.targets import WITH_BOX, Action
from siamfcpp_ros.model.tracker_model import MANIFEST, SHIPPED, load_model
from siamfcpp_ros.sources.ahead import read_ahead
from siamfcpp_ros.tracking.tracker import Tracker

# The name and release of each model that no longer ships, by the fingerprint that bags hold.
FORMER_MODELS = {
    "d69528dcc8b18e579ebabc3cdacef78947d2af0eef05eeee906aa41ce9eeb2d9": ("default", "0.3.0"),
    "b8e4cf73800c743a3d3e5f5d2d1d346cfa6c304f8552502e2708270ef7211246": ("fast", "0.3.0"),
    "84823465869a9707dee5a51c561181dc1355537795aaf47974ee35516958ff9c": ("default", "0.4.0"),
    "1f4ff991fb63355452945cc9893066cefa2ca361de26d27cae0da6fbf91190c1": ("fast", "0.4.0"),
}


class _Step(NamedTuple):
    frame: int
    track: int | None = None  # the row of a live frame
    choice: RecordedChoice | None = None
    catching_up: Any = None  # the TargetChoice whose catch-up this is a step of
    after_gap: bool = False
    told: Any = None  # the TrackerInput, if there was one


def shipped_names() -> dict[str, str]:
    """By fingerprint."""
    return {load_model(path.parent).fingerprint: path.parent.name for path in SHIPPED.glob(f"*/{MANIFEST}")}


def flown_model(flight: Flight) -> str | None:
    """The name of the shipped model that flew, or that has replaced the one that flew."""
    names = shipped_names() | {fingerprint: name for fingerprint, (name, _) in FORMER_MODELS.items()}
    return min((names[each.message.model] for each in flight.choices if each.message.model in names), default=None)


class Replay:
    """With the model that flew, the recorded settings apply, under `overrides`. Another model keeps its own."""

    def __init__(self, flight: Flight, tracker: Tracker, overrides: Mapping[str, float]) -> None:
        if not flight.image_topic:
            raise UserError(f"{flight.bag.path} holds no camera images, so there is nothing to replay")
        if not flight.tracks["target_id"].any():
            raise UserError(f"{flight.bag.path} holds no track of a target, so there is nothing to replay")
        if (flight.track_frames == NO_FRAME).all():
            raise UserError(f"no image on {flight.image_topic} has the stamp of a track: the node read another topic")
        self._flight, self._tracker, self._overrides = flight, tracker, overrides
        self._always_plain, self._fingerprint = tracker.plain, tracker.engine.model.fingerprint
        self._missing = 0
        self._restarted: list[int] = []
        self._unpublished: dict[int, tuple[Any, ...]] = {}
        self._reached = 0  # the frames before this one are done
        # What the node would have said, in place of each recorded track. Where it ran no tracker, that is the same.
        self.published = flight.published.copy()

    def run(self) -> None:
        order = np.fromiter((step.frame for step in _steps(self._flight)), int)
        with _frames(self._flight, order) as frames:
            for step, frame in zip(_steps(self._flight), frames, strict=True):
                self._play(step, frame)
                self._reached = max(self._reached, step.frame + 1)
        self._reached = len(self._flight.images)

    @property
    def results(self) -> np.ndarray:
        """A row for each frame that the run reached, with starts and catch-ups too, which have no track."""
        results = self._flight.by_frame(self.published)
        for number, row in self._unpublished.items():
            if results["state"][number] != State.TRACKING:
                results[number] = (*row[:-1], results["others"][number])
        return results[: self._reached]

    @property
    def notes(self) -> list[str]:
        return [*self._differences(), _agreement(*map(_every_track, (self._flight.published, self.published)))]

    def _play(self, step: _Step, frame: Frame | None) -> None:
        began, tracker = time.perf_counter(), self._tracker
        if step.track is not None:
            self._missing += frame is None
            shown = self._track(step.track, frame, step)
            if shown.state is not State.NO_CAMERA:  # a frozen picture, of which the node publishes nothing more
                self.published[step.track] = as_row(shown, time.perf_counter() - began if frame else math.nan)
            return
        choice = step.choice.message if step.choice else step.catching_up
        if step.choice:
            self._choose(step.choice, frame)
        elif frame is None:
            self._missing += 1
        elif choice.target_id in tracker.estimates:
            tracker.selected = choice.target_id
            self._update(frame, self._flight.images["stamp"][step.frame], step, [choice.target_id])
        if frame is not None and choice.action != Action.ADD and choice.target_id in tracker.estimates:
            shown = Overview.of(choice.target_id, tracker.estimates)
            self._unpublished[step.frame] = as_row(shown, time.perf_counter() - began)

    def _update(self, frame: Frame, stamp: int, step: _Step, ids: list[int]) -> None:
        told: dict[str, Any] = {"after_gap": step.after_gap}
        if step.told is not None:
            boxes = [Box(*each) for each in step.told.candidates.reshape(-1, 4).tolist()]
            told = {"after_gap": step.told.after_gap, "candidates": boxes, "zoom": step.told.zoom}
        self._tracker.update(frame, seconds(stamp), only=ids, **told)

    def _start(self, target_id: int, frame: Frame | None, stamp: int, box: Box, row: int) -> None:
        """The targets that `row` lacks were dropped or replaced."""
        kept = as_overview(self._flight.published[row]).targets.keys() - {target_id}
        for each in self._tracker.estimates.keys() - kept:
            self._tracker.drop(each)
        if frame is not None:
            self._tracker.add(frame, box, seconds(stamp), target_id=target_id)

    def _choose(self, recorded: RecordedChoice, frame: Frame | None) -> None:
        choice, tracker = recorded.message, self._tracker
        if choice.model == self._fingerprint:
            known = dataclasses.asdict(self._tracker.settings)
            flown = zip(choice.setting_names, choice.setting_values.tolist(), strict=True)
            values = {name: value for name, value in flown if name in known}
            tracker.settings = tracker.settings.changed({**values, **self._overrides})
        tracker.plain = self._always_plain or choice.plain
        box, stamp = Box(choice.x, choice.y, choice.width, choice.height), stamp_of(choice)
        if choice.action == Action.STOP:
            tracker.stop()
        elif choice.action == Action.RESUME and frame is not None and choice.target_id in tracker.estimates:
            tracker.select(choice.target_id)
            tracker.resume(frame, box, seconds(stamp))
        elif choice.action in WITH_BOX:
            self._start(choice.target_id, frame, stamp, box, recorded.before)

    def _track(self, row: int, frame: Frame | None, step: _Step) -> Overview:
        tracker, stamp = self._tracker, self._flight.tracks["stamp"][row]
        flown, ids = as_overview(self._flight.published[row]), _updated(self._flight, row)
        if frame is not None:
            tracker.selected = flown.target_id
            if known := [each for each in ids if each in tracker.estimates]:
                self._update(frame, stamp, step, known)
            for each in set(ids) - set(known):
                if flown.targets[each].state is State.TRACKING:
                    self._start(each, frame, stamp, flown.targets[each].box, row)
                    self._restarted.append(each)
        found = {each: tracker.estimates.get(each, Estimate(State.LOST)) for each in ids}
        return flown if flown.state is State.NO_CAMERA else Overview.of(flown.target_id, {**flown.targets, **found})

    def _differences(self) -> Iterator[str]:
        if self._flight.image_topic.endswith(COMPACT_COPY):
            yield "the frames were recorded as JPEG copies, so the replay is near and not exact"
        choices = [choice.message for choice in self._flight.choices]
        if other := next((choice for choice in choices if choice.model != self._fingerprint), None):
            yield self._other_model(other)
        if any(set(choice.setting_names) != set(dataclasses.asdict(self._tracker.settings)) for choice in choices):
            yield "another release flew, whose tracker works differently, so only that release repeats its boxes"
        if engines := {choice.engine for choice in choices} - {self._tracker.engine.name}:
            yield f"the flight ran on {', '.join(sorted(engines))} and the replay on {self._tracker.engine.name}"
        if self._restarted:
            targets = ", ".join(map(str, self._restarted))
            yield f"the bag lacks the start of target {targets}, so the replay starts from its first recorded box"
        if self._missing:
            yield f"the bag lacks {self._missing} frames that the node tracked"
        if lost := (np.diff(self._flight.tracks["sequence"]) - 1).clip(0).sum():
            yield f"the bag lacks {lost} tracks, whose frames the replay passes over"

    def _other_model(self, choice: Any) -> str:
        former = FORMER_MODELS.get(choice.model)
        flew = f"the model `{former[0]}` of release {former[1]}" if former else "another model"
        own = dataclasses.asdict(self._tracker.settings)
        recorded = zip(choice.setting_names, choice.setting_values.tolist(), strict=True)
        unused = ", ".join(f"{name}={value:g}" for name, value in recorded if own.get(name, value) != value)
        ran = f"{flew} flew, but the replay ran other weights, those in {self._tracker.engine.model.folder}"
        return f"{ran}, with their own settings in place of the recorded {unused}" if unused else ran


def _steps(flight: Flight) -> Iterator[_Step]:
    choices = defaultdict(list)
    for choice in flight.choices:
        choices[choice.before].append(choice)
    after_gap = False
    for index, (track, state) in enumerate(zip(flight.tracks, flight.published["state"], strict=True)):
        for choice in choices.get(index, ()):
            start, *catch_up = choice.frames or [NO_FRAME]
            yield _Step(start, choice=choice)
            if start != NO_FRAME:
                for frame, told in zip(catch_up, choice.inputs, strict=True):
                    yield _Step(frame, catching_up=choice.message, told=told)
        if _updated(flight, index):
            yield _Step(int(flight.track_frames[index]), index, after_gap=after_gap, told=flight.inputs.get(index))
        after_gap = bool(state == State.NO_CAMERA or (after_gap and not (track["updated"] or _updated(flight, index))))


def _updated(flight: Flight, row: int) -> list[int]:
    """The targets that saw this row's frame."""
    track = flight.tracks[row]
    return [int(track["target_id"])] * bool(track["updated"] and track["target_id"]) + flight.others_updated.get(
        row, []
    )


def _every_track(rows: np.ndarray) -> np.ndarray:
    """With a row for each target that was not selected."""
    others = [as_row(Overview(**vars(each))) for found in rows["others"] if found for each in found.values()]
    return np.append(rows, np.array(others, rows.dtype))


def _agreement(recorded: np.ndarray, replayed: np.ndarray) -> str:
    gaps = np.abs(recorded["box"] - replayed["box"].astype(np.float32)).max(axis=1)  # the message's precision
    states, moved = (recorded["state"] != replayed["state"]).sum(), gaps[gaps > 0]
    if not states and not len(moved):
        return f"the replay gives the node's state and box in all {len(recorded)} tracks"
    both = np.isfinite(gaps)
    overlap = overlaps(recorded["box"][both], replayed["box"][both]).mean() if both.any() else math.nan
    return (
        f"of {len(recorded)} tracks, the replay has another state in {states}, and another box in {len(moved)} "
        f"(by up to {moved.max(initial=0):.3g} px; the mean overlap is {overlap:.3f})"
    )


@contextlib.contextmanager
def _frames(flight: Flight, order: np.ndarray) -> Iterator[Iterable[Frame | None]]:
    with read_ahead(flight.frames(order)) as frames:
        yield tqdm(frames, "tracking", len(order), unit=" frames", disable=None, leave=False)
