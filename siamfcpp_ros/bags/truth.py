"""Ground truth for a bag, matched with its frames by place, number or stamp, and scores against it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.datasets.boxes import is_named, named_boxes, unnamed_boxes
from siamfcpp_ros.datasets.boxfiles import Results, open_labels, repeats
from siamfcpp_ros.datasets.labels import Labels, label_scale, only_object
from siamfcpp_ros.datasets.tables import BOX_SPELLINGS, FRAME_COLUMNS, STAMP_COLUMNS, UNKNOWN, Table
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import NO_BOX, State
from siamfcpp_ros.evaluation import metrics, scoring
from siamfcpp_ros.evaluation.agreement import check_same_layout
from siamfcpp_ros.imaging.video import video_size

SHOWN_FIGURES = ("success", "precision", "normalised_precision", "ao", "f_score")

STAMP_UNITS = (1e9, 1e6, 1e3, 1)  # in nanoseconds


@dataclass(frozen=True)
class Truth:
    frames: np.ndarray  # the numbers of the labelled frames; the others are not scored
    boxes: np.ndarray  # NaN where the target is absent


def read_truth(path: Path, flight: Flight, object_id: int | None = None) -> Truth:
    if not flight.image_topic:
        raise UserError(f"{flight.bag.path} holds no camera images for the ground truth to refer to")
    labels = read_flight_labels(path, flight.images["stamp"], flight.fps, object_id)
    frame = next((frame for _, frame in flight.rows() if frame), None) if labels.size else None
    boxes = labels.boxes
    # A video's sides are even, so the labelled one may differ from the frames by a pixel without being scaled.
    if frame is not None and video_size(frame.width, frame.height, math.inf) != labels.size:
        boxes *= label_scale(path, labels.size, (frame.width, frame.height))
    return Truth(labels.frames, boxes)


def score_table(truth: Truth, runs: Mapping[str, np.ndarray]) -> tuple[list[str], list[list[object]]]:
    """Column names, and a row for each run. A run has a row a frame, and is scored where a target was chosen."""
    table: list[list[object]] = []
    for name, rows in runs.items():
        rows = rows[truth.frames]
        chosen = rows["state"] != State.IDLE
        rows, boxes = rows[chosen], truth.boxes[chosen]
        if not metrics.present(boxes).any():
            raise UserError("the ground truth has no box on any frame where a target was chosen")
        check_same_layout("the ground truth", boxes, f"the {name} track", rows["box"].astype(float))
        # A benchmark's first frame is given, and counts as perfect. Here none is, so an empty one takes its place.
        results = Results(np.vstack([NO_BOX, rows["box"]]), np.append(math.nan, rows["confidence"]))
        figures = scoring.summarise([scoring.compare(name, np.vstack([NO_BOX, boxes]), results)]).figures
        wrong = (rows["state"] == State.TRACKING) & (metrics.overlaps(rows["box"], boxes) < scoring.FAILED_OVERLAP)
        table.append([name, len(rows), *(figures[each] for each in SHOWN_FIGURES), int(wrong.sum())])
    return ["Run", "Frames", *(scoring.LABELS[each] for each in SHOWN_FIGURES), "TRACKING, off target"], table


def read_flight_labels(path: Path, stamps: np.ndarray, fps: float, chosen: int | None = None) -> Labels:
    """`stamps` has each frame's, in nanoseconds. `chosen` is an object's id."""
    opened, count = open_labels(path, join=chosen is None), len(stamps)
    if isinstance(opened, Table):
        return _from_table(opened, stamps, fps)
    labels = only_object(path, opened, chosen)
    if labels.frames[-1] >= count:
        raise UserError(f"{path} runs to frame {labels.frames[-1]}, but the bag's are numbered 0 to {count - 1}")
    if labels.length not in (None, count):
        raise UserError(f"{path} labels {labels.length} images, which cannot be matched with the bag's {count} frames")
    return labels


def _from_table(table: Table, known: np.ndarray, fps: float) -> Labels:
    count, frames, stamps = len(known), table.column(*FRAME_COLUMNS), table.column(*STAMP_COLUMNS)
    if stamps is not None and np.isnan(stamps).all():
        stamps = None
    if stamps is not None and (nanoseconds := table.column("nanosec")) is not None:
        stamps = stamps + nanoseconds * 1e-9
    if is_named(table):
        boxes, keys = named_boxes(table), _leading_keys(table)
    else:
        keyed = table.values.shape[1] in (5, 9)
        if keyed and table.names:
            raise table.error(f"{table.values.shape[1]} numbers under the names {','.join(table.names)}: name them all")
        boxes, keys = unnamed_boxes(table, table.values[:, keyed:]), table.values[:, 0] if keyed else None
    if keys is not None and frames is None and stamps is None:
        by_stamp = _stamped_frames(keys, known, fps)
        if not _is_frame(keys, count).all() and ((keys % 1 > 0).any() or np.nanmin(keys) > count):
            stamps = keys
        elif (by_stamp >= 0).all() and (by_stamp != keys).any():
            raise table.error("the first column may be frames or stamps. Name it, as in frame,x,y,width,height")
        else:
            frames = keys
    if stamps is not None and (frames is None or (np.diff(np.sort(known)) > 0).all()):
        frames = _frames_by_stamp(table, stamps, known, fps)
    elif frames is not None:
        table.refuse(~_is_frame(frames, count), f"no such frame: the bag's are numbered 0 to {count - 1}")
        if frames.min() == 1 and table.header[:2] == ["frame", "id"]:
            raise table.error("frame,id may be counted from 1 as in MOT, or from 0: use MOT's nine columns, or drop id")
    elif len(boxes) == count:
        frames = np.arange(count)
    else:
        raise UserError(
            f"{table.path} has {len(boxes)} rows for the bag's {count} frames. "
            "To label only some, start each row with the frame's number or stamp"
        )
    table.refuse(repeats(frames), "an earlier line labels the same frame")
    return Labels(np.sort(frames).astype(int), frames.astype(int), boxes)


def _leading_keys(table: Table) -> np.ndarray | None:
    """The one column in front of a named box, unless it is the same throughout, as a label or an id is."""
    first, (name, *rest) = table.values[:, 0], table.header
    constant = np.isnan(first).all() or (len(first) > 1 and np.ptp(first) == 0)
    in_front = name in ("", UNKNOWN, "id") and len(rest) == 4 and all(each in BOX_SPELLINGS for each in rest)
    return first if in_front and not constant else None


def _is_frame(numbers: np.ndarray, count: int) -> np.ndarray:
    return (numbers % 1 == 0) & (numbers >= 0) & (numbers < count)


def _frames_by_stamp(table: Table, stamps: np.ndarray, known: np.ndarray, fps: float) -> np.ndarray:
    frames = _stamped_frames(stamps, known, fps)
    span = f"{known.min() / 1e9:.3f} to {known.max() / 1e9:.3f}"
    table.refuse(frames < 0, f"no frame has this stamp: the bag's run from {span} seconds")
    values, counts = np.unique(known, return_counts=True)
    table.refuse(np.isin(known[frames], values[counts > 1]), "several frames have this stamp: label by frame number")
    return frames


def _stamped_frames(stamps: np.ndarray, known: np.ndarray, fps: float) -> np.ndarray:
    """The nearest frame within half a period, or -1; in the unit that finds the most."""
    order = known.argsort()
    known = known[order].astype(float)
    readings = []
    for unit in STAMP_UNITS:
        nearest = np.searchsorted((known[:-1] + known[1:]) / 2, stamps * unit)
        readings.append(np.where(np.abs(known[nearest] - stamps * unit) <= 0.5e9 / fps, order[nearest], -1))
    return max(readings, key=lambda frames: len(np.unique(frames[frames >= 0])))
