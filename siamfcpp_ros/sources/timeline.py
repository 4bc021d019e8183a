"""Turns a video's timestamps into stamps, and finds the frames that are missing between them."""

import itertools
import statistics
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

Picture = TypeVar("Picture")

STEADY = 0.2  # the share by which a step may differ from the period
STEADY_SHARE = 0.7  # of the steps, for the rate to count as constant
LOOK_AHEAD, LOOK_BACK = 6, 90  # steps
LONGEST_GAP = 600  # seconds; after a longer one the clock has stepped
RESTART = 1  # seconds by which timestamps go back where two recordings were joined

Timed = tuple[float, bool, Picture]  # seconds, whether the decoder failed since the last picture, and the picture


def steps(timestamps: Iterable[Timed[Picture]], period: float) -> Iterator[Timed[Picture]]:
    """Each timestamp becomes the step from the last. One that is missing or goes back is one `period` on."""
    last, holes = None, deque[tuple[float, float]](maxlen=LOOK_AHEAD)
    for timestamp, damaged, picture in timestamps:
        if last is None:
            step, last = 0.0, timestamp
        elif timestamp > last:
            if timestamp - last > 1.5 * period:
                holes.append((last, timestamp))
            step, last = timestamp - last, timestamp
        elif any(start < timestamp < end for start, end in holes):
            continue  # after damage, a decoder may give a picture late, when its row has passed
        elif 0 < timestamp < last - RESTART:
            step, last = period, timestamp
            holes.clear()
        else:
            step, last = period, last + period
        yield step, damaged, picture


def with_gaps(frames: Iterator[Timed[Picture]]) -> Iterator[tuple[float, int, Picture]]:
    """The step to each picture, how many frames are missing in it, and the picture.

    Frames are missing where a constant rate is interrupted. In a video whose rate varies, none are.
    """
    past: deque[float] = deque(maxlen=LOOK_BACK)
    ahead: deque[Timed[Picture]] = deque()
    slowed = False  # the last step was long, and was no gap
    while entry := ahead.popleft() if ahead else next(frames, None):
        step, damaged, picture = entry
        missing, long = 0, bool(past) and step > (1 + STEADY) * statistics.median(past)
        if long or (step and not past):
            ahead.extend(itertools.islice(frames, LOOK_AHEAD - len(ahead)))
            if damaged or not slowed:
                missing = _missing(step, damaged, past, [coming for coming, _, _ in ahead])
        slowed = long and not missing
        if step:
            past.append(step)
        yield step, missing, picture


def _missing(step: float, damaged: bool, past: Iterable[float], coming: Sequence[float]) -> int:
    known = [*past, *coming]
    if not known or step > LONGEST_GAP:
        return 0
    usual = statistics.median_low(known)
    steady = [each for each in known if abs(each - usual) <= STEADY * usual]
    periods = step / statistics.fmean(steady)
    resumes = not coming or abs(statistics.median_low(coming) - usual) <= STEADY * usual
    whole = periods > 4 or abs(periods - round(periods)) < 0.25  # else the frame is only late
    constant = resumes and whole and len(steady) >= STEADY_SHARE * len(known)
    return max(round(periods) - 1, 0) if damaged or constant else 0
