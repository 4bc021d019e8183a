"""Times this tracker beside others on the same frames, in CPU time.

usage: python -m benchmarks.peers WEIGHTS [SOURCE --box X,Y,W,H]

WEIGHTS is a folder of your own downloads: NanoTrack's backbone and head ONNX files from HonglinChu/SiamTrackers, and
one *vit*.onnx from opencv/opencv_zoo. CSRT needs opencv-contrib. Without SOURCE, the footage is generated.

All start on the same box, have the same number of threads, and take turns of 20 frames. NanoTrack runs on ONNX Runtime,
and the others in OpenCV. A peer that cannot run is listed with the reason.
"""

import functools
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import cv2

from benchmarks import nanotrack
from siamfcpp_ros.cli.options import TrackerOptions, pixels, tracker_options
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.evaluation.speed import TimedTracker, race, summary
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.sources import open_source
from siamfcpp_ros.synthetic import Footage


def _nanotrack(version: nanotrack.NanoTrackVersion, weights: Path, threads: int) -> Any:
    return nanotrack.NanoTrack(version, _find(weights, "nano", "backbone"), _find(weights, "nano", "head"), threads)


def _vittrack(weights: Path, _threads: int) -> Any:
    parameters = cv2.TrackerVit_Params()
    parameters.net = str(_find(weights, "vit")[0])
    return cv2.TrackerVit_create(parameters)


def _find(folder: Path, *words: str) -> list[Path]:
    found = [path for path in folder.iterdir() if all(word in path.name.lower() for word in (*words, ".onnx"))]
    if not found:
        raise UserError(f"{folder} holds no file like *{'*'.join(words)}*.onnx")
    return sorted(found)


# Each takes the folder of weights and a number of threads, and gives a tracker with OpenCV's `init` and `update`.
PEERS: dict[str, Callable[[Path, int], Any]] = {
    "NanoTrack V2": functools.partial(_nanotrack, nanotrack.V2),
    "NanoTrack V3": functools.partial(_nanotrack, nanotrack.V3),
    "VitTrack": _vittrack,
    "CSRT": lambda _weights, _threads: cv2.TrackerCSRT_create(),
}


class TimedPeer:
    def __init__(self, tracker: Any) -> None:
        self._tracker = tracker
        self.seconds: list[float] = []

    def init(self, frame: Frame, box: Sequence[float], _stamp: float) -> None:
        self._tracker.init(frame.bgr(), [round(value) for value in box])

    def update(self, frame: Frame, _stamp: float) -> None:
        picture, started = frame.bgr(), time.process_time()
        self._tracker.update(picture)
        self.seconds.append(time.process_time() - started)


@click.command(help=__doc__)
@click.argument("weights", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("source", required=False)
@click.option("--box", metavar="X,Y,W,H", callback=pixels, help="The target in SOURCE's first frame.")
@click.option("--frames", type=click.IntRange(10), default=300, help="The most frames to time.")
@tracker_options
def main(make_tracker: TrackerOptions, weights: Path, source: str | None, box: list[float] | None, frames: int) -> None:
    if (source is None) != (box is None):
        raise click.UsageError("SOURCE and --box go together")
    cv2.setNumThreads(make_tracker.threads)
    tracker, peers = make_tracker(), {}
    if not tracker.engine.device.startswith("CPU"):
        raise click.UsageError("the peers run on the CPU, so give --engine onnxruntime")
    for name, make in PEERS.items():
        try:
            peers[name] = TimedPeer(make(weights, make_tracker.threads))
        except (UserError, AttributeError, cv2.error) as error:  # an OpenCV may lack a tracker
            click.echo(f"{name:<14}not run: {str(error).strip()}")
    ours, generated = TimedTracker(tracker, time.process_time), Footage((1280, 720), frames + 1)
    race([ours, *peers.values()], open_source(source) if source else generated, box or generated.box(0), frames)
    own = ours.stages()["update"]
    for name, row in (
        {make_tracker.model: own} | {name: summary(peer.seconds) for name, peer in peers.items()}
    ).items():
        times = "mean {mean_ms:.2f} ms, p50 {p50_ms:.2f} ms, p99 {p99_ms:.2f} ms".format(**row)
        click.echo(f"{name:<14}{times}, {row['mean_ms'] / own['mean_ms']:.2f} times ours")


if __name__ == "__main__":
    main()
