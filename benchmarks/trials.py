"""What does the tracker claim while its target is gone or looks different, and does it find the right one again?

python -m benchmarks.trials DATASET... [--seed N] [--without CUE] [--model M] [--set NAME=NUMBER]

The trials are those of `siamfcpp calibrate`, which uses seed 0. "Wrong" is the share of frames that are TRACKING on
something else. "Found" is the share of trials that are TRACKING on the target in most of their last ten frames.
"""

from collections import defaultdict
from pathlib import Path

import click
import cv2
import numpy as np
from tqdm import tqdm

from benchmarks.claims import FOUND_IOU, Claims
from siamfcpp_ros.cli.options import TrackerOptions, tracker_options
from siamfcpp_ros.datasets.discovery import open_dataset
from siamfcpp_ros.evaluation.staging import trials
from siamfcpp_ros.tracking.evidence import CUES
from siamfcpp_ros.tracking.scorer import Scorer


@click.command(help=__doc__)
@click.argument("datasets", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--seed", default=1)
@click.option("--without", multiple=True, type=click.Choice(CUES), help="Give this cue no weight.")
@tracker_options
def main(datasets: tuple[Path, ...], seed: int, without: tuple[str, ...], make_tracker: TrackerOptions) -> None:
    cv2.setNumThreads(1)
    tracker, runs = make_tracker(), defaultdict(list)
    tracker.scorer = Scorer({**tracker.scorer.table, **dict.fromkeys(without, (0, 0))})
    clips = [clip for path in datasets for clip in open_dataset(path)]
    for _, kind, trial in tqdm(trials(clips, 1, np.random.default_rng(seed)), leave=False, disable=None):
        first = next(trial)
        if first.truth is not None and np.isfinite(first.truth[0]):
            rows = [(tracker.init(first.picture, first.truth, first.stamp), first.truth)]
            rows += [(tracker.update(each.picture, each.stamp, after_gap=each.after_gap), each.truth) for each in trial]
            estimates, truth = zip(*(row for row in rows if row[1] is not None), strict=True)
            runs[kind].append(Claims.of(estimates, np.array(truth)))
    click.echo("| trial | count | wrong | found |")
    for kind, claims in runs.items():
        wrong = np.mean([(each.tracking & ~each.on_target).mean() for each in claims])
        ends = [each for each in claims if each.visible[-10:].all()]
        found = np.mean([(each.tracking & (each.iou > FOUND_IOU))[-10:].mean() > 0.5 for each in ends])
        click.echo(f"| {kind} | {len(claims)} | {wrong:.1%} | {found:.0%} |")
    click.echo(f"Confidence: {Claims.pooled([each for claims in runs.values() for each in claims]).calibration()}")


if __name__ == "__main__":
    main()
