"""What does the tracker claim while its target is hidden among distractors, and does it find the right one again?

python -m benchmarks.hidden DATASET... [--cover NAME] [--jitters N] [--jobs N] [--model M] [--set NAME=NUMBER]

A trial shows the target for 20 frames, hides it for 45, and shows it for 35. "Wrong" is the share of hidden frames,
after the first three, that are TRACKING. "Found" is the share of trials that are TRACKING on the target in most of
their last 15 frames. Both are means over sequences, and then over runs: one with the footage's own stamps, and one for
each draw of jittered stamps.
"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.starts import jittered, over_clips
from siamfcpp_ros.cli.options import TrackerOptions, tracker_options
from siamfcpp_ros.datasets.discovery import open_dataset
from siamfcpp_ros.datasets.sequence import Clip
from siamfcpp_ros.evaluation.hiding import COVERS, hide, trial_parts
from siamfcpp_ros.evaluation.reliability import Claims, claims_over, hidden_outcome


def run_trials(
    make_tracker: TrackerOptions, cover: str | None, seeds: Sequence[int], clip: Clip, backward: bool = False
) -> list[list[Claims]]:
    """By seed, then by trial. With no cover named, the covers take turns."""
    cv2.setNumThreads(1)
    tracker, runs = make_tracker(), [[] for _ in seeds]
    for part, name in zip(trial_parts(clip), itertools.cycle([cover] if cover else COVERS)):
        stamps, frames = zip(*part.open(), strict=True)
        step = -1 if backward else 1
        shown = replace(part, truth=part.truth[::step])
        covered, shown = hide(zip(stamps, frames[::step], strict=True), shown, COVERS[name])
        played = list(covered)
        for seed, run in zip(seeds, runs, strict=True):
            run += claims_over([tracker], jittered(played, seed), shown)
    return runs


@click.command(help=__doc__)
@click.argument("datasets", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--cover", "covers", multiple=True, type=click.Choice(list(COVERS)), default=list(COVERS))
@click.option("--jitters", type=click.IntRange(min=0), default=0, help="Further runs, with jittered stamps.")
@click.option("--jobs", type=click.IntRange(min=1), default=1, help="Processes.")
@tracker_options
def main(
    datasets: tuple[Path, ...], covers: tuple[str, ...], jitters: int, jobs: int, make_tracker: TrackerOptions
) -> None:
    click.echo("| data set | cover | trials | wrong (worst run) | found (worst run) |")
    for path, cover in itertools.product(datasets, covers):
        clips = [clip for clip in open_dataset(path) if trial_parts(clip)]
        if not clips:
            raise click.ClickException(f"no sequence of {path} is long enough, with its target in view, for a trial")
        runs = over_clips(functools.partial(run_trials, make_tracker, cover, range(jitters + 1)), clips, jobs)
        outcomes = np.array([[np.mean([*map(hidden_outcome, run)], axis=0) for run in clip] for clip in runs])
        for clip, (wrong, found) in zip(clips, outcomes.mean(axis=1), strict=True):
            click.echo(f"{clip.name}: wrong {wrong:.0%}, found {found:.0%}", err=True)
        wrong, found = outcomes.mean(axis=0).T
        click.echo(
            f"| {path.name} | {cover} | {sum(len(clip[0]) for clip in runs)} "
            f"| {wrong.mean():.1%} ({wrong.max():.1%}) | {found.mean():.1%} ({found.min():.1%}) |"
        )


if __name__ == "__main__":
    main()
