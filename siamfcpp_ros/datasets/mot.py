"""MOTChallenge's rows: frame, id, left, top, width, height, confidence, and two or three more."""

from dataclasses import replace

import numpy as np

from siamfcpp_ros.datasets.boxes import NAME_THEM, named_boxes
from siamfcpp_ros.datasets.labels import Labels, check_frame_range, check_spans
from siamfcpp_ros.datasets.tables import Table

COLUMNS = ["frame", "id", "x", "y", "width", "height", "confidence"]


def as_mot(table: Table) -> Table | None:
    """The table under MOT's names and with frames from 0, if it has that layout or labels several objects."""
    values, header = table.values, table.header
    if not header:
        if not _has_mot_columns(values):
            return None
        if values.shape[1] < 9:
            raise table.error(f"the rows begin like MOT's frame,id, but MOT has 9 or 10 columns: {NAME_THEM}")
    if not header or _has_mot_names(table):
        table = replace(table, values=values[:, :7], names=COLUMNS[: values.shape[1]])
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


def _has_mot_names(table: Table) -> bool:
    header = table.header
    whole = len(header) in (9, 10) and header[6] == "confidence"
    return header[:6] == COLUMNS[:6] and (whole or "bb_left" in table.names[2].lower())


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


def mot_objects(table: Table) -> dict[str, Labels]:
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
    for each in keys:
        rows = ids == each
        table.rows(rows).refuse(repeats(frames[rows]), f"an earlier line labels the same frame for id {each}")
        skipped = frames[rows & ignored]
        known = np.setdiff1d(labelled, skipped, assume_unique=True) if len(skipped) else labelled
        objects[str(each)] = Labels(known, frames[rows & ~ignored], boxes[rows & ~ignored])
    return objects


def repeats(numbers: np.ndarray) -> np.ndarray:
    """Which of the numbers came before."""
    repeated = np.ones(len(numbers), bool)
    repeated[np.unique(numbers, return_index=True)[1]] = False
    return repeated
