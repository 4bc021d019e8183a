"""Ground truth for a bag, from a text file or CVAT, and scores against it."""

import itertools
import math
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.datasets.boxfiles import (
    FRAME_COLUMNS,
    Results,
    Table,
    as_boxes,
    check_column_order,
    named_boxes,
    read_table,
)
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import NO_BOX, State
from siamfcpp_ros.evaluation import metrics, scoring
from siamfcpp_ros.imaging.video import video_size

STAMP_COLUMNS = ("stamp", "timestamp", "headerstamp", "stampns", "timestampns", "time", "t", "seconds", "sec")
NANOSECOND_COLUMNS = ("nanosec", "nsec")
STAMP_UNITS = (1e9, 1e6, 1e3, 1)  # in nanoseconds
SHOWN_FIGURES = ("success", "precision", "normalised_precision", "ao", "f_score")


@dataclass(frozen=True)
class Truth:
    frames: np.ndarray  # the numbers of the labelled frames; the others are not scored
    boxes: np.ndarray  # NaN where the target is absent


def read_truth(path: Path, flight: Flight, cvat_track: int | None = None) -> Truth:
    if not flight.image_topic:
        raise UserError(f"{flight.bag.path} holds no camera images for the ground truth to refer to")
    truth = (
        _read_cvat(path, flight, cvat_track) if path.suffix.lower() in (".xml", ".zip") else _read_text(path, flight)
    )
    order = truth.frames.argsort()
    return Truth(truth.frames[order], truth.boxes[order])


def score_table(truth: Truth, runs: Mapping[str, np.ndarray]) -> tuple[list[str], list[list[object]]]:
    """Column names, and a row for each run. A run has a row a frame, and is scored where a target was chosen."""
    table: list[list[object]] = []
    for name, rows in runs.items():
        rows = rows[truth.frames]
        chosen = rows["state"] != State.IDLE
        rows, boxes = rows[chosen], truth.boxes[chosen]
        if not metrics.present(boxes).any():
            raise UserError("the ground truth has no box on any frame where a target was chosen")
        # A benchmark's first frame is given, and counts as perfect. Here none is, so an empty one takes its place.
        results = Results(np.vstack([NO_BOX, rows["box"]]), np.append(math.nan, rows["confidence"]))
        figures = scoring.summarise([scoring.compare(name, np.vstack([NO_BOX, boxes]), results)]).figures
        wrong = (rows["state"] == State.TRACKING) & (metrics.overlaps(rows["box"], boxes) < scoring.FAILED_OVERLAP)
        table.append([name, len(rows), *(figures[each] for each in SHOWN_FIGURES), int(wrong.sum())])
    return ["Run", "Frames", *(scoring.LABELS[each] for each in SHOWN_FIGURES), "TRACKING, off target"], table


def _read_text(path: Path, flight: Flight) -> Truth:
    table, count = read_table(path), len(flight.images)
    boxes, frames, stamps = named_boxes(table), table.column(*FRAME_COLUMNS), table.column(*STAMP_COLUMNS)
    if stamps is not None and (nanoseconds := table.column(*NANOSECOND_COLUMNS)) is not None:
        stamps = stamps + nanoseconds * 1e-9
    if boxes is None and (frames is not None or stamps is not None):
        others = [name not in (*FRAME_COLUMNS, *STAMP_COLUMNS, *NANOSECOND_COLUMNS) for name in table.header]
        check_column_order(table, list(itertools.compress(table.header, others)))
        boxes, keys = as_boxes(table, table.values[:, others]), None
    elif boxes is None:
        keyed = table.values.shape[1] in (5, 9)
        boxes = as_boxes(table, table.values[:, keyed:])
        keys = table.values[:, 0] if keyed else None
    else:
        keys = _unnamed_keys(table)
    if keys is not None and frames is None and stamps is None:
        if not _is_frame(keys, count).all() and ((keys % 1 > 0).any() or np.nanmin(keys) > count):
            stamps = keys
        elif (_stamped_frames(keys, flight) >= 0).all() and (_stamped_frames(keys, flight) != keys).any():
            raise UserError(f"{path}: the first column may be frames or stamps. Name it, as in frame,x,y,width,height")
        else:
            frames = keys
    if stamps is not None and (frames is None or (np.diff(np.sort(flight.images["stamp"])) > 0).all()):
        frames = _frames_by_stamp(table, stamps, flight)
    elif frames is not None:
        table.refuse(~_is_frame(frames, count), f"no such frame: the bag's are numbered 0 to {count - 1}")
    elif len(boxes) == count:
        frames = np.arange(count)
    else:
        raise UserError(
            f"{path} has {len(boxes)} rows for the bag's {count} frames. "
            "To label only some, start each row with the frame's number or stamp"
        )
    repeated = np.ones(len(frames), bool)
    repeated[np.unique(frames, return_index=True)[1]] = False
    table.refuse(repeated, "an earlier line labels the same frame")
    return Truth(frames.astype(int), boxes)


