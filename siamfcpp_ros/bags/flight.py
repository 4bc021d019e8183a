"""What a bag says about a flight: when each frame came, what the node published, and what it was told."""

import bisect
import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from siamfcpp_ros.bags import messages
from siamfcpp_ros.bags.footage import NO_FRAME, RecordedFootage
from siamfcpp_ros.bags.index import FOUND, IMAGE_ROW, TRACK_ROW, BagIndex, as_estimate, idle_rows
from siamfcpp_ros.bags.storage import Bag
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import State
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.live.targets import WITH_BOX
from siamfcpp_ros.sources.base import DEFAULT_FPS, has_begun

COMPACT_COPY = "/frames/compressed"  # follows the track's topic
CLOCK_STEP = 10**9  # nanoseconds by which a stamp may outrun the recorder's clock from one frame to the next


class RecordedChoice(NamedTuple):
    message: Any  # a TargetChoice
    before: int  # the row of `Flight.tracks` that it precedes
    frames: list[int]  # with a box: the frame started on, then those of the catch-up
    inputs: list[Any]  # for each step of the catch-up, its TrackerInput or None


class Flight:
    """Reads the bag through once, and keeps no pixels."""

    def __init__(self, path: Path, image_topic: str | None = None, track_topic: str | None = None) -> None:
        self.bag = Bag(path)
        index = BagIndex(self.bag)
        self.topics = index.types
        self.notes = list(self.bag.damage.values())  # what a reader of any result should know
        if index.unreadable:
            self.notes.append(f"{index.unreadable} messages are damaged, and were left out")
        if not index.images and not index.tracks:
            raise UserError("; ".join([f"{path} holds neither images nor Track messages", *self.notes]))
        companions = {_beside(name, "tracks") for name in index.tracks if not name.endswith("tracks")}
        trackers = index.tracks.keys() - companions
        self.track_topic = _choose(trackers, track_topic, "--track-topic", "Track")
        cameras = set(index.images) - {f"{name}/image{end}" for name in index.tracks for end in ("", "/compressed")}
        originals = cameras - {name + COMPACT_COPY for name in index.tracks}
        likely = originals or cameras & {self.track_topic + COMPACT_COPY}
        self.image_topic = _choose(index.images, image_topic, "--topic", "image", likely)
        rows = np.frombuffer(index.images.get(self.image_topic, b""), IMAGE_ROW)
        footage = RecordedFootage(self.bag, self.image_topic, rows, self.image_topic in index.videos, self.notes)
        self.images, self.frames = footage.images, footage.frames
        self.tracks = np.frombuffer(index.tracks.get(self.track_topic, b""), TRACK_ROW)
        self.published = idle_rows(len(self.tracks))  # one for each track
        for name, *_ in FOUND:
            self.published[name] = self.tracks[name]

        self._by_stamp = np.argsort(self.images["stamp"], kind="stable")
        self._stamps, self._times = (self.images[field][self._by_stamp] for field in ("stamp", "time"))
        arrivals = self.tracks["time"] - (np.nan_to_num(self.tracks["latency"]) * 1e9).astype(np.int64)
        self.track_frames = np.fromiter(map(self._frame_at, self.tracks["stamp"], arrivals), int, len(self.tracks))
        # The node also says NO_CAMERA of a frozen picture, on which the tracker does run.
        self.track_frames[(self.published["state"] == State.NO_CAMERA) & ~self.tracks["updated"]] = NO_FRAME
        if len(self.tracks) and (np.diff(self._stamps) == 0).any():
            self.notes.append("frames share stamps, so those are matched with tracks by their time of arrival")

        # The sequence starts again with the node.
        edges = [0, *(np.flatnonzero(np.diff(self.tracks["sequence"]) <= 0) + 1).tolist(), len(self.tracks)]
        self._node_runs = list(itertools.pairwise(edges))
        # For each row, the targets that saw its frame.
        self.updated = [[int(each)] if each else [] for each in self.tracks["target_id"] * self.tracks["updated"]]
        for track in np.frombuffer(index.tracks.get(self.beside("tracks"), b""), TRACK_ROW):
            self._add_other(track)
        self.inputs: dict[int, Any] = {}  # a TrackerInput by the row of its track
        catching_up = defaultdict(list)  # a target that is resumed may pass over one frame again
        for time, message in self._own(index, messages.INPUT, "tracker_input", len(trackers)):
            run, row = self._place(time, message.sequence)
            if message.catch_up:
                catching_up[run, message.target_id, messages.stamp_of(message)].append(message)
            elif row < len(self.tracks) and self.tracks["sequence"][row] == message.sequence:
                self.inputs[row] = message
        self.choices = []
        for time, message in self._own(index, messages.CHOICE, "target_choice", len(trackers)):
            run, row = self._place(time, message.sequence)
            started = [message.header.stamp, *message.catch_up] if message.action in WITH_BOX else []
            stamps = [messages.nanoseconds(each) for each in started]
            told = (catching_up[run, message.target_id, stamp] for stamp in stamps[1:])
            inputs = [each.pop(0) if each and each[0].sequence <= message.sequence else None for each in told]
            self.choices.append(RecordedChoice(message, row, [self._frame_at(each, time) for each in stamps], inputs))

    @property
    def fps(self) -> float:
        for field in ("stamp", "time"):
            if len(self.images) > 1 and (period := np.median(np.diff(self.images[field]))) > 0:
                return float(1e9 / period)
        return DEFAULT_FPS

    def rows(self, start: float = 0) -> Iterator[tuple[float, Frame | None]]:
        """As a source's: each frame's time and the frame, which is None if it is malformed or before `start`."""
        times = self.frame_times.tolist()
        order = np.array([number if has_begun(time, start) else NO_FRAME for number, time in enumerate(times)], int)
        return zip(times, self.frames(order), strict=True)

    @functools.cached_property
    def frame_times(self) -> np.ndarray:
        """Seconds from the first frame, by the stamps. The recorder's clock bridges any that stop, go back or jump."""
        stamped, recorded = np.diff(self.images["stamp"]), np.diff(self.images["time"])
        steps = np.where((stamped > 0) & (stamped < recorded + CLOCK_STEP), stamped, recorded)
        return np.append(0, np.cumsum(steps))[: len(self.images)] / 1e9

    @functools.cached_property
    def track_times(self) -> np.ndarray:
        """Each track's time in the flight's video, which is that of its frame if the bag has it."""
        times, shown = self.elapsed(self.tracks["time"]), self.track_frames != NO_FRAME
        times[shown] = self.frame_times[self.track_frames[shown]]
        return np.maximum.accumulate(times)

    def elapsed(self, time: np.ndarray) -> np.ndarray:
        """From the recorder's nanoseconds to seconds in the flight's video, or without one from the first track."""
        if not len(self.images):
            return (time - self.tracks["time"][0]) / 1e9
        last = (np.searchsorted(self.images["time"], time, "right") - 1).clip(0)
        following = np.append(self.frame_times[1:], math.inf)[last]
        return np.minimum(self.frame_times[last] + (time - self.images["time"][last]) / 1e9, following)

    def beside(self, name: str) -> str:
        """The full name of a topic in the tracker's namespace."""
        return _beside(self.track_topic, name)

    def read(self, *topics: str) -> Iterator[tuple[str, int, Any]]:
        """The topic, the recorder's time and the message, for each whole one on these topics, in one more pass."""
        for record in self.bag.records(lambda topic: topic.name in topics) if self.topics.keys() & topics else ():
            if message := messages.whole(record):
                yield record.topic.name, record.time, message

    def by_frame(self, rows: np.ndarray) -> np.ndarray:
        """From a row for each track to one for each frame. A frame that the node dropped keeps the row before."""
        latest = np.full(len(self.images), -1)
        handled = np.flatnonzero(self.track_frames != NO_FRAME)
        latest[self.track_frames[handled]] = handled
        result = np.concatenate([rows, idle_rows(1)])[np.maximum.accumulate(latest)]
        result["seconds"][latest < 0] = math.nan
        if len(handled):  # after its last track the node may have gone, so nothing is kept
            result[self.track_frames[handled].max() + 1 :] = idle_rows(1)
        return result

    def _add_other(self, track: np.void) -> None:
        """A message on `tracks`, which also repeats the selected target's."""
        target_id, (_, row) = int(track["target_id"]), self._place(track["time"], track["sequence"])
        own = self.tracks[min(row, len(self.tracks) - 1)]
        if own["sequence"] == track["sequence"] and own["target_id"] != target_id:
            self.published["others"][row] = {**(self.published["others"][row] or {}), target_id: as_estimate(track)}
            self.updated[row] += [target_id] if track["updated"] else []

    def _frame_at(self, stamp: int, time: int) -> int:
        """The frame with this stamp; of several, the one recorded nearest to `time`."""
        low, high = np.searchsorted(self._stamps, [stamp, stamp + 1])
        if low == high:
            return NO_FRAME
        after = low + np.searchsorted(self._times[low:high], time)
        around = max(after - 1, low), min(after, high - 1)
        nearest = min(around, key=lambda index: abs(int(self._times[index]) - int(time)))
        return int(self._by_stamp[nearest])

    def _own(self, index: BagIndex, type_: str, name: str, trackers: int) -> list[tuple[int, Any]]:
        """This tracker's messages of one type. If there is only one of each, the topic may have any name."""
        topics = [topic for topic in index.told if self.topics[topic] == type_ and len(self.tracks)]
        topic = topics[0] if len(topics) == trackers == 1 else self.beside(name)
        return index.told[topic] if topic in topics else []

    def _place(self, time: int, sequence: int) -> tuple[int, int]:
        """The run of the node that is nearest in time, and the row in it at which `sequence` belongs."""
        places = []
        for run, (start, end) in enumerate(self._node_runs):
            row = start + bisect.bisect_left(self.tracks["sequence"][start:end], sequence)
            places.append((abs(self.tracks["time"][min(row, end - 1)] - time), run, row))
        return min(places)[1:]


def _beside(topic: str, name: str) -> str:
    return f"{topic.rpartition('/')[0]}/{name}"


def _choose(
    topics: Collection[str], asked: str | None, option: str, kind: str, likely: Collection[str] | None = None
) -> str:
    """Empty if there is none."""
    if asked is not None:
        if (name := f"/{asked.strip('/')}") in topics or (name := asked) in topics:
            return name
        others = ", ".join(sorted(topics)) or "-"
        raise UserError(f"the bag has no {kind} messages on {asked}. It has them on: {others}")
    found = sorted(topics if likely is None else likely)
    if len(found) > 1:
        raise UserError(f"the bag has several {kind} topics. Choose one with {option}: {', '.join(found)}")
    return found[0] if found else ""
