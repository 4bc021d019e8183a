"""Runs a tracker over a data set's sequences, in this process or in several."""

import itertools
import logging
import math
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from tqdm import tqdm

from siamfcpp_ros.datasets.labels import listed
from siamfcpp_ros.datasets.sequence import Clip, ClipSet, fingerprint
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.evaluation.run_manifest import RunManifest, describe, locked
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.sources import DEFAULT_FPS
from siamfcpp_ros.tracking.tracker import Tracker

T = TypeVar("T")
NANOSECOND = 1e-9
UNTIMED = f"%s: no frame rate is known, so {DEFAULT_FPS:g} a second is assumed. Set it with --fps"
Outcome = tuple[str, np.ndarray | str]  # a sequence's name, and its rows or what went wrong

log = logging.getLogger(__name__)


def in_real_time(frames: Iterable[tuple[float, T]], handle: Callable[[float, T], Sequence[float]]) -> np.ndarray:
    """For each stamped frame, the newest row that was ready then. `handle` returns a row that ends in its seconds.

    Only those seconds advance the clock. As in the node, a tracker that comes free takes the newest frame.
    """
    rows: list[Sequence[float]] = []
    ready, stamps, waiting = [-math.inf], [], None

    def take(stamp: float, frame: T) -> None:
        rows.append(handle(stamp, frame))
        ready.append(max(ready[-1], stamp) + rows[-1][-1])

    for stamp, frame in frames:
        if waiting and ready[-1] + NANOSECOND < stamp:
            take(*waiting)
        stamps.append(stamp)
        waiting = stamp, frame
    if waiting and ready[-1] < waiting[0] + NANOSECOND:
        take(*waiting)
    newest = np.searchsorted(ready[1:], np.array(stamps) + NANOSECOND) - 1
    return np.array(rows)[newest.clip(0)]


def track_clip(
    tracker: Tracker, clip: Clip, realtime: bool = False, on_frame: Callable[[], object] = lambda: None
) -> np.ndarray:
    """A row a frame: x, y, width, height, confidence, seconds."""
    if np.isnan(clip.truth[0, 0]):
        raise UserError(f"{clip.name}: its first frame has no box to start from")

    def frames() -> Iterator[tuple[float, tuple[int, Frame]]]:
        for index, (stamp, frame) in enumerate(clip.open()):
            yield stamp, (index, frame)
            on_frame()

    def handle(stamp: float, item: tuple[int, Frame]) -> list[float]:
        index, frame = item
        start = time.perf_counter()
        estimate = tracker.update(frame, stamp) if index else tracker.init(frame, clip.truth[0].tolist(), stamp)
        return [*estimate.box, estimate.confidence, time.perf_counter() - start]

    rows = in_real_time(frames(), handle) if realtime else np.array(list(itertools.starmap(handle, frames())))
    clip.check_length(len(rows))
    return rows


def run(
    dataset: ClipSet, make_tracker: Callable[[], Tracker], folder: Path, jobs: int, realtime: bool, overwrite: bool
) -> None:
    """Writes the results that `folder` lacks. A sequence that fails does not stop the others, but raises at the end."""
    lengths, inputs, untimed = {}, {}, []
    for clip in tqdm(dataset.clips, desc="checking", unit=" sequences", delay=2, leave=False):
        source = clip.open()
        lengths[clip.name], inputs[clip.name] = source.length or len(clip.truth), fingerprint(clip, source)
        untimed += [clip.name] * getattr(source, "assumed_fps", False)
    if untimed:
        log.warning(UNTIMED, listed(untimed))
    tracker = make_tracker()  # before any worker, so that a TensorRT engine is built once
    with locked(folder):
        manifest = RunManifest(folder, describe(tracker, realtime), inputs, overwrite)
        remaining = [clip for clip in dataset if clip.name in manifest.remaining]
        remaining.sort(key=lambda clip: -lengths[clip.name])  # so that the workers finish together
        log.info("%s: %d sequences, %d done already", dataset.name, len(inputs), len(inputs) - len(remaining))
        problems, total = [], sum(lengths[clip.name] for clip in remaining)
        with tqdm(total=total, unit=" frames", disable=None if total else True, smoothing=0.05) as bar:
            if in_workers := min(jobs, len(remaining)) > 1:
                outcomes = _in_workers(make_tracker, remaining, realtime, jobs)
            else:
                outcomes = (_attempt(tracker, clip, realtime, bar.update) for clip in remaining)
            with closing(outcomes):
                for count, (name, outcome) in enumerate(outcomes, 1):
                    if isinstance(outcome, str):
                        problems.append(outcome)
                    else:
                        manifest.add(name, outcome)
                    bar.update(lengths[name] if in_workers else 0)
                    if bar.disable:
                        log.info("%d/%d %s", count, len(remaining), name)
    if problems:
        raise UserError("\n".join([f"{len(problems)} of {len(inputs)} sequences failed; the rest are kept", *problems]))


def _attempt(tracker: Tracker, clip: Clip, realtime: bool, on_frame: Callable[[], object]) -> Outcome:
    try:
        return clip.name, track_clip(tracker, clip, realtime, on_frame)
    except (UserError, OSError) as error:
        return clip.name, f"{clip.name}: {str(error).removeprefix(f'{clip.name}: ')}"


def _in_workers(
    make_tracker: Callable[[], Tracker], clips: Sequence[Clip], realtime: bool, jobs: int
) -> Generator[Outcome, None, None]:
    context = multiprocessing.get_context("spawn")  # neither CUDA nor ONNX Runtime survives a fork
    with ProcessPoolExecutor(min(jobs, len(clips)), context, _start_worker) as pool:
        try:
            futures = [pool.submit(_work, make_tracker, clip, realtime) for clip in clips]
            yield from (each.result() for each in as_completed(futures))
        except BrokenExecutor as error:
            raise UserError("a worker died, perhaps out of memory: run again to resume, with fewer --jobs") from error
        except BaseException:  # or the pool would first finish every sequence
            for worker in multiprocessing.active_children():
                worker.terminate()
            raise


_worker: dict[str, Tracker] = {}


def _start_worker() -> None:
    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it too, and ends the workers
    threading.Thread(target=leave_with_parent, daemon=True).start()
    cv2.setNumThreads(1)


def _work(make_tracker: Callable[[], Tracker], clip: Clip, realtime: bool) -> Outcome:
    if not _worker:  # not made as the worker starts, where the cause of a failure would be lost
        _worker["tracker"] = make_tracker()
    return _attempt(_worker["tracker"], clip, realtime, lambda: None)
