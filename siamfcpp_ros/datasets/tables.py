"""Text files of numbers as programs and spreadsheets save them, and what the names of their columns mean."""

import contextlib
import csv
import itertools
import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from siamfcpp_ros.errors import UserError

FILLERS = {
    "bb", "bbox", "box", "bounding", "rect", "roi", "corner", "coord", "coordinate", "pos", "position",
    "in", "px", "pix", "pixel", "pixels",
    "gt", "true", "truth", "target", "obj", "object", "track", "tracker", "pred", "predicted", "det", "is",
}  # fmt: skip
NEAR_CORNER = "min start tl ul topleft lefttop upperleft"
FAR_CORNER = "max end br lr bottomright rightbottom lowerright"
CENTRE = "c ctr center centre mid"


def _along(axis: str, qualifiers: str) -> str:
    return " ".join(f"{axis}{each} {each}{axis}" for each in qualifiers.split())


BOX_SPELLINGS = {
    "x": f"x left {_along('x', f'left {NEAR_CORNER}')}",
    "y": f"y top {_along('y', f'top {NEAR_CORNER}')}",
    "right": f"right {_along('x', f'right {FAR_CORNER}')}",
    "bottom": f"bottom {_along('y', f'bottom {FAR_CORNER}')}",
    "cx": _along("x", CENTRE),
    "cy": _along("y", CENTRE),
    "width": f"width w bw {_along('x', 'size')}",
    "height": f"height h bh {_along('y', 'size')}",
    **{axis + index: axis + index for axis, index in itertools.product("xy", "01234")},
}
OTHER_SPELLINGS = {
    "angle": "angle rotation theta",
    "confidence": "confidence conf score notignored",
    "seconds": "seconds",
    "frame": "frame frameindex frameidx framenumber framenum frameno framenr frameid",
    "index": "index",
    "stamp": "stamp timestamp headerstamp stampns timestampns",
    "time": "time t",
    "sec": "sec",
    "nanosec": "nanosec nsec",
    "absent": "absent absence outside outofview lost",
    "present": "present presence visible exist exists",
    "id": "id",
}
MEANINGS = {word: name for name, words in (BOX_SPELLINGS | OTHER_SPELLINGS).items() for word in words.split()}
FRAME_COLUMNS = ("frame", "index")
STAMP_COLUMNS = ("stamp", "time", "seconds", "sec")
FLAG_COLUMNS = ("absent", "present")
UNKNOWN = "?"

NOT_A_NUMBER = {"", "na", "n/a", "#n/a", "null", "none"}
FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
MAY_HOLD_TEXT = ("", UNKNOWN, "id", "index", "time")
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")


def meaning(cell: str) -> str:
    """A key of the tables above, UNKNOWN, or nothing for an empty cell. `BBox Left (px)` means `x`."""
    if not cell:
        return ""
    if name := MEANINGS.get(_letters(cell)):
        return name
    # A remark in brackets may change what a box's column means, as in `x (%)`. Elsewhere it is only a unit.
    name = MEANINGS.get(_letters(re.sub(r"[(\[].*", "", cell)), UNKNOWN)
    return UNKNOWN if name in BOX_SPELLINGS else name


def _letters(cell: str) -> str:
    words = re.findall(r"[^\W_]+|%", re.sub("(?<=[a-z])(?=[A-Z])", " ", cell).lower())
    return "".join(word for word in words if word not in FILLERS)


@dataclass(frozen=True)
class Table:
    """The numbers in a text file. A cell that is empty is NaN."""

    path: Path
    values: np.ndarray  # (rows, columns)
    lines: np.ndarray  # each row's line number
    names: list[str] = field(default_factory=list)  # the header's cells as written, if there is one
    titles: str = ""  # the other lines above the first row

    @property
    def header(self) -> list[str]:
        """What each of the names means."""
        return list(map(meaning, self.names))

    def error(self, reason: str, row: int = 0) -> UserError:
        return UserError(f"{self.path}, line {self.lines[row]}: {reason}")

    def refuse(self, bad_rows: np.ndarray, reason: str) -> None:
        if bad_rows.any():
            raise self.error(reason, int(bad_rows.argmax()))

    def column(self, *meanings: str) -> np.ndarray | None:
        """The column with the first of `meanings` that the header has."""
        header = self.header
        return next((self.values[:, header.index(each)] for each in meanings if each in header), None)


def read_table(path: Path, content: bytes | None = None) -> Table:
    """Rows of numbers, separated by commas, semicolons, tabs or spaces. Skips empty rows, comments and titles."""
    try:
        lines = (path.read_bytes() if content is None else content).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    # A benchmark has millions of plain rows, which NumPy reads ten times as fast.
    if any(map(str.strip, lines)) and (separator := _separator(lines[0])) != ";":
        with contextlib.suppress(ValueError):
            values = np.loadtxt(lines, delimiter=separator, comments=None, ndmin=2)
            if len(values) == len(lines) and not np.isinf(values).any() and not np.isnan(values[:, -1]).all():
                return Table(path, values, np.arange(len(lines)) + 1)
    return _parse(path, lines)


