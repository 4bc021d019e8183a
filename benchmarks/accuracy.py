"""Accuracy over four starts in each sequence, since with one start a single early loss decides a comparison.

python -m benchmarks.accuracy DATASET... [--model M] [--set NAME=NUMBER]

The starts run forward from the first frame and from a third, and backward from the end and from two thirds. The
stamps are jittered by up to 5 ms, as a live camera's are. Each figure is the mean of the four runs, with the worst in
brackets. Every frame must be labelled, and each sequence is held in memory.
"""

from pathlib import Path

import click
import cv2
import numpy as np
from tqdm import tqdm

from benchmarks.claims import Claims
from siamfcpp_ros.cli.options import TrackerOptions, tracker_options
from siamfcpp_ros.datasets.boxfiles import Results
from siamfcpp_ros.datasets.discovery import open_dataset
from siamfcpp_ros.evaluation.metrics import present
from siamfcpp_ros.evaluation.scoring import compare, summarise

JITTER = 0.005


def orders(truth: np.ndarray) -> list[np.ndarray]:
    visible = np.flatnonzero(present(truth))
    early, late = (visible[np.abs(visible - len(truth) * third // 3).argmin()] for third in (1, 2))
    forward = np.arange(len(truth))
    return [forward, forward[visible[-1] :: -1], forward[early:], forward[late::-1]]


def figures_of(run: list[tuple[str, np.ndarray, Claims]]) -> list[float]:
    scores = summarise([compare(name, truth, Results(each.boxes, each.confidence)) for name, truth, each in run])
    claims = Claims.pooled([each for _, _, each in run])
    honesty = claims.on_target[claims.tracking].mean(), claims.tracking[claims.visible].mean()
    return [scores.figures["success"], scores.figures["f_score"], *honesty]


@click.command(help=__doc__)
@click.argument("datasets", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@tracker_options
def main(datasets: tuple[Path, ...], make_tracker: TrackerOptions) -> None:
    cv2.setNumThreads(1)
    tracker, rng, everything = make_tracker(), np.random.default_rng(0), []
    click.echo("| data set | AUC | F | TRACKING is on target | visible is TRACKING |")
    for path in datasets:
        runs = [[], [], [], []]
        for clip in tqdm(open_dataset(path).clips, leave=False, disable=None):
            stamps, frames = zip(*clip.open(), strict=True)
            for run, order in zip(runs, orders(clip.truth), strict=True):
                jittered = stamps[: len(order)] + rng.uniform(-JITTER, JITTER, len(order))
                played = zip(jittered.tolist(), (frames[index] for index in order), strict=True)
                everything.append(Claims.over(tracker, played, clip.truth[order]))
                run.append((clip.name, clip.truth[order], everything[-1]))
        columns = np.transpose([figures_of(run) for run in runs])
        click.echo(f"| {path.name} | " + " | ".join(f"{each.mean():.3f} ({each.min():.3f})" for each in columns) + " |")
    click.echo(f"Confidence: {Claims.pooled(everything).calibration()}")


if __name__ == "__main__":
    main()
