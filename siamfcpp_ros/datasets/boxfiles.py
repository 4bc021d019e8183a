"""Files of boxes: ground truth in any of its formats, and any tracker's results."""

import math
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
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
from siamfcpp_ros.datasets.columns import FRAME_COLUMNS
from siamfcpp_ros.datasets.cvat import EXPORT_AS, cvat_objects
from siamfcpp_ros.datasets.labels import Labels, listed
from siamfcpp_ros.datasets.mot import as_mot, mot_objects, repeats
from siamfcpp_ros.datasets.tables import Table, read_table
from siamfcpp_ros.errors import UserError

ARCHIVED_LABELS = ("annotations.xml", "gt.txt")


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
    return table if (mot := as_mot(table)) is None else mot_objects(mot)


def _unpacked(path: Path) -> tuple[str, bytes]:
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if PurePosixPath(name).name in ARCHIVED_LABELS]
            if len(names) != 1:
                problem = "the labels of several videos" if names else f"neither {' nor '.join(ARCHIVED_LABELS)}"
                raise UserError(f"{path} holds {problem}. For one task: {EXPORT_AS}")
            return names[0], archive.read(names[0])
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise UserError(f"{path} is damaged: {error}") from error


def read_boxes(path: Path) -> np.ndarray:
    """A public benchmark's truth as (frames, 4), whose four columns are known to be x, y, width and height."""
    table = read_table(path)
    return (
        checked_boxes(table, table.values)
        if table.values.shape[1] == 4 and not (table.titles or table.names)
        else row_boxes(table)
    )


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
    if (mot := as_mot(table)) is not None:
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