def _parse(path: Path, text: list[str]) -> Table:
    titles: list[tuple[str, list[str]]] = []  # each line above the first row, and its cells
    header: list[str] = []
    usual = None  # the header's separator, which holds even where a row's text has another in it
    rows: list[list[float]] = []
    lines: list[int] = []
    with_commas: list[tuple[int, str]] = []
    for number, line in enumerate(text, 1):
        comment = line.lstrip(' \t"').startswith("#") and not SPREADSHEET_ERROR.match(line)
        try:
            cells = _cells(line.lstrip("# ") if comment else line, usual)
        except csv.Error as error:
            raise UserError(f"{path}, line {number}: {error}") from error
        if not any(cells) or (comment and rows):
            continue
        kinds = header + ["number"] * len(cells)
        row = list(map(_value, cells, kinds))
        words = [cell for cell, value in zip(cells, row, strict=True) if value is None]
        if comment or (not rows and _is_title(cells, words)):
            titles.append((line, names := _names(cells)))
            if _box_names(names) >= 4:
                header, usual = list(map(meaning, names)), None if comment else _separator(line)
            elif len(cells) == len(header) and not comment:
                units = [unit for unit, kind in zip(cells, header, strict=True) if kind in BOX_SPELLINGS]
                if all(units) and any(map(_letters, units)):
                    raise UserError(f"{path}, line {number}: {','.join(units)} is neither a box nor a unit of pixels")
            continue
        if words:
            raise UserError(f"{path}, line {number}: {words[0][:40]!r} is not a number")
        rows.append([value for value in row if value is not None])
        lines.append(number)
        numeric = (cell for cell, kind in zip(cells, kinds, strict=False) if kind not in MAY_HOLD_TEXT)
        with_commas += [(number, cell) for cell in numeric if "," in cell]
    if not rows:
        raise UserError(f"{path} holds no rows of numbers")
    if with_commas and all(THOUSANDS.fullmatch(cell) for _, cell in with_commas):
        number, cell = with_commas[0]
        raise UserError(f"{path}, line {number}: the comma in {cell!r} may mark decimals or thousands: write a point")
    values = _rectangular(path, rows, lines)
    names = _header(titles, _separator(text[lines[0] - 1]), values.shape[1])
    others = "\n".join(line for line, each in titles if each[: len(names)] != names or not names)
    return Table(path, values, np.array(lines), names, others)


def _header(titles: list[tuple[str, list[str]]], separator: str | None, width: int) -> list[str]:
    """The last line that names a box; or else one that is laid out like a header, whatever its words are."""

    def is_laid_out(line: str, names: list[str]) -> bool:
        if separator and _separator(line) == separator:
            return sum(map(bool, names)) >= 4
        terse = all(len(name) <= 3 or "_" in name for name in names) and not any(map(str.isdecimal, names))
        return len(names) == width and (terse or _separator(line) == separator)

    found = [names for _, names in titles if _box_names(names) >= 4]
    found = found or [names for line, names in titles if _box_names(names) >= 2 or is_laid_out(line, names)]
    return found[-1][:width] if found else []


def _box_names(names: list[str]) -> int:
    return sum(meaning(name) in BOX_SPELLINGS for name in names)


def _names(cells: list[str]) -> list[str]:
    """Without a lead-in such as `columns:`, or the empty cell after a trailing separator."""
    names = list(cells)
    if lead := next((index for index, name in enumerate(names[:-1], 1) if name.endswith(":")), 0):
        del names[:lead]
    names[0] = names[0].rpartition(": ")[2]
    while names and not names[-1]:
        names.pop()
    return names


def _separator(line: str) -> str | None:
    return next((each for each in ";\t," if each in line.strip()), None)


def _cells(line: str, usual: str | None) -> list[str]:
    separator = usual if usual and line.count(usual) >= 3 else _separator(line)
    if separator is None:
        return [cell.strip('"') for cell in line.split()]
    if separator == "\t":
        line = re.sub(r",\s*\t", "\t", line)
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if '"' in line else None
    return [cell.strip() for cell in cells or line.split(separator)]


def _value(cell: str, kind: str) -> float | None:
    """None for a word where a number belongs."""
    try:
        value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        if cell.lower() in NOT_A_NUMBER or kind in MAY_HOLD_TEXT:
            return math.nan
        return FLAGS.get(cell.lower()) if kind in FLAG_COLUMNS else None
    return None if math.isinf(value) else value


def _is_title(cells: list[str], words: list[str]) -> bool:
    """Rather than a first row with a slip in it, which must not be dropped."""
    words = [word for word in words if not re.fullmatch(r"[\d., ]+", word)]
    numbers = sum(bool(cell) and _value(cell, "number") is not None for cell in cells)
    return numbers < 4 and (len(words) > 1 or 2 * len(words) >= sum(map(bool, cells)))


def _rectangular(path: Path, rows: list[list[float]], lines: list[int]) -> np.ndarray:
    """Without trailing columns that are empty throughout. A row that is all NaN may be short."""
    filled = [max((i + 1 for i, value in enumerate(row) if not math.isnan(value)), default=0) for row in rows]
    width = max(filled) or max(map(len, rows))
    if short := [index for index, row in enumerate(rows) if filled[index] and len(row) < width]:
        full = filled.index(width)
        odd, usual = (short[0], full) if len(short) <= filled.count(width) else (full, short[0])
        cause = f"{filled[odd]} numbers, but line {lines[usual]} has {filled[usual]}"
        raise UserError(f"{path}, line {lines[odd]}: {cause}")
    return np.array([(row + [math.nan] * width)[:width] for row in rows])
