"""The moments of a flight that are worth a look."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.bags.truth import Truth
from siamfcpp_ros.estimate import State
from siamfcpp_ros.evaluation import metrics, scoring

JUDGED_LABELS = 5  # the first alone may be of a target that is still half hidden


@dataclass(frozen=True)
class Loss:
    """A stretch in which a chosen target was not seen. The numbers are rows of the flight's tracks."""

    target_id: int
    seen: int | None  # the last sight before it
    start: int
    end: int  # the first row after it, or the flight's last
    recovered: bool  # TRACKING again, and by no label on another object
    worst: State
    id_switch: bool = False  # TRACKING again, but off the labelled target
    unlabelled: bool = False  # recovered, with no label to check that by


def runs(values: np.ndarray) -> list[tuple[int, int]]:
    """The start and end of each run of equal values."""
    starts = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist()]
    return list(zip(starts, [*starts[1:], len(values)], strict=True))


def losses(flight: Flight, rows: np.ndarray, truth: Truth | None = None) -> list[Loss]:
    found = []
    targets, states = flight.tracks["target_id"], rows["state"]
    # What follows the last frame is the end of the stream, and no loss.
    last = np.flatnonzero(flight.tracks["updated"] | (states != State.NO_CAMERA)).max(initial=0)
    for chosen, stop in runs(targets[: last + 1]):
        ran = np.flatnonzero(flight.tracks["updated"][chosen:stop])
        if not targets[chosen] or not len(ran):
            continue
        first = chosen + int(ran[0])  # until then the node says LOST only because it is catching up
        spans = (np.array(runs(states[first:stop] == State.TRACKING)) + first).tolist()
        for (start, end), (_, until) in itertools.pairwise([*spans, (stop, stop)]):
            if states[start] != State.TRACKING:
                seen, worst = start - 1 if start > first else None, State(states[start:end].max())
                loss = Loss(int(targets[chosen]), seen, start, min(end, len(rows) - 1), end < stop, worst)
                if truth is not None and loss.recovered:
                    loss = _judged(loss, flight.track_frames[end:until], rows["box"][end:until], truth)
                found.append(loss)
    return found


def _judged(loss: Loss, frames: np.ndarray, boxes: np.ndarray, truth: Truth) -> Loss:
    """By the first labels among the frames tracked after it. Tracking while the target is absent is off target."""
    labelled = np.flatnonzero(np.isin(frames, truth.frames))[:JUDGED_LABELS]
    if not len(labelled):
        return replace(loss, unlabelled=True)
    labels = truth.boxes[np.searchsorted(truth.frames, frames[labelled])]
    right = 2 * (metrics.overlaps(boxes[labelled], labels) >= scoring.FAILED_OVERLAP).sum() > len(labelled)
    return replace(loss, recovered=bool(right), id_switch=not right)
