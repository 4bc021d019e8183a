"""Finds the boxes in a table's columns, and refuses numbers that could mean something else."""

import re

import numpy as np

from siamfcpp_ros.datasets.tables import BOX_SPELLINGS, Table

PLAIN = ["x", "y", "width", "height", "confidence", "seconds"]
NAME_THEM = "name the columns in a header, such as x,y,width,height or x1,y1,x2,y2 or cx,cy,width,height"
SAYS_CORNERS = re.compile(r"xyxy|yxyx|ltrb|tlbr|\bcorners\b", re.IGNORECASE)
SAYS_CENTRE = re.compile(
    r"\b(c_?x\W*c_?y|x_?c\W*y_?c)|(box\w*|x\W+y\b.*) cent(er|re)|cent(er|re)\W+(x|format|(and )?size|w)\b",
    re.IGNORECASE,
)
SMALLEST_IN_PIXELS = 1.5  # a side that never reaches this is a fraction of the picture, or a flag
# Two descriptions of one box may differ by a pixel, as the far corner may be inclusive, and by rounding.
AGREEMENT = 1.5
LEAST_TRAVEL = 3  # in pixels, before the numbers can show that they are corners


def is_named(table: Table) -> bool:
    """A header that names only the first columns is of use only if it says what their places do."""
    header = table.header
    if 0 < len(header) < table.values.shape[1]:
        if header != PLAIN[: max(len(header), 4)]:
            raise table.error(f"{table.values.shape[1]} numbers under the {len(header)} names {','.join(table.names)}")
        return False
    return bool(header)


def named_boxes(table: Table) -> np.ndarray:
    """By the header: a corner and a size, two corners, a centre and a size, or a polygon."""
    header, names = table.header, ",".join(table.names)
    if twice := [each for each in header if each in BOX_SPELLINGS and header.count(each) > 1]:
        raise table.error(f"the columns {names} give {twice[0]} twice: keep those of one box")
    if "x" in header and "cx" not in header and (hint := SAYS_CENTRE.search(table.titles)):
        raise table.error(f"the title says {hint[0]!r}, but x and y name a corner: call a centre cx and cy")
    readings = _readings(table)
    if not readings:
        raise table.error(f"the columns {names} do not make a box in pixels: {NAME_THEM}")
    for other in readings[1:]:
        differs = (np.abs(other - readings[0]) > AGREEMENT).any(axis=1) & (readings[0][:, 2:] > 0).all(axis=1)
        table.refuse(differs, f"the columns {names} describe two different boxes: keep four of them")
    boxes = checked_boxes(table, readings[0])
    if (angle := table.column("angle")) is not None:
        table.refuse(np.abs(angle) > 0, "the box is rotated by an angle of unknown unit: give it as a polygon")
    if (absent := table.column("absent")) is not None:
        boxes[absent > 0] = np.nan
    if (present := table.column("present")) is not None:
        boxes[present == 0] = np.nan
    return boxes


def _readings(table: Table) -> list[np.ndarray]:
    def columns(*meanings: str) -> np.ndarray | None:
        found = [column for each in meanings if (column := table.column(each)) is not None]
        return np.column_stack(found) if len(found) == len(meanings) else None

    if "x3" in table.header:
        polygon = columns(*(axis + index for index in ("1234" if "x4" in table.header else "0123") for axis in "xy"))
        return [] if polygon is None else [polygon]
    # x1 is the left edge beside x2 or a width, and the right edge beside x0 or x.
    pairs = [("x", "y"), ("x0", "y0"), ("x1", "y1"), ("x2", "y2"), ("right", "bottom")]
    corners = [(pair[0], found) for pair in pairs if (found := columns(*pair)) is not None]
    size, centre = columns("width", "height"), columns("cx", "cy")
    start = corners.pop(0)[1] if corners and corners[0][0] in ("x", "x0", "x1") else None
    readings = [] if size is None or centre is None else [np.hstack([centre - size / 2, size])]
    if start is not None:
        for _, end in corners:
            backwards = ((end - start).min(axis=1) < 0) & (end.min(axis=1) > 0)
            table.refuse(backwards, "the second corner is above or left of the first: are these a width and a height?")
            readings.insert(0, np.hstack([start, end - start]))
        if size is not None:
            readings.insert(0, np.hstack([start, size]))
    return readings


