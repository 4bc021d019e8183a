"""Runs a tracker over a bag as the node did, by its recorded choices."""

import functools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from tqdm import tqdm

from siamfcpp_ros.bags.flight import COMPACT_COPY, Flight
from siamfcpp_ros.bags.footage import NO_FRAME
from siamfcpp_ros.bags.index import as_overview, as_row
from siamfcpp_ros.bags.messages import stamp_of
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.evaluation.metrics import overlaps
from siamfcpp_ros.imaging.drawing import Overview
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.live.hints import Hints
from siamfcpp_ros.live.history import seconds
from siamfcpp_ros.live.targets import WITH_BOX, Action
from siamfcpp_ros.model.tracker_model import load_model, shipped_models
from siamfcpp_ros.sources.ahead import read_ahead
from siamfcpp_ros.tracking.tracker import Tracker

# The models that no longer ship, by the fingerprint that bags hold.
FORMER_MODELS = {
    "d69528dcc8b18e579ebabc3cdacef78947d2af0eef05eeee906aa41ce9eeb2d9": "default of release 0.3.0",
    "b8e4cf73800c743a3d3e5f5d2d1d346cfa6c304f8552502e2708270ef7211246": "fast of release 0.3.0",
    "84823465869a9707dee5a51c561181dc1355537795aaf47974ee35516958ff9c": "default of release 0.4.0",
    "1f4ff991fb63355452945cc9893066cefa2ca361de26d27cae0da6fbf91190c1": "fast of release 0.4.0",
}


def model_names() -> dict[str, str]:
    """By fingerprint."""
    return FORMER_MODELS | {load_model(name).fingerprint: name for name in shipped_models()}


