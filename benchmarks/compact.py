"""How small a compact recording is, and how near its replay: python -m benchmarks.compact SEQUENCES...

Tracks each sequence twice from its first true box: on its frames, and on the JPEG copies that the node would record.
"""

import itertools
from pathlib import Path

import click
import numpy as np

from siamfcpp_ros import State, Tracker
from siamfcpp_ros.datasets.discovery import open_dataset
from siamfcpp_ros.evaluation.metrics import overlaps
from siamfcpp_ros.live.jpeg import CompactJpeg
from siamfcpp_ros.tracking.encodings import decode_compressed


def compare(sequence, trackers, frames):
    """A row a frame: the copy's share of the raw bytes, whether the states agree, and both boxes if both are seen."""
    encoder, rows = CompactJpeg(), []
    for index, (stamp, frame) in enumerate(itertools.islice(sequence.open(), frames)):
        data = encoder.encode(frame)
        pairs = zip(trackers, (frame, decode_compressed(data.ravel())), strict=True)
        flown, replayed = (
            tracker.update(each, stamp) if index else tracker.init(each, sequence.truth[0], stamp)
            for tracker, each in pairs
        )
        boxes = (*flown.box, *replayed.box) if flown.state is replayed.state is State.TRACKING else (np.nan,) * 8
        rows.append((data.size / frame.bgr().size, flown.state is replayed.state, *boxes))
    return np.array(rows[1:])


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--model", default="default")
@click.option("--frames", default=300, help="Of each sequence.")
def main(folders, model, frames):
    trackers = Tracker(model), Tracker(model)
    runs = [compare(sequence, trackers, frames) for folder in folders for sequence in open_dataset(folder)]
    rows = np.concatenate(runs)
    boxes = rows[np.isfinite(rows[:, 2]), 2:]
    apart = np.linalg.norm(boxes[:, :2] + boxes[:, 2:4] / 2 - boxes[:, 4:6] - boxes[:, 6:] / 2, axis=1)
    overlap = overlaps(boxes[:, :4], boxes[:, 4:])
    print(f"{len(rows)} frames of {len(runs)} sequences")
    print(f"size beside bgr8: mean {rows[:, 0].mean():.1%}, largest frame {rows[:, 0].max():.1%}")
    print(f"the same state: {rows[:, 1].mean():.1%}, in the worst sequence {min(run[:, 1].mean() for run in runs):.1%}")
    print(f"centres apart, where both track: median {np.median(apart):.2f} px, p99 {np.percentile(apart, 99):.1f} px")
    print(f"their IoU: median {np.median(overlap):.3f}, under 0.5 in {(overlap < 0.5).mean():.1%}")


if __name__ == "__main__":
    main()
