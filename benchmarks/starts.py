"""Several runs through each sequence. With one, a single early loss decides a comparison."""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import TypeVar

import cv2
import numpy as np
from tqdm import tqdm

from siamfcpp_ros.cli.options import TrackerOptions
from siamfcpp_ros.datasets.sequence import Clip
from siamfcpp_ros.evaluation.metrics import present
from siamfcpp_ros.evaluation.reliability import Claims, claims_over
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.tracking.tracker import Tracker

STARTS = 4
JITTER = 0.005  # seconds either way

Result = TypeVar("Result")
Run = tuple[Clip, Claims]  # the clip with its truth in the order played, and what a tracker made of it


def orders(truth: np.ndarray) -> list[np.ndarray]:
    """Frame numbers: forward from the start, back from the end, forward from a third, and back from two thirds."""
    visible = np.flatnonzero(present(truth))
    early, late = (visible[np.abs(visible - len(truth) * third // 3).argmin()] for third in (1, 2))
    forward = np.arange(len(truth))
    return [forward, forward[visible[-1] :: -1], forward[early:], forward[late::-1]]


def jittered(played: Iterable[tuple[float, Frame]], seed: int) -> Iterator[tuple[float, Frame]]:
    """Stamps as uneven as a live camera's. Seed 0 leaves them as they are."""
    random = np.random.default_rng(seed)
    return ((stamp + bool(seed) * random.uniform(-JITTER, JITTER), frame) for stamp, frame in played)


def run_clip(makers: Sequence[TrackerOptions], seeds: Sequence[int], clip: Clip) -> list[list[list[Run]]]:
    """By tracker, then by seed, then by start. The clip is held in memory."""
    cv2.setNumThreads(1)
    trackers = [make() for make in makers]
    stamps, frames = zip(*clip.open(), strict=True)
    clip.check_length(len(frames))

    def run(tracker: Tracker, seed: int, order: np.ndarray) -> Run:
        played = jittered(zip(stamps, (frames[index] for index in order), strict=False), seed)
        labelled = np.flatnonzero(np.isin(order, clip.scored_rows))
        (claims,) = claims_over([tracker], played, replace(clip, truth=clip.truth[order], labelled=labelled))
        return replace(clip, truth=clip.truth[order[labelled]], labelled=None), claims

    return [[[run(tracker, seed, order) for order in orders(clip.truth)] for seed in seeds] for tracker in trackers]


def over_clips(work: Callable[[Clip], Result], clips: Sequence[Clip], jobs: int) -> list[Result]:
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        return list(tqdm(pool.map(work, clips), total=len(clips), leave=False))
