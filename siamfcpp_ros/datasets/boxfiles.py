"""Files of boxes: ground truth in any of its formats, and any tracker's results."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from siamfcpp_ros.datasets.boxes import (
    NAME_THEM,
    SMALLEST_IN_PIXELS,
    checked_boxes,
    is_named,
    named_boxes,
    unnamed_boxes,
)
from siamfcpp_ros.datasets.cvat import EXPORT_AS, cvat_objects
from siamfcpp_ros.datasets.labels import Labels, check_frame_range, check_spans, listed
from siamfcpp_ros.datasets.sequence import opened_zip
from siamfcpp_ros.datasets.tables import FRAME_COLUMNS, Table, read_table
from siamfcpp_ros.errors import UserError

ARCHIVED_LABELS = ("annotations.xml", "gt.txt")

MOT_COLUMNS = ["frame", "id", "x", "y", "width", "height", "confidence"]


@dataclass(frozen=True)
class Results:
    """One tracker's run over one sequence."""

    boxes: np.ndarray  # (frames, 4); NaN where the target is reported absent
    confidence: np.ndarray | None = None
    seconds: np.ndarray | None = None
    numbers: np.ndarray | None = None  # the file's own frame numbers, if it has them
    open_ended: bool = False  # the file has no row for a frame without a box, so it may end early

    def at(self, rows: np.ndarray) -> "Results":
        """Only these rows. Those beyond the end have no box."""

        def pick(column: np.ndarray) -> np.ndarray:
            return np.concatenate([column, np.full_like(column[:1], np.nan)])[np.minimum(rows, len(column))]

        others = (None if each is None else pick(each) for each in (self.confidence, self.seconds))
        return Results(pick(self.boxes), next(others), next(others))


def open_labels(path: Path, join: bool = True) -> dict[str, Labels] | Table:
    """The objects in a file of CVAT or MOT, by id; or else a table of one object's boxes."""
    name, content = _unpacked(path) if path.suffix.lower() == ".zip" else (path.name, path.read_bytes())
    if name.lower().endswith(".xml"):
        return cvat_objects(path, content, join)
    if name.lower().endswith(".json"):
        raise UserError(f"{path} is JSON, which is not read as a sequence's labels. From CVAT: {EXPORT_AS}")
    table = read_table(path, content)
    return _mot_objects(mot) if (mot := _as_mot(table)) else table


def _unpacked(path: Path) -> tuple[str, bytes]:
    with opened_zip(path) as archive:
        names = [name for name in archive.namelist() if PurePosixPath(name).name in ARCHIVED_LABELS]
        if len(names) != 1:
            problem = "the labels of several videos" if names else f"neither {' nor '.join(ARCHIVED_LABELS)}"
            raise UserError(f"{path} holds {problem}. For one task: {EXPORT_AS}")
        return names[0], archive.read(names[0])


def read_boxes(path: Path) -> np.ndarray:
    """A public benchmark's truth as (frames, 4), whose four columns are known to be x, y, width and height."""
    table = read_table(path)
    is_plain = table.values.shape[1] == 4 and not (table.titles or table.names)
    return checked_boxes(table, table.values) if is_plain else row_boxes(table)


def row_boxes(table: Table, truth: bool = True) -> np.ndarray:
    """The boxes of a table with a row for each frame."""
    frame_numbers(table)
    return named_boxes(table) if is_named(table) else unnamed_boxes(table, table.values, truth)


def frame_numbers(table: Table) -> np.ndarray | None:
    """Rows are matched with frames by their place, so no column may deny that."""
    if (frames := table.column(*FRAME_COLUMNS)) is not None:
        table.refuse(np.diff(frames, prepend=-math.inf) <= 0, "the frame numbers are out of order, or repeat")
    elif (stamps := table.column("stamp")) is not None:
        table.refuse(np.diff(stamps, prepend=-math.inf) < 0, "the stamps are out of order")
    return frames


def read_results(path: Path) -> Results:
    """Lines of `x,y,width,height[,confidence[,seconds]]`, of polygons, of named columns, or in MOT's layout."""
    table = read_table(path)
    values = table.values
    if mot := _as_mot(table):
        return _mot_results(mot)
    if is_named(table) or values.shape[1] not in (5, 6):
        boxes, confidence, seconds = row_boxes(table, truth=False), table.column("confidence"), table.column("seconds")
    else:
        _check_box_comes_first(table)
        boxes, confidence = unnamed_boxes(table, values[:, :4], truth=False), values[:, 4]
        seconds = values[:, 5] if values.shape[1] == 6 else None
    if seconds is not None:
        table.refuse(seconds < 0, "the time taken is negative")
    return Results(boxes, _if_known(confidence), _if_known(seconds), frame_numbers(table))


def _check_box_comes_first(table: Table) -> None:
    """A frame's number, a stamp, a class or a confidence in front would move every column."""
    first, fifth = table.values[:, 0], table.values[:, 4]
    for place, column in ("first", first), ("fifth", fifth):
        if len(column) > 2 and column[0] in (0, 1) and (np.diff(column) == 1).all():
            raise table.error(f"the {place} column looks like frame numbers: {NAME_THEM}, with frame for that one")
    like_a_key = (np.diff(first) >= 0).all() or (np.abs(first) <= 1).all() or len(np.unique(first)) * 8 < len(first)
    sizes = fifth[fifth > 0]
    if like_a_key and len(sizes) and sizes.min() > SMALLEST_IN_PIXELS:
        raise table.error(f"the fifth column may be a confidence, or a height after a column in front: {NAME_THEM}")


