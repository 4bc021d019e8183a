"""The moments of a flight that are worth a look."""

from dataclasses import dataclass

import numpy as np

from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.estimate import State


@dataclass(frozen=True)
class Loss:
    """A stretch in which a chosen target was not seen. The numbers are rows of the flight's tracks."""

    target_id: int
    seen: int | None  # the last sight before it
    start: int
    end: int  # the first row after it, or the flight's last
    recovered: bool
    worst: State


def runs(values: np.ndarray) -> list[tuple[int, int]]:
    """The start and end of each run of equal values."""
    starts = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist()]
    return list(zip(starts, [*starts[1:], len(values)], strict=True))


def losses(flight: Flight, rows: np.ndarray) -> list[Loss]:
    found = []
    targets, states = flight.tracks["target_id"], rows["state"]
    for chosen, stop in runs(targets):
        ran = np.flatnonzero(flight.tracks["updated"][chosen:stop])
        if not targets[chosen] or not len(ran):
            continue
        first = chosen + int(ran[0])  # until then the node says LOST only because it is catching up
        for start, end in (np.array(runs(states[first:stop] == State.TRACKING)) + first).tolist():
            if states[start] != State.TRACKING:
                seen, worst = start - 1 if start > first else None, State(states[start:end].max())
                found.append(Loss(int(targets[chosen]), seen, start, min(end, len(rows) - 1), end < stop, worst))
    return found
