"""Other trackers, for comparison. Their weights are the user's own download."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.evaluation.speed import nanotrack
from siamfcpp_ros.evaluation.speed.stages import Clock


def _nanotrack(version: nanotrack.NanoTrackVersion, weights: Path | None, threads: int) -> Any:
    return nanotrack.NanoTrack(version, _find(weights, "nano", "backbone"), _find(weights, "nano", "head"), threads)


def _vittrack(weights: Path | None, _threads: int) -> Any:
    parameters = _from_opencv("TrackerVit_Params", "4.9 or newer")
    parameters.net = str(_find(weights, "vit")[0])
    return _from_opencv("TrackerVit_create", "4.9 or newer", parameters)


# Each takes the folder of weights and a number of threads, and gives a tracker with OpenCV's `init` and `update`.
PEERS: dict[str, Callable[[Path | None, int], Any]] = {
    "NanoTrack V2": functools.partial(_nanotrack, nanotrack.V2),
    "NanoTrack V3": functools.partial(_nanotrack, nanotrack.V3),
    "VitTrack": _vittrack,
    "CSRT": lambda _weights, _threads: _from_opencv("TrackerCSRT_create", "opencv-contrib"),
}


class Peer:
    """Raises UserError with the reason if it cannot run."""

    def __init__(self, name: str, weights: Path | None, threads: int, clock: Clock) -> None:
        with _explained():
            self._tracker = PEERS[name](weights, threads)
        self._clock = clock
        self.seconds: list[float] = []

    def init(self, picture: np.ndarray, box: Sequence[float]) -> None:
        with _explained():
            self._tracker.init(picture, [round(value) for value in box])

    def update(self, picture: np.ndarray) -> None:
        with _explained():
            started = self._clock()
            self._tracker.update(picture)
            self.seconds.append(self._clock() - started)


def _from_opencv(function: str, edition: str, *arguments: Any) -> Any:
    if not hasattr(cv2, function):
        raise UserError(f"OpenCV {cv2.__version__} has no {function}: it is in {edition}")
    return getattr(cv2, function)(*arguments)


def _find(folder: Path | None, *words: str) -> list[Path]:
    if folder is None:
        raise UserError("name a folder that holds its weights with --peers")
    found = [path for path in folder.iterdir() if all(word in path.name.lower() for word in (*words, ".onnx"))]
    if not found:
        raise UserError(f"{folder} holds no file like *{'*'.join(words)}*.onnx")
    return sorted(found)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # OpenCV, protobuf and ONNX Runtime share no other base
        raise UserError(f"it failed: {str(error).strip()}") from error
