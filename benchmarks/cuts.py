"""Does the tracker let go when its target is gone, find it again somewhere else, and ride out a camera jolt?

python -m benchmarks.cuts DATASET [--model M] [--set NAME=NUMBER]
"""

import itertools
from pathlib import Path

import click
import cv2
import numpy as np
from tqdm import tqdm

from benchmarks.claims import FOUND_IOU
from siamfcpp_ros.cli.options import TrackerOptions, tracker_options
from siamfcpp_ros.datasets.discovery import open_dataset
from siamfcpp_ros.datasets.sequence import Clip
from siamfcpp_ros.estimate import Estimate, State
from siamfcpp_ros.evaluation.metrics import overlaps, present
from siamfcpp_ros.tracking.tracker import Tracker

BEFORE, AWAY, JUDGED, BACK = 30, 75, 30, 50
JOLT = 1 / 6  # of the picture's width


def pictures(clip: Clip, count: int) -> list[np.ndarray]:
    return [frame.bgr() for _, frame in itertools.islice(clip.open(), count)]


def is_on(estimate: Estimate, truth: np.ndarray) -> bool:
    return estimate.state == State.TRACKING and overlaps(np.array([estimate.box]), truth[None])[0] >= FOUND_IOU


def shifted(picture: np.ndarray, distance: int) -> np.ndarray:
    return cv2.warpAffine(picture, np.array([[1.0, 0, distance], [0, 1, 0]]), picture.shape[1::-1])


def trial(tracker: Tracker, clip: Clip, other: Clip) -> tuple[float, bool, bool]:
    """The share of LOST at the end of the other scene, and whether the target was found again and held in a jolt."""
    own = pictures(clip, BEFORE + BACK)
    size = own[0].shape[1::-1]
    cut = int(np.flatnonzero(present(clip.truth[: len(own) - BACK]))[-1]) + 1
    # Towards the side with room, so that the target stays in the picture.
    side = 1 if np.nanmean(clip.truth[cut : cut + BACK] @ (1, 0, 0.5, 0)) < size[0] / 2 else -1
    stamps = itertools.count(0, 1 / clip.open().fps)

    def start() -> None:
        tracker.init(own[0], clip.truth[0], next(stamps))
        for picture in own[1:cut]:
            tracker.update(picture, next(stamps))

    def on_target_when_shifted(index: int, share: float) -> bool:
        distance = round(side * share * size[0])
        estimate = tracker.update(shifted(own[index], distance), next(stamps))
        return is_on(estimate, clip.truth[index] + (distance, 0, 0, 0))

    start()
    held = on_target_when_shifted(cut, JOLT)
    start()
    elsewhere = itertools.islice(itertools.cycle(pictures(other, AWAY)), AWAY)
    states = [tracker.update(cv2.resize(picture, size), next(stamps)).state for picture in elsewhere]
    found = any(on_target_when_shifted(index, 1 / 3) for index in range(cut, cut + BACK))
    return states[-JUDGED:].count(State.LOST) / JUDGED, found, held


@click.command()
@click.argument("dataset", type=click.Path(exists=True, path_type=Path))
@tracker_options
def main(dataset: Path, make_tracker: TrackerOptions) -> None:
    cv2.setNumThreads(1)
    tracker = make_tracker()
    clips = [clip for clip in open_dataset(dataset) if len(clip.truth) > BACK + 1]
    # Neighbours in the list may be one video with two targets.
    others = np.roll(np.arange(len(clips)), len(clips) // 4 + 1)
    rows = [trial(tracker, clip, clips[other]) for clip, other in zip(tqdm(clips, leave=False), others, strict=True)]
    for clip, (lost, found, held) in zip(clips, rows, strict=True):
        if lost < 1 or not found:
            click.echo(f"{clip.name}: LOST {lost:.0%}, found again {found}, held in a camera jolt {held}")
    lost, found, held = np.mean(rows, axis=0)
    click.echo(f"LOST in another scene {lost:.1%}, found again {found:.1%}, held in a camera jolt {held:.1%}")


if __name__ == "__main__":
    main()
