"""What a bag says about a flight: when each frame came, what the node published, and what it was told."""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from siamfcpp_ros.bags import messages
from siamfcpp_ros.bags.salvage import BagRecord
from siamfcpp_ros.bags.storage import Bag
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import NO_BOX, Box, Estimate, State
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.live.session import Action
from siamfcpp_ros.sources import DEFAULT_FPS

NO_FRAME = -1

# A flight has a row for every frame, so rows are packed. `time` is the recorder's, and `stamp` the camera's.
IMAGE_ROW = np.dtype([("time", "i8"), ("stamp", "i8")])
TRACK_ROW = np.dtype(
    [*IMAGE_ROW.descr, ("target_id", "i8"), ("sequence", "i8"), ("dropped", "i8"), ("updated", "?"), ("latency", "f4")]
)
ESTIMATE_ROW = np.dtype([("state", "u1"), ("box", "f8", 4), ("confidence", "f4"), ("quality", "f4"), ("seconds", "f4")])


def as_row(estimate: Estimate, seconds: float = math.nan) -> tuple[Any, ...]:
    return estimate.state, estimate.box, estimate.confidence, estimate.quality, seconds


def as_estimate(row: np.void) -> Estimate:
    return Estimate(State(row["state"]), Box(*row["box"].tolist()), float(row["confidence"]), float(row["quality"]))


def idle_rows(count: int) -> np.ndarray:
    return np.full(count, np.array(as_row(Estimate(State.IDLE, NO_BOX)), ESTIMATE_ROW))


class RecordedChoice(NamedTuple):
    message: Any  # a TargetChoice
    before: int  # the row of `Flight.tracks` that it precedes
    frames: list[int]  # with START: the frame started on, then those of the catch-up


class Flight:
    """Reads the bag through once, and keeps no pixels. Frames are numbered from 0, in the order of recording."""

    def __init__(self, path: Path, image_topic: str | None = None, track_topic: str | None = None) -> None:
        self.bag = Bag(path)
        images, tracks, published, choices, unreadable = _index(self.bag)
        self.notes = list(self.bag.damage.values())  # what a reader of any result should know
        if unreadable:
            self.notes.append(f"{unreadable} messages are damaged, and were left out")
        if not images and not tracks:
            raise UserError("; ".join([f"{path} holds neither images nor Track messages", *self.notes]))
        overlays = {f"{name}/image{suffix}" for name in tracks for suffix in ("", "/compressed")}
        self.image_topic = _choose(images, image_topic, "--topic", "image", overlays)
        self.track_topic = _choose(tracks, track_topic, "--track-topic", "Track")
        self.images = np.frombuffer(images[self.image_topic], IMAGE_ROW)
        self.tracks = np.frombuffer(tracks[self.track_topic], TRACK_ROW)
        self.published = np.frombuffer(published[self.track_topic], ESTIMATE_ROW)  # a row for each of `tracks`

        self._by_stamp = np.argsort(self.images["stamp"], kind="stable")
        self._stamps, self._times = (self.images[field][self._by_stamp] for field in ("stamp", "time"))
        arrivals = self.tracks["time"] - (np.nan_to_num(self.tracks["latency"]) * 1e9).astype(np.int64)
        self.track_frames = np.fromiter(map(self._frame_at, self.tracks["stamp"], arrivals), int, len(self.tracks))
        self.track_frames[self.published["state"] == State.NO_CAMERA] = NO_FRAME
        if len(self.tracks) and (np.diff(self._stamps) == 0).any():
            self.notes.append("frames share stamps, so those are matched with tracks by their time of arrival")

        if len(choices) > 1 or len(tracks) > 1:
            beside = f"{self.track_topic.rpartition('/')[0]}/target_choice"
            choices = {beside: choices[beside]} if beside in choices else {}
        self.choices = [self._placed(*each) for topic in choices.values() for each in topic if len(self.tracks)]

    @property
    def fps(self) -> float:
        for field in ("stamp", "time"):
            if len(self.images) > 1 and (period := np.median(np.diff(self.images[field]))) > 0:
                return float(1e9 / period)
        return DEFAULT_FPS

    def frames(self, order: np.ndarray) -> Iterator[Frame | None]:
        """The frames with these numbers, or None for one that is missing or malformed.

        `order` may go back; a frame is held only while it is still to come.
        """
        uses = np.bincount(order[order != NO_FRAME], minlength=len(self.images))
        records = enumerate(self.bag.records(lambda topic: topic.name == self.image_topic))
        held: dict[int, BagRecord] = {}
        for number in order:
            if number == NO_FRAME:
                yield None
                continue
            while number not in held:
                index, record = next(records, (NO_FRAME, None))
                if record is None:
                    raise UserError(f"{self.bag.path} changed while it was being read")
                if uses[index]:
                    held[index] = record
            uses[number] -= 1
            try:
                frame = messages.frame_of(held[number] if uses[number] else held.pop(number))
            except UserError as error:
                frame = None
                if not any(note.startswith("malformed") for note in self.notes):
                    self.notes.append(f"malformed frames were skipped, such as frame {number}: {error}")
            yield frame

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

    def _frame_at(self, stamp: int, time: int) -> int:
        """The frame with this stamp; of several, the one recorded nearest to `time`."""
        low, high = np.searchsorted(self._stamps, [stamp, stamp + 1])
        if low == high:
            return NO_FRAME
        after = low + np.searchsorted(self._times[low:high], time)
        nearest = min(
            max(after - 1, low), min(after, high - 1), key=lambda index: abs(int(self._times[index]) - int(time))
        )
        return int(self._by_stamp[nearest])

    def _placed(self, time: int, message: Any) -> RecordedChoice:
        # The sequence starts again with the node, so of its runs take the one nearest in time.
        sequence, times = self.tracks["sequence"], self.tracks["time"]
        edges = [0, *(np.flatnonzero(np.diff(sequence) <= 0) + 1), len(sequence)]
        places = []
        for start, end in itertools.pairwise(edges):
            place = int(start + np.searchsorted(sequence[start:end], message.sequence))
            places.append((abs(times[min(place, end - 1)] - time), place))
        stamps = [message.header.stamp, *message.catch_up] if message.action == Action.START else []
        return RecordedChoice(
            message, min(places)[1], [self._frame_at(messages.nanoseconds(each), time) for each in stamps]
        )


