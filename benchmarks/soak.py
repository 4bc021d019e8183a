"""A long flight with losses and new targets, to show whether memory or latency creeps.

usage: python -m benchmarks.soak [FRAMES]

It tracks generated 640x480 footage with a new target every 250 frames. Each passes under trees, is gone for 70 frames,
and comes back. The run is cut into ten windows, of which the first is the warm-up. With a multiple of 10,000 frames,
every window sees the same scenes, and otherwise the drift means little.

It fails if resident memory grows by over 5% after the warm-up, or if the p50 of the last three windows is over 10%
above that of the three after the warm-up. Each p50 is first divided by a control, the time to draw a frame.
"""

import os
import time
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np
from tqdm import tqdm

from siamfcpp_ros.cli.options import TrackerOptions, tracker_options
from siamfcpp_ros.estimate import State
from siamfcpp_ros.evaluation.speed import Clock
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


@click.command(help=__doc__)
@click.argument("frames", type=click.IntRange(1000), default=100_000)
@tracker_options
def main(make_tracker: TrackerOptions, frames: int) -> None:
    cv2.setNumThreads(make_tracker.threads)
    report = soak(make_tracker(), frames, time.perf_counter)
    click.echo(f"{'frames':>8}{'MB':>8}{'p50':>8}{'p99':>8}{'control':>9}")
    for window in report["windows"]:
        click.echo("{frames:>8}{memory_mb:>8.1f}{p50_ms:>8.2f}{p99_ms:>8.2f}{control_ms:>9.2f}".format(**window))
    states = ", ".join(f"{count} {name}" for name, count in report["states"].items())
    click.echo(f"\n{report['targets']} targets, {report['losses']} losses; frames: {states}")
    click.echo("after the warm-up: memory {memory_growth:+.1%}, latency {latency_drift:+.1%}".format(**report))
    if not report["steady"]:
        raise click.ClickException(f"the limits are {MEMORY_LIMIT:.0%} in memory and {DRIFT_LIMIT:.0%} in latency")


if __name__ == "__main__":
    main()
