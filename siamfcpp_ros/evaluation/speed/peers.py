"""OpenCV's trackers, for comparison. Their weights are the user's own download."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.evaluation.speed.stages import Clock

# OpenCV's class, and for each of its parameters that names a file, the words in that file's name.
PEERS: dict[str, tuple[str, dict[str, tuple[str, ...]]]] = {
    "NanoTrack": ("TrackerNano", {"backbone": ("nano", "backbone"), "neckhead": ("nano", "head")}),
    "VitTrack": ("TrackerVit", {"net": ("vit",)}),
    "CSRT": ("TrackerCSRT", {}),
}


class Peer:
    """Raises UserError with the reason if it cannot run."""

    def __init__(self, name: str, weights: Path | None, clock: Clock) -> None:
        kind, files = PEERS[name]
        if not hasattr(cv2, f"{kind}_create"):
            raise UserError(f"OpenCV {cv2.__version__} has no {kind}" + ("" if files else ": it is in opencv-contrib"))
        arguments = [getattr(cv2, f"{kind}_Params")()] if files else []
        for parameter, words in files.items():
            setattr(arguments[0], parameter, str(_find(weights, words)))
        self._tracker = _checked(getattr(cv2, f"{kind}_create"), *arguments)
        self._clock = clock
        self.seconds: list[float] = []

    def init(self, picture: np.ndarray, box: Sequence[float]) -> None:
        _checked(self._tracker.init, picture, [round(value) for value in box])

    def update(self, picture: np.ndarray) -> None:
        started = self._clock()
        _checked(self._tracker.update, picture)
        self.seconds.append(self._clock() - started)


def _find(folder: Path | None, words: tuple[str, ...]) -> Path:
    if folder is None:
        raise UserError("name a folder that holds its weights with --peers")
    found = [path for path in folder.iterdir() if all(word in path.name.lower() for word in (*words, ".onnx"))]
    if len(found) != 1:
        raise UserError(f"{folder} must hold one file like *{'*'.join(words)}*.onnx, and holds {len(found)}")
    return found[0]


def _checked(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except cv2.error as error:
        raise UserError(f"OpenCV failed: {str(error).strip()}") from error
