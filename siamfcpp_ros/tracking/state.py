"""The only place where a target's state is decided."""

import enum

from siamfcpp_ros.estimate import State
from siamfcpp_ros.tracking.hypotheses import RING, Hypothesis
from siamfcpp_ros.tracking.settings import Settings

# From this probability on, no more is spent on the frame, and the templates may learn from it.
SURE = 0.9
LIKELY = 0.6  # which keeps a target whose track is unbroken


class Finding(enum.Enum):
    """Of the likeliest hypothesis that is seen in the frame."""

    CONVINCING = enum.auto()  # its probability reaches `least_confidence`, and it has been checked
    LIKELY = enum.auto()  # it continues the target's track, and its probability reaches `LIKELY`
    MISSING = enum.auto()  # it is neither, or there is none
    OVERDUE = enum.auto()  # likewise, and the target was last seen over `coast_seconds` ago


# To keep a target takes less than to take one up, since a wrong box is worse than a late one.
TRANSITIONS = {
    (State.TRACKING, Finding.CONVINCING): State.TRACKING,
    (State.TRACKING, Finding.LIKELY): State.TRACKING,
    (State.TRACKING, Finding.MISSING): State.COASTING,
    (State.TRACKING, Finding.OVERDUE): State.LOST,
    (State.COASTING, Finding.CONVINCING): State.TRACKING,
    (State.COASTING, Finding.LIKELY): State.COASTING,
    (State.COASTING, Finding.MISSING): State.COASTING,
    (State.COASTING, Finding.OVERDUE): State.LOST,
    (State.LOST, Finding.CONVINCING): State.TRACKING,
    (State.LOST, Finding.LIKELY): State.LOST,
    (State.LOST, Finding.MISSING): State.LOST,
    (State.LOST, Finding.OVERDUE): State.LOST,
}


def next_state(state: State, best: Hypothesis | None, outage: bool, unseen: float, settings: Settings) -> State:
    """`unseen` is the seconds since the target was last TRACKING. After an `outage`, no track is unbroken."""
    if best and is_checked(best, outage) and best.probability >= settings.least_confidence:
        finding = Finding.CONVINCING
    elif unseen > settings.coast_seconds:
        finding = Finding.OVERDUE
    else:
        likely = best and best.unbroken and not outage and best.probability >= LIKELY
        finding = Finding.LIKELY if likely else Finding.MISSING
    return TRANSITIONS[state, finding]


def is_checked(best: Hypothesis, outage: bool) -> bool:
    """Whether its backward check has gone as far as it must."""
    return (best.unbroken and not outage) or best.check.searches >= (1 if best.probability >= SURE else len(RING))


def may_learn(state: State, probability: float) -> bool:
    return state is State.TRACKING and probability >= SURE