def flown_model(flight: Flight) -> str | None:
    """The name of the shipped model that flew, or that has replaced the one that flew."""
    flown = {each.message.model for each in flight.choices}
    return min((name.split()[0] for key, name in model_names().items() if key in flown), default=None)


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
        order = np.fromiter((number for number, _ in self._steps()), int)
        with read_ahead(self._flight.frames(order)) as frames:
            counted = tqdm(frames, "tracking", len(order), unit=" frames", disable=None, leave=False)
            for (number, step), frame in zip(self._steps(), counted, strict=True):
                self._began = time.perf_counter()
                step(frame)
                self._reached = max(self._reached, number + 1)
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

    def _steps(self) -> Iterator[tuple[int, Callable[[Frame | None], None]]]:
        """The number of a frame, and what is done with it, in the node's order."""
        flight, choices, after_gap = self._flight, defaultdict(list), False
        for choice in flight.choices:
            choices[choice.before].append(choice)
        for row, track in enumerate(flight.tracks):
            for message, _, frames, inputs in choices.get(row, ()):
                start, *catch_up = frames or [NO_FRAME]
                yield start, functools.partial(self._choose, message, row, start)
                for number, told in zip(catch_up, inputs, strict=True) if start != NO_FRAME else ():
                    yield number, functools.partial(self._catch_up, message, number, _hints(told))
            if flight.updated[row]:
                hints = _hints(flight.inputs.get(row), after_gap)
                yield int(flight.track_frames[row]), functools.partial(self._track, row, hints)
            ran = track["updated"] or flight.updated[row]
            after_gap = bool(track["state"] == State.NO_CAMERA or (after_gap and not ran))

    def _note_unpublished(self, choice: Any, number: int) -> None:
        if choice.action != Action.ADD:
            shown = Overview.of(choice.target_id, self._tracker.estimates, seconds=time.perf_counter() - self._began)
            self._unpublished[number] = as_row(shown)

    def _start(self, target_id: int, frame: Frame | None, stamp: int, box: Box, row: int) -> None:
        """The targets that `row` lacks were dropped or replaced."""
        kept = as_overview(self._flight.published[row]).targets.keys() - {target_id}
        for each in self._tracker.estimates.keys() - kept:
            self._tracker.drop(each)
        if frame is not None:
            self._tracker.add(frame, box, seconds(stamp), target_id=target_id)

    def _choose(self, choice: Any, row: int, number: int, frame: Frame | None) -> None:
        tracker = self._tracker
        if choice.model == self._fingerprint:
            tracker.settings = tracker.settings.changed({**self._still_known(choice), **self._overrides})
        tracker.plain = self._always_plain or choice.plain
        box, stamp = Box(choice.x, choice.y, choice.width, choice.height), stamp_of(choice)
        if choice.action == Action.STOP:
            tracker.stop()
        elif choice.action == Action.RESUME and frame is not None and choice.target_id in tracker.estimates:
            tracker.select(choice.target_id)
            tracker.resume(frame, box, seconds(stamp))
        elif choice.action in WITH_BOX:
            self._start(choice.target_id, frame, stamp, box, row)
        if frame is not None:
            self._note_unpublished(choice, number)

    def _catch_up(self, choice: Any, number: int, hints: Hints, frame: Frame | None) -> None:
        self._missing += frame is None
        if frame is not None and choice.target_id in self._tracker.estimates:
            self._tracker.selected, stamp = choice.target_id, self._flight.images["stamp"][number]
            self._tracker.update(frame, seconds(stamp), only=[choice.target_id], **hints._asdict())
            self._note_unpublished(choice, number)

    def _track(self, row: int, hints: Hints, frame: Frame | None) -> None:
        tracker, stamp = self._tracker, self._flight.tracks["stamp"][row]
        flown, ids = as_overview(self._flight.published[row]), self._flight.updated[row]
        self._missing += frame is None
        if frame is not None:
            tracker.selected = flown.target_id
            if known := [each for each in ids if each in tracker.estimates]:
                tracker.update(frame, seconds(stamp), only=known, **hints._asdict())
            for each in set(ids).difference(known) & flown.seen.keys():
                self._start(each, frame, stamp, flown.targets[each].box, row)
                self._restarted.append(each)
        if flown.state is not State.NO_CAMERA:  # a frozen picture, of which the node publishes nothing more
            found = {**flown.targets, **{each: tracker.estimates.get(each, Estimate(State.LOST)) for each in ids}}
            took = time.perf_counter() - self._began if frame else math.nan
            self.published[row] = as_row(Overview.of(flown.target_id, found, seconds=took))

    def _still_known(self, choice: Any) -> dict[str, float]:
        """The recorded settings, without those that only an earlier release had."""
        recorded = zip(choice.setting_names, choice.setting_values.tolist(), strict=True)
        return {name: value for name, value in recorded if name in vars(self._tracker.settings)}

    def _differences(self) -> Iterator[str]:
        if self._flight.image_topic.endswith(COMPACT_COPY):
            yield "the frames were recorded as JPEG copies, so the replay is near and not exact"
        choices = [choice.message for choice in self._flight.choices]
        if other := next((choice for choice in choices if choice.model != self._fingerprint), None):
            yield self._other_model(other)
        if any(set(choice.setting_names) != set(vars(self._tracker.settings)) for choice in choices):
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
        flew = f"the model {FORMER_MODELS[choice.model]}" if choice.model in FORMER_MODELS else "another model"
        own, recorded = vars(self._tracker.settings), self._still_known(choice)
        unused = ", ".join(f"{name}={value:g}" for name, value in recorded.items() if own[name] != value)
        ran = f"{flew} flew, but the replay ran other weights, those in {self._tracker.engine.model.folder}"
        return f"{ran}, with their own settings in place of the recorded {unused}" if unused else ran


def _hints(told: Any, after_gap: bool = False) -> Hints:
    """From a TrackerInput. A bag that has none still shows an outage by its states."""
    if told is None:
        return Hints(after_gap)
    return Hints(told.after_gap, told.zoom, tuple(map(Box._make, told.candidates.reshape(-1, 4).tolist())))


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