def _mot_results(table: Table) -> Results:
    """The id may change, as a tracker's does after a loss."""
    frames, ids = (table.values[:, table.header.index(name)].astype(int) for name in ("frame", "id"))
    names = listed([str(each) for each in np.unique(ids)])
    table.refuse(repeats(frames), f"a second box on this frame: keep the rows of the one target among the ids {names}")
    boxes, confidence = np.full((frames.max() + 1, 4), np.nan), np.full(frames.max() + 1, np.nan)
    boxes[frames] = named_boxes(table)
    if (scores := table.column("confidence")) is not None and (scores != -1).any():
        confidence[frames] = scores
    return Results(boxes, _if_known(confidence), open_ended=True)


def result_line(box: Sequence[float], confidence: float, seconds: float) -> str:
    return ",".join([*(f"{value:.3f}" for value in box), f"{confidence:.5f}", f"{seconds:.6f}"]) + "\n"


def _if_known(column: np.ndarray | None) -> np.ndarray | None:
    return None if column is None or np.isnan(column).all() else column


def _as_mot(table: Table) -> Table | None:
    """The table under MOT's names and with frames from 0, if it has that layout or labels several objects."""
    values, header = table.values, table.header
    if not header and not _has_mot_columns(values):
        return None
    if not header and values.shape[1] < 9:
        raise table.error(f"the rows begin like MOT's frame,id, but MOT has 9 or 10 columns: {NAME_THEM}")
    whole = len(header) in (9, 10) and header[6] == "confidence"
    if not header or (header[:6] == MOT_COLUMNS[:6] and (whole or "bb_left" in table.names[2].lower())):
        table = replace(table, values=values[:, :7], names=MOT_COLUMNS[: values.shape[1]])
    else:
        frames, ids = table.column("frame"), table.column("id")
        if frames is None or ids is None or len(np.unique(frames)) == len(frames) or np.isnan(ids).any():
            return None
        if frames.min() > 0:
            raise table.error("the frames may be counted from 0, or from 1 as in MOT: save it in MOT's nine columns")
    values = table.values.copy()
    frames = values[:, table.header.index("frame")]
    table.refuse(~(frames % 1 == 0), "the frame's number is not a whole number")
    frames -= frames.min() > 0  # MOT counts from 1, so a file with a frame 0 does not
    check_frame_range(table.path, frames.min(), frames.max())
    return replace(table, values=values)


def _has_mot_columns(values: np.ndarray) -> bool:
    """Rather than a polygon or a box with more columns, whose numbers are all coordinates."""
    width, keys = values.shape[1], values[:, :2]
    if not 6 <= width <= 10 or not (keys % 1 == 0).all() or keys[:, 0].min() < 0:
        return False
    if width >= 9:
        return bool((values[:, 6] <= 1).all() or (values[:, -1] == -1).all())
    # Fewer columns could be a result's or a polygon's, whose first does not count up and whose sixth is no height.
    steps = np.diff(np.unique(keys[:, 0]))
    counts_up = len(steps) > 1 and (steps == 1).all()
    return bool(counts_up and (values[:, 5] > 1.5).all() and (values[:, 6:7] <= 1).all())


def _mot_objects(table: Table) -> dict[str, Labels]:
    """By id. An object is absent where it has no row, between the file's first and last frame."""
    frames, ids = (table.values[:, table.header.index(name)].astype(int) for name in ("frame", "id"))
    boxes = named_boxes(table)
    ignored = np.zeros(len(ids), bool) if (flags := table.column("confidence")) is None else flags == 0
    if ignored.all():
        raise table.error("every row has a confidence of 0, which in MOT's ground truth means that it is to be ignored")
    # Labels on every fifth frame say nothing of the four between.
    numbers = np.unique(frames)
    step = np.gcd.reduce(np.diff(numbers)) if len(numbers) > 2 else 1
    labelled = np.arange(numbers[0], numbers[-1] + 1, step)
    objects, keys = {}, np.unique(ids[~ignored])
    check_spans(table.path, (labelled if ignored[ids == each].any() else frames[ids == each] for each in keys))
    repeated = repeats(np.column_stack([frames, ids])) & np.isin(ids, keys)
    table.refuse(repeated, "an earlier line labels the same frame for this id")
    for each in keys:
        rows = ids == each
        skipped = frames[rows & ignored]
        known = np.setdiff1d(labelled, skipped, assume_unique=True) if len(skipped) else labelled
        objects[str(each)] = Labels(known, frames[rows & ~ignored], boxes[rows & ~ignored])
    return objects


def repeats(numbers: np.ndarray) -> np.ndarray:
    """Which of the numbers, or rows of them, came before."""
    repeated = np.ones(len(numbers), bool)
    repeated[np.unique(numbers, return_index=True, axis=0)[1]] = False
    return repeated
