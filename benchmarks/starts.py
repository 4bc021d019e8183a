"""Several runs through each sequence. With one, a single early loss decides a comparison."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from siamfcpp_ros.cli.options import TrackerOptions
from siamfcpp_ros.datasets.sequence import Clip
from siamfcpp_ros.evaluation.metrics import present
from siamfcpp_ros.evaluation.reliability import Claims, claims_over

Run = tuple[Clip, Claims]  # the clip with its truth in the order played, and what a tracker made of it


def orders(truth: np.ndarray) -> list[np.ndarray]:
    """Frame numbers: forward from the start, back from the end, forward from a third, and back from two thirds."""
    visible = np.flatnonzero(present(truth))
    early, late = (visible[np.abs(visible - len(truth) * third // 3).argmin()] for third in (1, 2))
    forward = np.arange(len(truth))
    return [forward, forward[visible[-1] :: -1], forward[early:], forward[late::-1]]


def run_clip(makers: Sequence[TrackerOptions], clip: Clip) -> list[list[Run]]:
    """By tracker, then by start. The clip is held in memory."""
    cv2.setNumThreads(1)
    trackers = [make() for make in makers]
    stamps, frames = zip(*clip.open(), strict=True)
    clip.check_length(len(frames))
    by_start = []
    for order in orders(clip.truth):
        played = zip(stamps, (frames[index] for index in order), strict=False)
        part = replace(clip, truth=clip.truth[order])
        by_start.append([(part, claims) for claims in claims_over(trackers, played, part)])
    return [list(runs) for runs in zip(*by_start, strict=True)]
