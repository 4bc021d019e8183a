"""One pass through a bag, which keeps a packed row for each frame and each track, and no pixels."""

import functools
import math
from collections import defaultdict
from typing import Any

import numpy as np
from tqdm import tqdm

from siamfcpp_ros.bags import messages
from siamfcpp_ros.bags.salvage import BagRecord, Topic
from siamfcpp_ros.bags.storage import Bag
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.imaging.drawing import Overview
from siamfcpp_ros.imaging.packets import PictureJoiner

# `time` is the recorder's, and `stamp` the camera's.
IMAGE_ROW = np.dtype([("time", "i8"), ("stamp", "i8")])
TRACK_FIGURES = ("latency", "azimuth", "elevation", "offset_x", "offset_y")
TRACK_ROW = np.dtype(
    [
        *IMAGE_ROW.descr,
        *[("target_id", "i8"), ("sequence", "i8"), ("dropped", "i8"), ("updated", "?")],
        *((name, "f4") for name in TRACK_FIGURES),
    ]
)
PACKED_ROW = np.dtype([("state", "u1"), ("box", "f8", 4), ("confidence", "f4"), ("quality", "f4")])
# `others` is None, or the Estimates of the targets that are not selected, by their ids.
ESTIMATE_ROW = np.dtype([*PACKED_ROW.descr, ("seconds", "f4"), ("target_id", "i8"), ("others", "O")])


def as_row(shown: Overview, seconds: float = math.nan) -> tuple[Any, ...]:
    return shown.state, shown.box, shown.confidence, shown.quality, seconds, shown.target_id, shown.others or None


def as_estimate(row: np.void) -> Estimate:
    return Estimate(State(row["state"]), Box(*row["box"].tolist()), float(row["confidence"]), float(row["quality"]))


def as_overview(row: np.void) -> Overview:
    own, selected = as_estimate(row), int(row["target_id"])
    targets = {**({selected: own} if selected else {}), **(row["others"] or {})}
    return Overview(**vars(own), target_id=selected, targets=targets)


def idle_rows(count: int) -> np.ndarray:
    return np.full(count, np.array(as_row(Overview(State.IDLE)), ESTIMATE_ROW))


class BagIndex:
    """Every table is by the topic's name."""

    def __init__(self, bag: Bag) -> None:
        self.types: dict[str, str] = {}  # of all the bag's topics
        self.images: defaultdict[str, bytearray] = defaultdict(bytearray)
        self.videos: dict[str, PictureJoiner[None]] = {}
        self.tracks: defaultdict[str, bytearray] = defaultdict(bytearray)
        self.published: defaultdict[str, bytearray] = defaultdict(bytearray)
        self.choices: defaultdict[str, list[tuple[int, Any]]] = defaultdict(list)  # the time, and the message
        self.inputs: defaultdict[str, list[tuple[int, Any]]] = defaultdict(list)
        self.unreadable = 0
        for record in tqdm(bag.records(self._wanted), "reading", unit=" messages", disable=None, leave=False):
            try:
                message = messages.deserialise(record)
            except UserError:
                message = None
            if record.topic.type in messages.PICTURES:
                self._add_image(record, message)
            elif message is None or (record.topic.type == messages.TRACK and message.state > max(State)):
                self.unreadable += 1
            elif record.topic.type == messages.TRACK:
                self._add_track(record, message)
            else:
                table = self.choices if record.topic.type == messages.CHOICE else self.inputs
                table[record.topic.name].append((record.time, message))

    def _wanted(self, topic: Topic) -> bool:
        self.types[topic.name] = topic.type
        return topic.type in (*messages.PICTURES, messages.TRACK, messages.CHOICE, messages.INPUT)

    def _add_image(self, record: BagRecord, message: Any) -> None:
        """A damaged one too, to keep the numbering. Of video, a row for each picture that begins in it."""
        name, stamp = record.topic.name, messages.stamp_of(message) if message else -1
        add = functools.partial(self.images[name].extend, np.array((record.time, stamp), IMAGE_ROW).tobytes())
        if not (codec := messages.codec_of(message)):
            return add()
        if name not in self.videos or self.videos[name].codec != codec:
            self.videos[name] = PictureJoiner(codec)
        self.videos[name].add(message.data, add)

    def _add_track(self, record: BagRecord, track: Any) -> None:
        counts = track.target_id, track.sequence, track.dropped_frames, track.updated
        row = record.time, messages.stamp_of(track), *counts, *(getattr(track, name) for name in TRACK_FIGURES)
        self.tracks[record.topic.name] += np.array(row, TRACK_ROW).tobytes()
        found = track.state, (track.x, track.y, track.width, track.height), track.confidence, track.quality
        self.published[record.topic.name] += np.array(found, PACKED_ROW).tobytes()
