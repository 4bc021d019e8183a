"""Text files of boxes, one line a frame: ground truth, and any tracker's results."""

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.files import replacing  # noqa: F401

NOT_A_NUMBER = {"", "na", "n/a", "#n/a", "null", "none"}
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
COLUMN_NAMES = {
    "x": ("x", "left", "x0", "xmin", "xtl"),
    "y": ("y", "top", "y0", "ymin", "ytl"),
    "width": ("width", "w"),
    "height": ("height", "h"),
    "right": ("right", "x2", "xmax", "xbr"),
    "bottom": ("bottom", "y2", "ymax", "ybr"),
    "centre x": ("cx", "xc", "xcenter", "xcentre", "centerx", "centrex"),
    "centre y": ("cy", "yc", "ycenter", "ycentre", "centery", "centrey"),
    "confidence": ("confidence", "conf", "score"),
    "seconds": ("seconds",),
}
FRAME_COLUMNS = ("frame", "frameindex", "frameidx", "framenumber", "framenum", "frameno", "frameid", "index")
NUMERIC_COLUMN = re.compile("|".join(["[xy][1-4]|frame.*|.*stamp|time", *map("|".join, COLUMN_NAMES.values())]))


@dataclass(frozen=True)
class Table:
    """The numbers in a text file. A cell that is empty is NaN."""

    path: Path
    header: list[str]  # one name a column, as lower-case letters and digits; empty if there is no such line
    values: np.ndarray  # (rows, columns)
    lines: list[int]  # each row's line number

    def refuse(self, bad_rows: np.ndarray, reason: str) -> None:
        if bad_rows.any():
            raise UserError(f"{self.path}, line {self.lines[int(bad_rows.argmax())]}: {reason}")

    def column(self, *names: str) -> np.ndarray | None:
        """The column under the first of `names` that the header has."""
        return next((self.values[:, self.header.index(name)] for name in names if name in self.header), None)


@dataclass(frozen=True)
class Results:
    """One tracker's run over one sequence."""

    boxes: np.ndarray  # (frames, 4); NaN where the target is reported absent
    confidence: np.ndarray | None = None
    seconds: np.ndarray | None = None


def read_boxes(path: Path) -> np.ndarray:
    """Ground truth as (frames, 4): x, y, width, height, and NaN where the target is absent."""
    table = _in_order(read_table(path))
    named = named_boxes(table)
    return as_boxes(table, table.values) if named is None else named


def read_results(path: Path) -> Results:
    """Lines of `x,y,width,height[,confidence[,seconds]]`, or of polygons."""
    table = _in_order(read_table(path))
    values, boxes = table.values, named_boxes(table)
    if boxes is not None:
        confidence, seconds = (table.column(*COLUMN_NAMES[name]) for name in ("confidence", "seconds"))
    elif values.shape[1] in (5, 6):
        if len(values) > 2 and values[0, 0] in (0, 1) and (np.diff(values[:, 0]) == 1).all():
            raise UserError(
                f"{path}, line {table.lines[0]}: the first column looks like frame numbers: "
                "name the columns in a header, such as frame,x,y,width,height"
            )
        boxes, confidence = as_boxes(table, values[:, :4]), values[:, 4]
        seconds = values[:, 5] if values.shape[1] == 6 else None
    else:
        boxes, confidence, seconds = as_boxes(table, values), None, None
    if seconds is not None:
        table.refuse(seconds < 0, "the time taken is negative")
    return Results(boxes, _if_known(confidence), _if_known(seconds))


def _in_order(table: Table) -> Table:
    """Rows are matched with frames by their place, so no column may deny that."""
    if (frames := table.column(*FRAME_COLUMNS)) is not None:
        table.refuse(np.diff(frames, prepend=-math.inf) <= 0, "the frame numbers are out of order")
    if named_boxes(table) is None:
        check_column_order(table, table.header)
    return table


def check_column_order(table: Table, names: Sequence[str]) -> None:
    """Before columns with these `names` are read by their place. One known name alone may be a word in a title."""
    known = [name for name in names if NUMERIC_COLUMN.fullmatch(name)]
    for name, meaning in zip(names, ("x", "y", "width", "height"), strict=False):
        if len(known) > 1 and name in known and name not in (*COLUMN_NAMES[meaning], f"{meaning}1"):
            raise UserError(
                f"{table.path}, line {table.lines[0]}: the columns {','.join(names)} do not make a box: "
                "name its four x,y,width,height or x1,y1,x2,y2"
            )


def result_line(box: Sequence[float], confidence: float, seconds: float) -> str:
    return ",".join([*(f"{value:.3f}" for value in box), f"{confidence:.5f}", f"{seconds:.6f}"]) + "\n"


def as_boxes(table: Table, values: np.ndarray) -> np.ndarray:
    """Four or eight of `table`'s columns as boxes. A polygon gives its upright bounds; no area means absent."""
    if values.shape[1] not in (4, 8):
        raise UserError(
            f"{table.path}, line {table.lines[0]}: {values.shape[1]} numbers, "
            "but a box is 4 (x, y, width, height) and a polygon 8"
        )
    missing = np.isnan(values)
    table.refuse(missing.any(axis=1) & ~missing.all(axis=1), "part of the box is missing")
    if values.shape[1] == 8:
        corners = values.reshape(-1, 4, 2)
        values = np.hstack([corners.min(axis=1), np.ptp(corners, axis=1)])
    return np.where((values[:, 2:] > 0).all(axis=1, keepdims=True), values, np.nan)


