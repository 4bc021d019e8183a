"""Runs a tracker over a bag: as the node did, by its recorded choices, or from a box on the first frame."""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from siamfcpp_ros.bags.flight import Flight, RecordedChoice
from siamfcpp_ros.bags.footage import NO_FRAME
from siamfcpp_ros.bags.index import as_row, idle_rows
from siamfcpp_ros.bags.messages import seconds
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.live.session import Action
from siamfcpp_ros.model import MANIFEST, SHIPPED, load_model
from siamfcpp_ros.tracking.tracker import Tracker


@dataclass(frozen=True)
class Replay:
    published: np.ndarray  # what the node would have said, in place of each recorded track
    results: np.ndarray  # a row a frame: the same, and the boxes of starts and catch-ups, which have no track
    notes: list[str]


class _Step(NamedTuple):
    frame: int
    track: int | None = None  # with neither a track nor a choice, a step of a catch-up
    choice: RecordedChoice | None = None
    after_gap: bool = False


def flown_model(flight: Flight) -> str | None:
    """The name of the shipped model that flew, if one did."""
    flown = {choice.message.model for choice in flight.choices}
    names = sorted(path.parent.name for path in SHIPPED.glob(f"*/{MANIFEST}"))
    return next((name for name in names if load_model(name).fingerprint in flown), None)


def replay(flight: Flight, tracker: Tracker, overrides: Mapping[str, float] | None = None) -> Replay:
    """With the model that flew, the recorded settings apply, under `overrides`. Another model keeps its own."""
    if not flight.image_topic:
        raise UserError(f"{flight.bag.path} holds no camera images, so there is nothing to replay")
    if not flight.tracks["target_id"].any():
        raise UserError(f"{flight.bag.path} holds no track of a target, so there is nothing to replay")
    if (flight.track_frames == NO_FRAME).all():
        raise UserError(f"no image on {flight.image_topic} has the stamp of a track: the node read another topic")
    player = _Player(flight, tracker, overrides or {})
    order = np.fromiter((step.frame for step in _steps(flight)), int)
    for step, frame in zip(_steps(flight), _progress(flight.frames(order), len(order)), strict=True):
        player.play(step, frame)
    results = flight.by_frame(player.published)
    for number, row in player.unpublished.items():
        if np.isnan(results["box"][number, 0]):
            results[number] = row
    return Replay(player.published, results, [*player.notes(), _agreement(flight.published, player.published)])


def follow(flight: Flight, tracker: Tracker, box: Box) -> np.ndarray:
    """A row a frame, from `box` on the first one. A malformed frame keeps the row before."""
    rows, size = idle_rows(len(flight.images)), None
    for number, frame in enumerate(_progress(flight.frames(np.arange(len(rows))), len(rows))):
        if frame is not None:
            size = size or (frame.width, frame.height)
            if size != (frame.width, frame.height):
                flight.notes.append(f"the image's size changes at frame {number}, so tracking ends there")
                break
            rows[number] = _run(tracker, frame, flight.images["stamp"][number], None if number else box)
        elif number:
            rows[number] = rows[number - 1]
            rows["seconds"][number] = np.nan
    return rows