def _unnamed_keys(table: Table) -> np.ndarray | None:
    """The one column in front of a named box, unless it is the same throughout, as a label or an id is."""
    first = table.values[:, 0]
    rest = replace(table, header=table.header[1:], values=table.values[:, 1:])
    constant = np.isnan(first).all() or (len(first) > 1 and np.ptp(first) == 0)
    return first if len(rest.header) == 4 and named_boxes(rest) is not None and not constant else None


def _is_frame(numbers: np.ndarray, count: int) -> np.ndarray:
    return (numbers % 1 == 0) & (numbers >= 0) & (numbers < count)


def _frames_by_stamp(table: Table, stamps: np.ndarray, flight: Flight) -> np.ndarray:
    frames, known = _stamped_frames(stamps, flight), flight.images["stamp"]
    span = f"{known.min() / 1e9:.3f} to {known.max() / 1e9:.3f}"
    table.refuse(frames < 0, f"no frame has this stamp: the bag's run from {span} seconds")
    values, counts = np.unique(known, return_counts=True)
    table.refuse(np.isin(known[frames], values[counts > 1]), "several frames have this stamp: label by frame number")
    return frames


def _stamped_frames(stamps: np.ndarray, flight: Flight) -> np.ndarray:
    """The nearest frame within half a period, or -1; in the unit that finds the most."""
    order = flight.images["stamp"].argsort()
    known = flight.images["stamp"][order].astype(float)
    readings = []
    for unit in STAMP_UNITS:
        nearest = np.searchsorted((known[:-1] + known[1:]) / 2, stamps * unit)
        readings.append(np.where(np.abs(known[nearest] - stamps * unit) <= 0.5e9 / flight.fps, order[nearest], -1))
    return max(readings, key=lambda frames: len(np.unique(frames[frames >= 0])))


def _read_cvat(path: Path, flight: Flight, track_id: int | None) -> Truth:
    try:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive, archive.open("annotations.xml") as file:
                root = ElementTree.parse(file).getroot()
        else:
            root = ElementTree.parse(path).getroot()
        boxes = _cvat_boxes(path, root, track_id)
        first = int(root.findtext("meta//start_frame") or 0)
        last = int(root.findtext("meta//stop_frame") or max(boxes))
        step = re.search(r"step\s*=\s*(\d+)", root.findtext("meta//frame_filter") or "")
        frames = range(first, last + 1, int(step[1]) if step else 1)
        size = [int(root.findtext(f"meta//original_size/{side}") or 0) for side in ("width", "height")]
    except UserError:
        raise
    except (ElementTree.ParseError, zipfile.BadZipFile, LookupError, ValueError) as error:
        raise UserError(f'{path} is not a "CVAT for video" export: {error}') from error
    if (beyond := max(last, *boxes)) >= len(flight.images) or min(first, *boxes) < 0:
        raise UserError(f"{path} runs to frame {beyond}, but the bag's are numbered 0 to {len(flight.images) - 1}")
    # Loose shapes are exported as tracks of one frame each, and say nothing about the frames between them.
    loose = all(len(track.findall("box[@outside='0']")) <= 1 for track in root.findall("track"))
    numbers = sorted(boxes if loose else {*frames, *boxes})
    scale = _cvat_scale(path, flight, size[0], size[1])
    return Truth(np.array(numbers), np.array([boxes.get(number, NO_BOX) for number in numbers]) * scale)


def _cvat_boxes(path: Path, root: ElementTree.Element, track_id: int | None) -> dict[int, tuple[float, ...]]:
    """The visible boxes. A target that leaves and returns is often drawn as several tracks."""
    tracks = root.findall("track")
    listed = ", ".join(f"{track.get('id')} ({track.get('label')})" for track in tracks) or "none"
    boxes: dict[int, tuple[float, ...]] = {}
    for track in tracks:
        for box in track.findall("box") if track_id is None or track.get("id") == str(track_id) else ():
            if box.get("outside") == "1":
                continue
            if (number := int(box.attrib["frame"])) in boxes:
                raise UserError(f"{path} has several boxes on frame {number}. Choose with --cvat-track: {listed}")
            left, top, right, bottom = (float(box.attrib[name]) for name in ("xtl", "ytl", "xbr", "ybr"))
            angle = math.radians(float(box.get("rotation", 0)))
            cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
            width, height = (right - left) * cos + (bottom - top) * sin, (right - left) * sin + (bottom - top) * cos
            boxes[number] = (left + right - width) / 2, (top + bottom - height) / 2, width, height
    if not boxes:
        raise UserError(f'{path} has no such track of boxes (it has: {listed}). Export it as "CVAT for video"')
    return boxes


def _cvat_scale(path: Path, flight: Flight, width: int, height: int) -> np.ndarray:
    """The video that was labelled may be smaller than the frames."""
    frame = next(flight.frames(np.array([0])))
    if frame is None or not width or not height or video_size(frame.width, frame.height, math.inf) == (width, height):
        return np.ones(4)
    if abs(frame.width / width * height / frame.height - 1) > 0.02:
        raise UserError(f"{path} labels a {width}x{height} video, but the frames are {frame.width}x{frame.height}")
    return np.array([frame.width / width, frame.height / height] * 2)
