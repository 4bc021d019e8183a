"""One pass through a bag, which keeps a packed row for each frame and each track, and no pixels."""

import functools
from collections import defaultdict
from typing import Any

import numpy as np
from tqdm import tqdm

from siamfcpp_ros.bags import messages
from siamfcpp_ros.bags.storage import Bag, BagRecord, Topic
from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.imaging.drawing import Overview
from siamfcpp_ros.imaging.packets import PictureJoiner, message_codec

IMAGE_ROW = np.dtype([("time", "i8"), ("stamp", "i8")])  # the recorder's time, and the camera's
FOUND = [("box", "f8", 4), ("state", "u1"), ("confidence", "f4"), ("quality", "f4"), ("target_id", "i8")]
COUNTS = [("sequence", "i8"), ("dropped_frames", "i8"), ("updated", "?")]
FIGURES = [(name, "f4") for name in ("latency", "azimuth", "elevation", "offset_x", "offset_y")]
TRACK_ROW = np.dtype([*IMAGE_ROW.descr, *FOUND, *COUNTS, *FIGURES])  # after the box, as the message names them
# `others` is None, or the Estimates of the targets that are not selected, by their ids.
ESTIMATE_ROW = np.dtype([*FOUND, ("seconds", "f4"), ("others", "O")])


def as_row(shown: Overview) -> tuple[Any, ...]:
    return shown.box, shown.state, shown.confidence, shown.quality, shown.target_id, shown.seconds, shown.others or None


def as_estimate(row: np.void) -> Estimate:
    return Estimate(State(row["state"]), Box(*row["box"].tolist()), float(row["confidence"]), float(row["quality"]))


def as_overview(row: np.void) -> Overview:
    own, selected = as_estimate(row), int(row["target_id"])
    targets = {**({selected: own} if selected else {}), **(row["others"] or {})}
    return Overview(**vars(own), target_id=selected, targets=targets, seconds=float(row["seconds"]))


def idle_rows(count: int) -> np.ndarray:
    return np.full(count, np.array(as_row(Overview(State.IDLE)), ESTIMATE_ROW))


class BagIndex:
    """Every table is by the topic's name."""

    def __init__(self, bag: Bag) -> None:
        self.types: dict[str, str] = {}  # of all the bag's topics
        self.images: defaultdict[str, bytearray] = defaultdict(bytearray)
        self.videos: dict[str, PictureJoiner[None]] = {}
        self.tracks: defaultdict[str, bytearray] = defaultdict(bytearray)
        self.told: defaultdict[str, list[tuple[int, Any]]] = defaultdict(list)  # choices and inputs, after their time
        self.unreadable = 0
        for record in tqdm(bag.records(self._wanted), "reading", unit=" messages", disable=None, leave=False):
            (name, type_, _), message = record.topic, messages.whole(record)
            if type_ in messages.PICTURES:
                self._add_image(record, message)
            elif message is None or (type_ == messages.TRACK and message.state > max(State)):
                self.unreadable += 1
            elif type_ == messages.TRACK:
                row = record.time, messages.stamp_of(message), (message.x, message.y, message.width, message.height)
                rest = (getattr(message, field) for field, *_ in TRACK_ROW.descr[len(row) :])
                self.tracks[name] += np.array((*row, *rest), TRACK_ROW).tobytes()
            else:
                self.told[name].append((record.time, message))

    def _wanted(self, topic: Topic) -> bool:
        self.types[topic.name] = topic.type
        return topic.type in (*messages.PICTURES, messages.TRACK, messages.CHOICE, messages.INPUT)

    def _add_image(self, record: BagRecord, message: Any) -> None:
        """A damaged one too, to keep the numbering. Of video, a row for each picture that begins in it."""
        name, stamp = record.topic.name, messages.stamp_of(message) if message else -1
        add = functools.partial(self.images[name].extend, np.array((record.time, stamp), IMAGE_ROW).tobytes())
        if not (codec := message and message_codec(message)):
            return add()
        if name not in self.videos or self.videos[name].codec != codec:
            self.videos[name] = PictureJoiner(codec)
        self.videos[name].add(message.data, add)
