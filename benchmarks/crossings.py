"""How often a track stays on its vehicle while an identical distractor passes it, overlapping it.

python -m benchmarks.crossings [--trials N]
"""

import click
import cv2
import numpy as np
from tqdm import trange

from siamfcpp_ros.cli.options import TrackerOptions, tracker_options
from siamfcpp_ros.estimate import Box, State
from siamfcpp_ros.synthetic import VEHICLE, ground, paste, vehicle
from siamfcpp_ros.tracking.tracker import Tracker

FRAMES, FPS = 70, 30
START = 200, 180


def held(tracker: Tracker, seed: int) -> bool:
    """The two are level in the middle frame. For odd seeds the distractor is in front."""
    rng = np.random.default_rng(seed)
    speed, closing = rng.uniform(1, 3), rng.choice([-1, 1]) * rng.uniform(2, 5)
    aside = rng.uniform(8, 30) * rng.choice([-1, 1])
    sprite = vehicle(seed)
    for index in range(FRAMES):
        target = START[0] + speed * index, START[1]
        distractor = target[0] + closing * (index - FRAMES / 2), START[1] + aside
        picture = ground(seed)[:360, :640].copy()
        for x, y in (target, distractor) if seed % 2 else (distractor, target):
            paste(picture, sprite, np.array([[1, 0, x], [0, 1, y], [0, 0, 1]]))
        if index:
            estimate = tracker.update(picture, index / FPS)
        else:
            tracker.init(picture, Box.around(*target, *VEHICLE), 0)
    return estimate.state == State.TRACKING and abs(estimate.box.centre[0] - target[0]) < VEHICLE[0] / 2


@click.command(help=__doc__)
@click.option("--trials", default=100, type=click.IntRange(min=1))
@tracker_options
def main(trials: int, make_tracker: TrackerOptions) -> None:
    cv2.setNumThreads(1)
    tracker = make_tracker()
    click.echo(f"held through {sum(held(tracker, seed) for seed in trange(trials, leave=False))} of {trials} crossings")


if __name__ == "__main__":
    main()