class _Player:
    def __init__(self, flight: Flight, tracker: Tracker, overrides: Mapping[str, float]) -> None:
        self._flight, self._tracker, self._overrides = flight, tracker, overrides
        self._always_plain, self._fingerprint = tracker.plain, tracker.engine.model.fingerprint
        self._target = 0  # that the tracker is on
        self._missing = 0
        self._restarted: list[int] = []
        self.published = flight.published.copy()  # right as it is wherever the node did not run the tracker
        self.unpublished: dict[int, tuple[Any, ...]] = {}

    def play(self, step: _Step, frame: Frame | None) -> None:
        if step.choice is not None:
            self._choose(step.choice.message, step.frame, frame)
        elif step.track is not None:
            self._track(step.track, frame, step.after_gap)
        elif frame is None:
            self._missing += 1
        elif self._target:
            self.unpublished[step.frame] = _run(self._tracker, frame, self._flight.images["stamp"][step.frame])

    def _choose(self, choice: Any, number: int, frame: Frame | None) -> None:
        if choice.model == self._fingerprint:
            known = dataclasses.asdict(self._tracker.settings)
            recorded = zip(choice.setting_names, choice.setting_values.tolist(), strict=True)
            values = {name: value for name, value in recorded if name in known}
            self._tracker.settings = self._tracker.settings.changed({**values, **self._overrides})
        self._tracker.plain = self._always_plain or choice.plain
        if choice.action == Action.START and frame is not None:
            box = Box(choice.x, choice.y, choice.width, choice.height)
            self.unpublished[number] = _run(self._tracker, frame, self._flight.images["stamp"][number], box)
            self._target = choice.target_id
        elif choice.action != Action.SETTINGS:
            self._target = 0

    def _track(self, index: int, frame: Frame | None, after_gap: bool) -> None:
        track, recorded = self._flight.tracks[index], self._flight.published[index]
        if frame is None:
            self._missing += 1
        if self._target == track["target_id"]:
            held = self.published[index - 1]
            row = held if frame is None else _run(self._tracker, frame, track["stamp"], after_gap=after_gap)
        elif frame is not None and recorded["state"] == State.TRACKING:
            row = _run(self._tracker, frame, track["stamp"], Box(*recorded["box"].tolist()))
            self._target = int(track["target_id"])
            self._restarted.append(self._target)
        else:
            row = as_row(Estimate(State.LOST))
        if recorded["state"] != State.NO_CAMERA:  # a frozen picture, of which the node publishes nothing more
            self.published[index] = row

    def notes(self) -> Iterator[str]:
        choices = [choice.message for choice in self._flight.choices]
        if any(choice.model != self._fingerprint for choice in choices):
            yield "another model flew, so this one ran with its own settings and not the recorded ones"
        if engines := {choice.engine for choice in choices} - {self._tracker.engine.name}:
            yield f"the flight ran on {', '.join(sorted(engines))} and the replay on {self._tracker.engine.name}"
        if self._restarted:
            targets = ", ".join(map(str, self._restarted))
            yield f"the bag lacks the start of target {targets}, so the replay starts from its first recorded box"
        if self._missing:
            yield f"the bag lacks {self._missing} frames that the node tracked"
        if lost := (np.diff(self._flight.tracks["sequence"]) - 1).clip(0).sum():
            yield f"the bag lacks {lost} tracks, whose frames the replay passes over"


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
                yield from map(_Step, catch_up)
        if track["updated"] and track["target_id"]:
            yield _Step(int(flight.track_frames[index]), index, after_gap=after_gap)
        after_gap = bool(state == State.NO_CAMERA or (after_gap and not track["updated"]))


def _run(
    tracker: Tracker, frame: Frame, stamp: int, box: Box | None = None, after_gap: bool = False
) -> tuple[Any, ...]:
    began = time.perf_counter()
    if box is None:
        estimate = tracker.update(frame, seconds(stamp), after_gap=after_gap)
    else:
        estimate = tracker.init(frame, box, seconds(stamp))
    return as_row(estimate, time.perf_counter() - began)


def _agreement(recorded: np.ndarray, replayed: np.ndarray) -> str:
    gaps = np.abs(recorded["box"] - replayed["box"].astype(np.float32)).max(axis=1)  # the message's precision
    states, moved = (recorded["state"] != replayed["state"]).sum(), gaps[gaps > 0]
    if not states and not len(moved):
        return f"the replay gives the node's state and box in all {len(recorded)} tracks"
    return (
        f"of {len(recorded)} tracks, the replay has another state in {states}, "
        f"and another box in {len(moved)} (by up to {moved.max(initial=0):.3g} px)"
    )


def _progress(frames: Iterable[Frame | None], total: int) -> Iterable[Frame | None]:
    return tqdm(frames, "tracking", total, unit=" frames", disable=None, leave=False)