def named_boxes(table: Table) -> np.ndarray | None:
    """The boxes, if the header says which columns hold them: a corner and a size, two corners, or a centre."""
    if "x3" in table.header:
        indices = "1234" if "x4" in table.header else "0123"
        corners = [table.column(f"{axis}{index}") for index in indices for axis in "xy"]
        found = [column for column in corners if column is not None]
        return as_boxes(table, np.column_stack(found)) if len(found) == 8 else None

    def pair(first: Sequence[str], second: Sequence[str]) -> np.ndarray | None:
        a, b = table.column(*first), table.column(*second)
        return None if a is None or b is None else np.column_stack([a, b])

    start, size, end, centre = (
        pair(COLUMN_NAMES[first], COLUMN_NAMES[second])
        for first, second in (("x", "y"), ("width", "height"), ("right", "bottom"), ("centre x", "centre y"))
    )
    # x1 is the left edge beside x2 or a width, and the right edge beside x0.
    if start is None:
        start = pair(["x1"], ["y1"])
    elif end is None:
        end = pair(["x1"], ["y1"])
    if size is None and start is not None and end is not None:
        size = end - start
    if start is None and size is not None and centre is not None:
        start = centre - size / 2
    return None if start is None or size is None else as_boxes(table, np.hstack([start, size]))


def read_table(path: Path) -> Table:
    """Rows of numbers, separated by commas, semicolons, tabs or spaces. Skips empty rows, comments and titles."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    titles: list[list[str]] = []
    rows: list[list[float]] = []
    lines: list[int] = []
    remarks: set[int] = set()  # columns that the header names as something else, which may hold text
    with_commas: list[tuple[int, str]] = []
    for number, line in enumerate(text.splitlines(), 1):
        comment = line.lstrip().startswith("#") and not SPREADSHEET_ERROR.match(line)
        try:
            cells = _cells(line.lstrip("# ") if comment else line)
        except csv.Error as error:
            raise UserError(f"{path}, line {number}: {error}") from error
        if not any(cells):
            continue
        row = [
            math.nan if (value := _number(cell)) is None and index in remarks else value
            for index, cell in enumerate(cells)
        ]
        words = [cell for cell, value in zip(cells, row, strict=True) if value is None]
        if comment or (not rows and _is_title(cells, words)):
            if not rows:
                titles.append(names := _names(cells))
                if _is_header(names):
                    remarks = {index for index, name in enumerate(names) if not NUMERIC_COLUMN.fullmatch(name)}
            continue
        if words:
            raise UserError(f"{path}, line {number}: {words[0][:40]!r} is not a number")
        numbers = [value for value in row if value is not None]
        rows.append(numbers)
        lines.append(number)
        with_commas += [(number, cell) for index, cell in enumerate(cells) if "," in cell and index not in remarks]
    if not rows:
        raise UserError(f"{path} holds no rows of numbers")
    if with_commas and all(THOUSANDS.fullmatch(cell) for _, cell in with_commas):
        number, cell = with_commas[0]
        raise UserError(f"{path}, line {number}: the comma in {cell!r} may mark decimals or thousands: write a point")
    values = _rectangular(path, rows, lines)
    width = values.shape[1]
    headers = [names[:width] for names in titles if _is_header(names) and len(names) >= width]
    headers = headers or [names for names in titles if len(names) == width]
    return Table(path, headers[-1] if headers else [], values, lines)


def _cells(line: str) -> list[str]:
    separator = next((each for each in ";\t," if each in line.strip()), None)
    if separator is None:
        return [cell.strip('"') for cell in line.split()]
    if separator == "\t":
        line = re.sub(r",\s*\t", "\t", line)
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if '"' in line else None
    return [cell.strip() for cell in cells or line.split(separator)]


def _number(cell: str) -> float | None:
    try:
        value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan if cell.lower() in NOT_A_NUMBER else None
    return None if math.isinf(value) else value


def _is_header(names: list[str]) -> bool:
    return sum(bool(NUMERIC_COLUMN.fullmatch(name)) for name in names) >= 4


def _is_title(cells: list[str], words: list[str]) -> bool:
    """Rather than a first row with a slip in it, which must not be dropped."""
    words = [word for word in words if not re.fullmatch(r"[\d., ]+", word)]
    return len(words) > 1 or 2 * len(words) >= sum(map(bool, cells))


def _names(cells: list[str]) -> list[str]:
    """`Width (px)` and `bbox_width` become `width`. An unnamed last column is a trailing separator."""
    names = [re.sub(r"^(bb|bbox|box)[_ .]|[(\[].*|[_ ]px$|[^a-z0-9]", "", cell.lower()) for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _rectangular(path: Path, rows: list[list[float]], lines: list[int]) -> np.ndarray:
    """Without trailing columns that are empty throughout. A row that is all NaN may be short."""
    filled = [max((i + 1 for i, value in enumerate(row) if not math.isnan(value)), default=0) for row in rows]
    width = max(filled) or max(map(len, rows))
    if short := [index for index, row in enumerate(rows) if filled[index] and len(row) < width]:
        full = filled.index(width)
        odd, usual = (short[0], full) if len(short) <= filled.count(width) else (full, short[0])
        raise UserError(
            f"{path}, line {lines[odd]}: {filled[odd]} numbers, but line {lines[usual]} has {filled[usual]}"
        )
    return np.array([(row + [math.nan] * width)[:width] for row in rows])


def _if_known(column: np.ndarray | None) -> np.ndarray | None:
    return None if column is None or np.isnan(column).all() else column
