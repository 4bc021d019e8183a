"""How tight a click's box is, how long it takes, and what starting from it costs a track.

python -m benchmarks.clicks DATASET... [--track] [--click-model FOLDER]

It clicks at random within the middle 30% of the true box, on evenly spaced frames of each sequence. The fixed square
has the size that does best on each data set, in hindsight. `--track` also gives the AUC of tracks that start from five
clicks on each first frame.
"""

import time
from dataclasses import replace
from pathlib import Path

import click
import cv2
import numpy as np
from tqdm import tqdm

from siamfcpp_ros.cli.options import TrackerOptions, tracker_options
from siamfcpp_ros.datasets.discovery import open_dataset
from siamfcpp_ros.datasets.sequence import Clip
from siamfcpp_ros.estimate import Box
from siamfcpp_ros.evaluation.metrics import overlaps, present, success_curve
from siamfcpp_ros.evaluation.running import track_clip
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.tracking.click import ClickToBox
from siamfcpp_ros.tracking.tracker import Tracker

MIDDLE = 0.3  # clicks are uniform over this much of the true box's width and height
TRACKED_CLICKS = 5  # on each first frame: after one, a single early loss decides the result
FIXED_SIDES = range(16, 200, 4)


def point_in(truth: np.ndarray, frame: Frame, rng: np.random.Generator) -> np.ndarray:
    point = truth[:2] + truth[2:] * (0.5 + MIDDLE * rng.uniform(-0.5, 0.5, 2))
    return point.clip(0, (frame.width, frame.height))


def clicked(clicks: ClickToBox, clip: Clip, count: int, rng: np.random.Generator) -> np.ndarray:
    """A row for each of `count` evenly spaced frames, the first included: truth, box, click, CPU seconds."""
    visible = np.flatnonzero(present(clip.truth))
    chosen = set(visible[np.linspace(0, len(visible) - 1, count).astype(int)])
    rows = []
    for index, (_, frame) in enumerate(clip.open()):
        if index in chosen:
            truth = clip.truth[index]
            point = point_in(truth, frame, rng)
            start = time.process_time()
            box = clicks.box(frame, *point)
            rows.append([*truth, *box, *point, time.process_time() - start])
    return np.array(rows)


def first_box(clicks: ClickToBox, clip: Clip, rng: np.random.Generator) -> Box:
    _, frame = next(iter(clip.open()))
    return clicks.box(frame, *point_in(clip.truth[0], frame, rng))


def squares(points: np.ndarray, side: int) -> np.ndarray:
    return np.hstack([points - side / 2, np.full_like(points, side)])


def mean_auc(tracker: Tracker, clips: list[Clip], starts: np.ndarray) -> float:
    scores = []
    for clip, start in zip(tqdm(clips, leave=False), starts, strict=True):
        boxes = track_clip(tracker, replace(clip, truth=np.vstack([start, clip.truth[1:]])))[:, :4]
        scores.append(success_curve(overlaps(boxes, clip.truth)[present(clip.truth)]).mean())
    return float(np.mean(scores))


@click.command(help=__doc__)
@click.argument("datasets", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--frames", default=20, type=click.IntRange(min=1), help="Clicks in each sequence.")
@click.option("--seed", default=0)
@click.option("--click-model", type=click.Path(exists=True, path_type=Path))
@click.option("--track", is_flag=True, help="Also track from the true, the clicked and the fixed first box.")
@tracker_options
def main(
    datasets: list[Path], frames: int, seed: int, click_model: Path | None, track: bool, make_tracker: TrackerOptions
) -> None:
    cv2.setNumThreads(1)
    clicks, rng = ClickToBox(model=click_model), np.random.default_rng(seed)
    everything = []
    for path in datasets:
        clips = list(open_dataset(path).clips)
        by_clip = [clicked(clicks, clip, frames, rng) for clip in tqdm(clips, leave=False)]
        everything += by_clip
        side = report(path.name, np.vstack(by_clip))
        if track:
            first, tracker = np.array([rows[0] for rows in by_clip]), make_tracker()
            starts = {"true box": first[:, :4], "square": squares(first[:, 8:10], side)}
            print("  AUC from the", ", ".join(f"{k} {mean_auc(tracker, clips, v):.3f}" for k, v in starts.items()))
            tries = [np.array([first_box(clicks, clip, rng) for clip in clips]) for _ in range(TRACKED_CLICKS)]
            scores = [mean_auc(tracker, clips, boxes) for boxes in tries]
            print(f"  AUC from a click {np.mean(scores):.3f}, from {min(scores):.3f} to {max(scores):.3f}")
    if len(datasets) > 1:
        report("all", np.vstack(everything))


def report(name: str, rows: np.ndarray) -> int:
    """Returns the side of the fixed square that does best here, in hindsight."""
    truth, iou = rows[:, :4], overlaps(rows[:, 4:8], rows[:, :4])
    fixed = {side: np.median(overlaps(squares(rows[:, 8:10], side), truth)) for side in FIXED_SIDES}
    side = max(fixed, key=fixed.__getitem__)
    print(
        f"{name}: {len(rows)} clicks, median IoU {np.median(iou):.3f}, {np.mean(iou > 0.5):.0%} above 0.5; "
        f"a fixed {side} px square {fixed[side]:.3f}; "
        f"CPU ms p50 {1000 * np.median(rows[:, 10]):.0f}, most {1000 * rows[:, 10].max():.0f}"
    )
    return side


if __name__ == "__main__":
    main()
