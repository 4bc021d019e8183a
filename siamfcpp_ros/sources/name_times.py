"""Reads the times in images' names, as recorders and bag exporters write them."""

import calendar
import itertools
import re
import statistics
import time
from collections.abc import Sequence
from decimal import Decimal

EPOCHS = 10**9, 4 * 10**9  # seconds since 1970 that are taken for a date: the years 2001 to 2096
PERIODS = Decimal("0.001"), Decimal(10)  # seconds; a usual step outside these is no camera's

_DAY, _CLOCK = r"(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)", r"(\d\d)[-_.:]?(\d\d)[-_.:]?(\d\d)"
_FRACTION = r"(?:([-_.,]?)(\d+))?"
_DATE = re.compile(rf"(?<!\d){_DAY}[-_T ]?{_CLOCK}{_FRACTION}")
_EPOCH = re.compile(rf"(?<!\d)(?<!\d\.)(\d{{10}}){_FRACTION}")
_SECONDS = re.compile(r"(\D*|.*[-_ ])(\d+)(?:\.(\d+))?(\D*)")


def absolute_times(names: Sequence[str]) -> list[Decimal] | None:
    """In seconds, if every name holds a time and no two hold the same. They may be in any order."""
    for read in _dates, _epochs, _seconds:
        if (times := read(names)) is not None and len(set(times)) == len(names) > 1:
            return times
    return None


def name_times(names: Sequence[str]) -> list[float] | None:
    """Seconds from the first name's time, if the names are times that rise at a camera's rate."""
    if (times := absolute_times(names)) is None:
        return None
    steps = [later - earlier for earlier, later in itertools.pairwise(times)]
    usual = statistics.median(steps)
    return [float(each - times[0]) for each in times] if min(steps) > 0 and PERIODS[0] < usual <= PERIODS[1] else None


def _dates(names: Sequence[str]) -> list[Decimal] | None:
    """2027-01-02_17-05-27.033, or 20270102T170527033."""
    found = [match for name in names if (match := _DATE.search(name))]
    try:
        whole = [calendar.timegm(time.strptime("".join(m.groups()[:6]), "%Y%m%d%H%M%S")) for m in found]
    except ValueError:
        return None
    return _with_fractions(whole, [m.groups("")[6:] for m in found]) if len(found) == len(names) else None


def _epochs(names: Sequence[str]) -> list[Decimal] | None:
    """1700000000.033, 1700000000_033000000, or a count of milli-, micro- or nanoseconds."""
    found = [match for name in names if (match := _EPOCH.search(name)) and EPOCHS[0] <= int(match[1]) < EPOCHS[1]]
    if len(found) < len(names):
        return None
    return _with_fractions([int(m[1]) for m in found], [m.groups("")[1:] for m in found])


def _seconds(names: Sequence[str]) -> list[Decimal] | None:
    """12.5 or t_12.533s, from any origin. Whole numbers alone are a count."""
    found = [match for name in names if (match := _SECONDS.fullmatch(name))]
    if len(found) < len(names) or len({(m[1], m[4]) for m in found}) > 1 or not any(m[3] for m in found):
        return None
    return _with_fractions([int(m[2]) for m in found], [(".", m[3] or "") for m in found])


def _with_fractions(whole: list[int], endings: list[tuple[str, ...]]) -> list[Decimal] | None:
    """`endings` are each a separator and digits: decimals, or nanoseconds or the like without their leading zeros."""
    digits = [each for _, each in endings]
    longest = max(map(len, digits), default=0)
    decimal = all(separator in ".," for separator, _ in endings)
    # f"{sec}.{nanosec}" is told from decimals by zeros that trail, where none ever lead.
    unpadded = longest == 9 and not any(each[0] == "0" for each in digits if len(each) > 1)
    if not decimal or (unpadded and (min(map(len, digits)) >= 6 or any(each.endswith("0") for each in digits))):
        digits = [each.zfill(longest) for each in digits]
    times = [second + Decimal(f"0.{each}0") for second, each in zip(whole, digits, strict=True)]
    # A fraction that counts up by one numbers the frames, as in 20270102_170527_001 or cam1.0001.
    steps = [later - earlier for earlier, later in itertools.pairwise(sorted(times))]
    by_one = longest and steps and statistics.median(steps) == Decimal(10) ** -longest
    return None if by_one and (not decimal or (longest > 1 and len(set(whole)) == 1)) else times
