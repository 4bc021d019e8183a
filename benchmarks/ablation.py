"""What each part of the tracker adds, and whether its states, confidence and quality can be believed.

python -m benchmarks.ablation DATASET... [--model M] [--only-whole] [--plot FILE]
"""

from pathlib import Path

import click
import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from tqdm import tqdm

from siamfcpp_ros.evaluation.boxfiles import Results
from siamfcpp_ros.evaluation.datasets import open_dataset
from siamfcpp_ros.evaluation.reliability import Claims, collect_claims
from siamfcpp_ros.evaluation.scoring import compare, summarise
from siamfcpp_ros.evaluation.sequence import Clip
from siamfcpp_ros.tracking.tracker import Tracker

WITHOUT = {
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


def accuracy(clips: list[Clip], runs: list[Claims]) -> tuple[float, float]:
    pairs = zip(clips, runs, strict=True)
    figures = summarise([compare(c.name, c.truth, Results(r.boxes, r.confidence, None)) for c, r in pairs]).figures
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
def main(datasets: tuple[Path, ...], models: tuple[str, ...], only_whole: bool, plot: Path | None) -> None:
    cv2.setNumThreads(1)
    trackers = {model: Tracker(model) for model in models}
    if not only_whole:
        engine = trackers[models[0]].engine
        trackers |= {f"without {part}": Tracker(engine=engine, settings=off) for part, off in WITHOUT.items()}
        trackers["--plain"] = Tracker(engine=engine, plain=True)
    groups = [open_dataset(path).clips for path in datasets]
    runs = [[collect_claims(list(trackers.values()), clip) for clip in tqdm(clips, leave=False)] for clips in groups]
    columns = [f"{path.name} {figure}" for path in datasets for figure in ("AUC", "F")]
    click.echo("| " + " | ".join(["", *columns, "TRACKING is on target", "visible is TRACKING"]) + " |")
    pooled = {}
    for index, name in enumerate(trackers):
        own = [[each[index] for each in group] for group in runs]
        pooled[name] = Claims.pooled([run for group in own for run in group])
        scores = [f"{value:.3f}" for clips, group in zip(groups, own, strict=True) for value in accuracy(clips, group)]
        click.echo("| " + " | ".join([name, *scores, *(f"{share:.1%}" for share in honesty(pooled[name]))]) + " |")
    if plot:
        plot_reliability({model: pooled[model] for model in models}, plot)


if __name__ == "__main__":
    main()