def unnamed_boxes(table: Table, values: np.ndarray, truth: bool = True) -> np.ndarray:
    """Four of `table`'s columns as x, y, width and height, or eight as a polygon, unless something denies that.

    How the numbers move is held only against the `truth`. Results are held against that instead.
    """
    if values.shape[1] not in (4, 8):
        raise table.error(f"{values.shape[1]} numbers, but a box has 4 and a polygon 8: {NAME_THEM}")
    boxes = checked_boxes(table, values)
    shown = values[~np.isnan(boxes[:, 0])]
    if values.shape[1] == 8:
        if len(shown) and not _are_quadrilaterals(shown):
            raise table.error(f"these 8 numbers are not the corners of a box: {NAME_THEM}")
    elif hint := SAYS_CORNERS.search(table.titles) or SAYS_CENTRE.search(table.titles):
        raise table.error(f"the title says {hint[0]!r}, but unnamed columns are x,y,width,height: {NAME_THEM}")
    elif truth and not table.names and _move_like_corners(shown):
        raise table.error(f"the sizes move with the position, as a second corner would: {NAME_THEM}")
    return boxes


def may_be_corners(table: Table) -> bool:
    """Whether four unnamed columns would make boxes as two corners too."""
    rows = table.values[table.values[:, -1] > 0]
    return not table.names and rows.shape[1] == 4 and len(rows) > 0 and bool((rows[:, 2:] > rows[:, :2]).all())


def check_fit(table: Table, size: tuple[int, int]) -> None:
    """Of a table that may be corners: refuses it if only that reading keeps the boxes in a picture of this size."""
    rows, limit = table.values[table.values[:, -1] > 0], np.add(size, AGREEMENT)
    if (rows[:, 2:] <= limit).all() and (rows[:, :2] + rows[:, 2:] > limit).any(axis=1).mean() > 0.5:
        raise table.error(f"the boxes fit the {size[0]}x{size[1]} picture only if read as two corners: {NAME_THEM}")


def checked_boxes(table: Table, values: np.ndarray) -> np.ndarray:
    """A polygon gives its upright bounds. A box without area is absent."""
    missing = np.isnan(values)
    table.refuse(missing.any(axis=1) & ~missing.all(axis=1), "part of the box is missing")
    if values.shape[1] == 8:
        values = upright_bounds(values.reshape(-1, 4, 2))
    shown = values[:, 2:].min(axis=1) > 0
    if shown.any() and values[shown, 2:].max(axis=0).min() < SMALLEST_IN_PIXELS:
        table.refuse(shown, "the boxes are no more than a pixel across, so they look normalised: give them in pixels")
    return np.where(shown[:, None], values, np.nan)


def upright_bounds(points: np.ndarray) -> np.ndarray:
    """From (..., points, 2) to (..., 4)."""
    return np.concatenate([points.min(axis=-2), np.ptp(points, axis=-2)], axis=-1)


def _are_quadrilaterals(rows: np.ndarray) -> bool:
    """In whatever order a box's corners come, two pairs of them have about the same midpoint."""
    a, b, c, d = rows.reshape(-1, 4, 2).transpose(1, 0, 2)
    skew = np.linalg.norm([a + b - c - d, a + c - b - d, a + d - b - c], axis=2).min(axis=0)
    return bool(np.median(skew / np.linalg.norm(upright_bounds(rows.reshape(-1, 4, 2))[:, 2:], axis=1)) < 0.5)


def _move_like_corners(rows: np.ndarray) -> bool:
    """A second corner lies beyond the first and travels with it, which leaves their difference steadier than it."""
    first, second = rows[:, :2], rows[:, 2:]
    if len(rows) < 3 or not (second > first).all() or np.ptp(first, axis=0).max() < LEAST_TRAVEL:
        return False
    spreads = [each.std(axis=0).sum() for each in (second - first, second)]
    steps = [np.abs(np.diff(each, axis=0)).sum() for each in (second - first, second)]
    return bool(spreads[0] < spreads[1] or steps[0] < 0.8 * steps[1])
