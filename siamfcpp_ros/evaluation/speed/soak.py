"""A long flight with losses and new targets, to show whether memory or latency creeps."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from siamfcpp_ros.estimate import State
from siamfcpp_ros.evaluation.speed.stages import Clock
from siamfcpp_ros.synthetic import Footage, ground
from siamfcpp_ros.tracking.tracker import Tracker

SIZE = (640, 480)
FPS = 15
EPISODE = 250  # frames on one target: it passes under trees, is gone from the picture, and comes back
GONE = range(150, 220)
SCENES = 4
CYCLE = EPISODE * SCENES
WINDOWS = 10  # the first is the warm-up
MEMORY_LIMIT = 0.05
DRIFT_LIMIT = 0.10


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def soak(tracker: Tracker, frames: int, clock: Clock) -> dict[str, Any]:
    """Windows are compared with each other, so they see the same scenes if `frames` is a multiple of 10,000."""
    clips = [Footage(SIZE, GONE.start, FPS, seed, occluder=True) for seed in range(SCENES)]
    # Filled now, so that the benchmark's own records do not count as growth.
    seconds, drawing = np.full((2, frames), np.nan)
    states = np.full(frames, State.IDLE, np.uint8)
    edges = np.linspace(0, frames, WINDOWS + 1).astype(int).tolist()
    memory = []
    for index in tqdm(range(frames), desc="soak", leave=False, disable=None):
        scene, step = divmod(index % CYCLE, EPISODE)
        if step in GONE:
            picture = _empty_ground(scene, step)
        else:
            started = clock()
            picture = clips[scene].picture(step)
            drawing[index] = clock() - started
        if step == 0:
            tracker.init(picture, clips[scene].box(0), index / FPS)
            states[index] = State.TRACKING
        else:
            started = clock()
            states[index] = tracker.update(picture, index / FPS).state
            seconds[index] = clock() - started
        if index + 1 in edges:
            memory.append(resident_megabytes())

    windows = []
    for start, end, megabytes in zip(edges, edges[1:], memory, strict=False):
        p50, p99 = (np.nanpercentile(seconds[start:end], [50, 99]) * 1000).tolist()
        control = float(np.nanmedian(drawing[start:end]) * 1000)
        windows.append({"frames": end, "memory_mb": megabytes, "p50_ms": p50, "p99_ms": p99, "control_ms": control})
    # Drawing a frame is the same work throughout, so dividing by it takes out the machine's own changes of speed.
    medians = [window["p50_ms"] / window["control_ms"] for window in windows[1:]]
    growth = max(memory) / memory[0] - 1
    drift = float(np.median(medians[-3:]) / np.median(medians[:3]) - 1)
    lost = states == State.LOST
    return {
        "windows": windows,
        "targets": len(range(0, frames, EPISODE)),
        "losses": int((lost[1:] & ~lost[:-1]).sum()),
        "states": {State(value).name: int((states == value).sum()) for value in np.unique(states).tolist()},
        "memory_growth": growth,
        "latency_drift": drift,
        "steady": growth <= MEMORY_LIMIT and drift <= DRIFT_LIMIT,
    }


def _empty_ground(scene: int, step: int) -> np.ndarray:
    width, height = SIZE
    return ground(scene)[step : step + height, step : step + width].copy()
