"""What each part of the tracker adds, and whether its states, confidence and quality can be believed.

python -m benchmarks.ablation DATASET... [--model M] [--only-whole] [--plot FILE] [--jobs N]
"""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from tqdm import tqdm

from benchmarks.starts import Run, run_clip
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
    "look-alike memory": {"lookalike_penalty": 0},
    "appeals": {"appeal_lead": 2},
    "the colour check": {"colour_weight": 0},
}
FEWEST_IN_A_BIN = 20


def accuracy(runs: list[Run]) -> tuple[float, float]:
    figures = summarise([compare(c.name, c.truth, Results(r.boxes, r.confidence, None)) for c, r in runs]).figures
    return figures["success"], figures["f_score"]


def honesty(claims: Claims) -> tuple[float, float]:
    """The share of TRACKING frames that are on target, and of frames with a visible target that are TRACKING."""
    return claims.on_target[claims.tracking].mean(), claims.tracking[claims.visible].mean()


def draw_bins(axes: Axes, claimed: np.ndarray, outcome: np.ndarray, label: str) -> float:
    """Returns the mean gap between claim and outcome over frames."""
    bins = np.minimum(claimed * 10, 9).astype(int)
    rows = np.array(
        [(claimed[bins == b].mean(), outcome[bins == b].mean(), (bins == b).sum()) for b in np.unique(bins)]
    )
    axes.plot(*rows[rows[:, 2] >= FEWEST_IN_A_BIN, :2].T, "o-", label=label)
    return float(np.average(np.abs(rows[:, 0] - rows[:, 1]), weights=rows[:, 2]))


def plot_reliability(claims: dict[str, Claims], path: Path) -> None:
    figure = Figure(figsize=(8, 3.8), constrained_layout=True)
    sure, tight = figure.subplots(1, 2)
    for name, each in claims.items():
        boxed, held = np.isfinite(each.boxes[:, 0]), each.tracking & each.on_target
        confidence_gap = draw_bins(sure, each.confidence[boxed], each.on_target[boxed], name)
        quality_gap = draw_bins(tight, each.quality[held], each.iou[held], name)
        click.echo(f"{name}: confidence is off by {confidence_gap:.3f}, quality by {quality_gap:.3f}")
    for axes, claim, outcome in ((sure, "confidence", "share of boxes on target"), (tight, "quality", "mean IoU")):
        axes.plot((0, 1), (0, 1), ":", color="grey")
        axes.set(xlabel=claim, ylabel=outcome, xlim=(0, 1), ylim=(0, 1))
        axes.legend()
    figure.savefig(path, dpi=90)


@click.command()
@click.argument("datasets", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--model", "models", multiple=True, default=["default"], help="The first is taken apart.")
@click.option("--only-whole", is_flag=True, help="Leave no part out.")
@click.option("--plot", type=click.Path(path_type=Path), help="Draw confidence and quality against the truth.")
@click.option("--jobs", type=click.IntRange(min=1), default=1, help="Processes.")
def main(datasets: tuple[Path, ...], models: tuple[str, ...], only_whole: bool, plot: Path | None, jobs: int) -> None:
    makers = {model: TrackerOptions(model) for model in models}
    if not only_whole:
        makers |= {f"without {part}": TrackerOptions(models[0], settings=off) for part, off in WITHOUT.items()}
        makers["--plain"] = TrackerOptions(models[0], plain=True)
    run = functools.partial(run_clip, list(makers.values()))
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        groups = [list(tqdm(pool.map(run, open_dataset(path).clips), leave=False)) for path in datasets]
    runs = {name: [[clip[index] for clip in group] for group in groups] for index, name in enumerate(makers)}
    columns = [f"{path.name} {figure}" for path in datasets for figure in ("AUC", "F")]
    for title, starts in (("first start", slice(1)), ("four starts", slice(None))):
        click.echo("\n| " + " | ".join([title, *columns, "TRACKING is on target", "visible is TRACKING"]) + " |")
        for name, own in runs.items():
            chosen = [[each for clip in group for each in clip[starts]] for group in own]
            scores = [f"{value:.3f}" for group in chosen for value in accuracy(group)]
            shares = honesty(Claims.pooled([claims for group in chosen for _, claims in group]))
            click.echo("| " + " | ".join([name, *scores, *(f"{share:.1%}" for share in shares)]) + " |")
    if plot:
        # The curves are fitted on the first start, so the other three test them.
        unfitted = {
            model: Claims.pooled([claims for group in runs[model] for clip in group for _, claims in clip[1:]])
            for model in models
        }
        plot_reliability(unfitted, plot)


if __name__ == "__main__":
    main()
