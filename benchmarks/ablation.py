"""What each part of the tracker adds, and whether its states, confidence and quality can be believed.

python -m benchmarks.ablation DATASET... [--model M] [--only-whole] [--jitters N] [--plot FILE] [--jobs N]

A run is one start in every sequence, with one draw of jittered stamps. Each figure is the mean over runs, with
the worst run in brackets.
"""

import functools
from pathlib import Path

import click
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.hidden import run_trials
from benchmarks.starts import STARTS, Run, over_clips, run_clip
from siamfcpp_ros.cli.options import TrackerOptions
from siamfcpp_ros.datasets.boxfiles import Results
from siamfcpp_ros.datasets.discovery import open_dataset
from siamfcpp_ros.evaluation.reliability import Claims
from siamfcpp_ros.evaluation.scoring import compare, summarise

WITHOUT: dict[str, dict[str, float]] = {
    "re-detection": {"redetect_seconds": 0},
    "the running template": {"recent_template": 0},
    "the size anchor": {"size_anchor": 0},
    "the target's motion": {"target_motion": 0},
    "the camera's motion": {"camera_motion": 0},
    "the memory of distractors": {"lookalike_penalty": 0},
    "the backward check": {"identity_margin": -2},
    "the ID-switch check": {"appeal_lead": 2},
    "patch following": {"patch_seconds": 0},
    "the colour check": {"colour_weight": 0},
}
FEWEST_IN_A_BIN = 20


def accuracy(runs: list[Run]) -> tuple[float, float]:
    figures = summarise([compare(c.name, c.truth, Results(r.boxes, r.confidence, None)) for c, r in runs]).figures
    return figures["success"], figures["f_score"]


def honesty(claims: Claims) -> tuple[float, float]:
    """The share of TRACKING frames that are on target, and of frames with a visible target that are TRACKING."""
    return claims.on_target[claims.tracking].mean(), claims.tracking[claims.visible].mean()


def figures_of(run: list[list[Run]]) -> list[float]:
    """A row of the table, from each data set's sequences."""
    pooled = Claims.pooled([claims for group in run for _, claims in group])
    return [*(figure for group in run for figure in accuracy(group)), *honesty(pooled)]


def draw_bins(axes: Axes, claimed: np.ndarray, outcome: np.ndarray, label: str) -> str:
    """Returns the gaps between claim and outcome, in words."""
    bins = np.minimum(claimed * 10, 9).astype(int)
    rows = np.array(
        [(claimed[bins == b].mean(), outcome[bins == b].mean(), (bins == b).sum()) for b in np.unique(bins)]
    )
    full = rows[rows[:, 2] >= FEWEST_IN_A_BIN]
    axes.plot(*full[:, :2].T, "o-", label=label)
    mean = np.average(np.abs(rows[:, 0] - rows[:, 1]), weights=rows[:, 2])
    said, true, count = max(full, key=lambda row: abs(row[0] - row[1]), default=(np.nan, np.nan, 0))
    worst = f"{abs(said - true):.3f} in the worst bin ({said:.2f} for {true:.2f}, {count:.0f} frames)"
    return f"{mean:.3f} on average and by {worst}"


def plot_reliability(claims: dict[str, Claims], path: Path) -> None:
    figure = Figure(figsize=(8, 3.8), constrained_layout=True)
    sure, tight = figure.subplots(1, 2)
    for name, each in claims.items():
        boxed, held = np.isfinite(each.boxes[:, 0]), each.tracking & each.on_target
        confidence_gap = draw_bins(sure, each.confidence[boxed], each.on_target[boxed], name)
        quality_gap = draw_bins(tight, each.quality[held], each.iou[held], name)
        click.echo(f"{name}: confidence is off by {confidence_gap}\n{name}: quality is off by {quality_gap}")
    for axes, claim, outcome in ((sure, "confidence", "share of boxes on target"), (tight, "quality", "mean IoU")):
        axes.plot((0, 1), (0, 1), ":", color="grey")
        axes.set(xlabel=claim, ylabel=outcome, xlim=(0, 1), ylim=(0, 1))
        axes.legend()
    figure.savefig(path, dpi=90)


@click.command()
@click.argument("datasets", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--model", "models", multiple=True, default=["default"], help="The first is taken apart.")
@click.option("--only-whole", is_flag=True, help="Leave no part out.")
@click.option("--jitters", type=click.IntRange(min=1), default=1, help="Draws of jittered stamps for each start.")
@click.option("--plot", type=click.Path(path_type=Path), help="Draw confidence and quality against the truth.")
@click.option("--jobs", type=click.IntRange(min=1), default=1, help="Processes.")
def main(
    datasets: tuple[Path, ...], models: tuple[str, ...], only_whole: bool, jitters: int, plot: Path | None, jobs: int
) -> None:
    makers = {model: TrackerOptions(model) for model in models}
    if not only_whole:
        makers |= {f"without {part}": TrackerOptions(models[0], settings=off) for part, off in WITHOUT.items()}
        makers["--plain"] = TrackerOptions(models[0], plain=True)
    seeds, clips = range(1, jitters + 1), [open_dataset(path).clips for path in datasets]
    groups = [over_clips(functools.partial(run_clip, list(makers.values()), seeds), each, jobs) for each in clips]
    columns = [f"{path.name} {figure}" for path in datasets for figure in ("AUC", "F")]
    click.echo("| " + " | ".join(["", *columns, "TRACKING is on target", "visible is TRACKING"]) + " |")
    for index, name in enumerate(makers):
        figures = [
            figures_of([[clip[index][draw][start] for clip in group] for group in groups])
            for draw in range(jitters)
            for start in range(STARTS)
        ]
        cells = [f"{np.mean(column):.3f} ({np.min(column):.3f})" for column in zip(*figures, strict=True)]
        click.echo("| " + " | ".join([name, *cells]) + " |")
    if plot:
        # The curves are fitted on the first start and on trials that run forward, so the other runs test them.
        unfitted = {}
        for index, model in enumerate(models):
            runs = [claims for group in groups for clip in group for draw in clip[index] for _, claims in draw[1:]]
            backward = functools.partial(run_trials, makers[model], None, seeds, backward=True)
            trials = over_clips(backward, [clip for each in clips for clip in each], jobs)
            unfitted[model] = Claims.pooled(runs + [each for clip in trials for draw in clip for each in draw])
        plot_reliability(unfitted, plot)


if __name__ == "__main__":
    main()
