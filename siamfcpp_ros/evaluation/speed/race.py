"""Several trackers on the same frames, in the same run."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

from tqdm import tqdm

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.evaluation.speed.stages import WARM_UP_FRAMES
from siamfcpp_ros.sources import Source

# Taking turns spreads a change of clock speed or load over all. Turns of one frame would time cold caches.
TURN_FRAMES = 20


def race(runners: Collection[Any], source: Source, box: Sequence[float], frames: int) -> dict[str, Any]:
    """Each runner has the `init` and `update` of a `TimedTracker`, and keeps its own times. Describes the footage."""
    stream = itertools.islice(source, frames + 1)
    first_stamp, first = next(stream)
    for runner in runners:
        runner.init(first, box, first_stamp)
    count, shown = 0, iter(tqdm(stream, desc="timing", unit=" frames", leave=False, disable=None))
    while turn := list(itertools.islice(shown, TURN_FRAMES)):
        for runner, (stamp, frame) in itertools.product(runners, turn):
            runner.update(lambda: frame, stamp)  # noqa: B023  # called at once
        count += len(turn)
    if count <= WARM_UP_FRAMES:
        raise UserError(f"timing needs at least {WARM_UP_FRAMES + 2} frames, and there are {count + 1}")
    return {"size": [first.width, first.height], "frames": count}