Packed = defaultdict[str, bytearray]


def _index(bag: Bag) -> tuple[Packed, Packed, Packed, dict[str, list[tuple[int, Any]]], int]:
    images: Packed = defaultdict(bytearray)
    tracks: Packed = defaultdict(bytearray)
    published: Packed = defaultdict(bytearray)
    choices: dict[str, list[tuple[int, Any]]] = {}
    unreadable = 0
    pictures = (messages.IMAGE, messages.COMPRESSED_IMAGE)
    records = bag.records(lambda topic: topic.type in (*pictures, messages.TRACK, messages.CHOICE))
    for record in tqdm(records, "reading", unit=" messages", disable=None, leave=False):
        name, type_, _ = record.topic
        try:
            message = messages.deserialise(record)
        except UserError:
            message = None
        stamp = messages.nanoseconds(message.header.stamp) if message else -1
        if type_ in pictures:  # a damaged one too, to keep the numbering
            images[name] += np.array((record.time, stamp), IMAGE_ROW).tobytes()
        elif message is None or (type_ == messages.TRACK and message.state > max(State)):
            unreadable += 1
        elif type_ == messages.CHOICE:
            choices.setdefault(name, []).append((record.time, message))
        else:
            counts = message.target_id, message.sequence, message.dropped_frames
            tracks[name] += np.array(
                (record.time, stamp, *counts, message.updated, message.latency), TRACK_ROW
            ).tobytes()
            box = Box(message.x, message.y, message.width, message.height)
            estimate = Estimate(State(message.state), box, message.confidence, message.quality)
            published[name] += np.array(as_row(estimate), ESTIMATE_ROW).tobytes()
    return images, tracks, published, choices, unreadable


def _choose(topics: Collection[str], asked: str | None, option: str, kind: str, unlikely: Collection[str] = ()) -> str:
    """Empty if there is none."""
    if asked is not None:
        if (name := f"/{asked.strip('/')}") in topics or (name := asked) in topics:
            return name
        raise UserError(
            f"the bag has no {kind} messages on {asked}. It has them on: {', '.join(sorted(topics)) or '-'}"
        )
    likely = sorted(set(topics) - set(unlikely))
    if len(likely) > 1:
        raise UserError(f"the bag has several {kind} topics. Choose one with {option}: {', '.join(likely)}")
    return likely[0] if likely else ""
