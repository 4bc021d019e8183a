"""Four targets in one tracker, against each of them alone: python -m benchmarks.targets SEQUENCES...

A sequence labels one object. The other three are the strongest corners of its first frame, in boxes of the same size.
"""

import itertools
import time
from pathlib import Path

import click
import cv2
import numpy as np

from siamfcpp_ros import Box, State, Tracker
from siamfcpp_ros.cli.options import TrackerOptions, tracker_options
from siamfcpp_ros.datasets.discovery import open_dataset
from siamfcpp_ros.datasets.sequence import Clip
from siamfcpp_ros.evaluation.metrics import overlaps, present
from siamfcpp_ros.imaging.frame import Frame

THRESHOLDS = np.linspace(0, 1, 21)
COLUMNS = (
    "AUC alone",
    "selected",
    "not selected",
    "cost over the mean of the four",
    "over the labelled one",
    "extras seen",
)


def extra_boxes(frame: Frame, labelled: Box) -> list[Box]:
    sides = np.minimum(labelled[2:], min(frame.width, frame.height) / 6)
    reach, free = round(sides.max()), np.zeros((frame.height, frame.width), np.uint8)
    free[reach:-reach, reach:-reach] = 1
    cv2.rectangle(free, np.add(labelled, (-reach / 2, -reach / 2, reach, reach)).astype(int).tolist(), 0, cv2.FILLED)
    grey = cv2.cvtColor(frame.bgr(), cv2.COLOR_BGR2GRAY)
    corners = cv2.goodFeaturesToTrack(grey, 3, 1e-4, reach, mask=free, blockSize=max(reach // 2, 3))
    return [Box.around(*corner, *sides) for corner in corners.reshape(3, 2)]


def measure(make_tracker: TrackerOptions, most_frames: int, clip: Clip) -> list[float]:
    cv2.setNumThreads(1)
    opened = make_tracker()
    (start, first), *rest = itertools.islice(clip.open(), most_frames)
    truth = clip.truth[1 : len(rest) + 1]
    boxes = [Box(*clip.truth[0]), *extra_boxes(first, Box(*clip.truth[0]))]
    # The labelled target has the id 1 in each. They take turns on every frame, so that the machine's load is shared.
    trackers = [Tracker(engine=opened.engine, plain=opened.plain, settings=make_tracker.settings) for _ in range(6)]
    for tracker, own in zip(trackers, [boxes[:1], boxes, boxes, *([box] for box in boxes[1:])], strict=True):
        for box in own:
            tracker.add(first, box, start)
    trackers[2].select(2)
    seconds, found, seen = np.zeros(6), [], []
    for stamp, frame in rest:
        for number, tracker in enumerate(trackers):
            began = time.process_time()
            tracker.update(frame, stamp)
            seconds[number] += time.process_time() - began
        found.append([tracker.estimates[1].box for tracker in trackers[:3]])
        seen += [trackers[1].estimates[each].state is State.TRACKING for each in (2, 3, 4)]
    scores = [np.nan_to_num(overlaps(run, truth))[present(truth)] for run in np.swapaxes(found, 0, 1)]
    aucs = [(each[:, None] > THRESHOLDS).mean() for each in scores]
    return [*aucs, seconds[1] / seconds[[0, 3, 4, 5]].mean(), seconds[1] / seconds[0], np.mean(seen)]


@click.command(help=__doc__)
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--frames", default=150, show_default=True, help="Of each sequence, at most.")
@tracker_options
def main(folders: tuple[Path, ...], frames: int, make_tracker: TrackerOptions) -> None:
    print("sequence", *COLUMNS, sep=" | ")
    for folder in folders:
        rows = {clip.name: measure(make_tracker, frames, clip) for clip in open_dataset(folder)}
        for name, row in {**rows, "mean": np.mean(list(rows.values()), axis=0)}.items():
            print(name, *(f"{value:.3f}" for value in row), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
