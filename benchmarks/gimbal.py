"""Pointing error in simulated time: against the best proportional controller, and on rigs that are not as they say.

python -m benchmarks.gimbal [--model NAME] [--true-boxes] [--rigs] [--rig NAME] [--path NAME]

With `--rigs`, the follower has default settings and only `horizontal_fov` stated. The target moves at up to 10 degrees
a second, and the 20 s after the first 10 are scored. Three paths are sums of waves, `zigzag` has sharp turns,
`stop-and-go` rests between straight legs, and `random-walk` has no rhythm. `siamfcpp_ros/simulation/rig.py` says what
is wrong with each rig: `together-worst` is 0.6 s late, with its clock and attitude off, and an unstated zoom of 4.

Without `--rigs`, it flies three weaves at up to 20 degrees a second, beside a proportional controller whose gains are
the best for those very weaves.

`--true-boxes` stands in for the tracker with a pixel of noise. The rig `crosshair` needs the real tracker: it burns a
crosshair into the middle of the picture, over a target of 23 by 12 pixels. The command fails if a rig misses its target
or lets the vehicle out of view.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import click
import cv2
import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from benchmarks.closed_loop import BoxSource, Following, fly, tracked_boxes, true_boxes
from siamfcpp_ros.camera.frozen import Repeat
from siamfcpp_ros.camera.lens import Lens, angles
from siamfcpp_ros.control.follower import FollowerSettings
from siamfcpp_ros.estimate import Estimate
from siamfcpp_ros.geometry.attitude import STILL, Attitude, Rates
from siamfcpp_ros.simulation.gimbal import Scenario, World
from siamfcpp_ros.simulation.paths import PATHS
from siamfcpp_ros.simulation.rig import RIGS, SETTLED
from siamfcpp_ros.tracking.tracker import Tracker

GAINS = np.arange(4, 14.1, 0.5)
RIG_SPEED = math.radians(10)
TOLD_TARGET, RIG_TARGET = 0.5, 2.0  # degrees RMS


class Proportional:
    """A gain for each axis, on the newest box's bearing, under the follower's rate limits."""

    def __init__(self, gains: Rates) -> None:
        self._gains, self._rates = gains, STILL

    def see(self, stamp: float, estimate: Estimate, repeat: Repeat, lens: Lens) -> None:
        most = np.array([FollowerSettings.max_yaw_rate, FollowerSettings.max_pitch_rate])
        rates = np.multiply(self._gains, angles(lens.ray(*estimate.box.centre)))
        self._rates = Rates(*np.nan_to_num(rates).clip(-most, most).tolist())

    def reported(self, time: float, attitude: Attitude, heading: float) -> None:
        """It has no use for the attitude."""

    def rates(self, now: float) -> Rates:
        return self._rates


def best_gains(worlds: list[World], seconds: float) -> Rates:
    """Each axis's best on true boxes, on the very paths that are then scored."""
    costs = []
    for gain in tqdm(GAINS, "gains", disable=None, leave=False):
        # Yaw moves a tilted camera less, so its best gain is higher; sweeping both near their best keeps both stable.
        gains = Rates(gain, 0.75 * gain)
        trials = [fly(world, true_boxes(world), Proportional(gains), seconds, 0) for world in worlds]
        costs.append(np.mean([trial.bearings**2 for trial in trials], axis=(0, 1)))
    yaw, pitch = GAINS[np.argmin(costs, axis=0)]
    if {yaw, pitch} & {GAINS[0], GAINS[-1]}:
        raise click.ClickException("the best gain is at the end of the sweep")
    return Rates(yaw, 0.75 * pitch)


def against_baseline(boxes: Callable[[World], BoxSource], seconds: float, seeds: int) -> bool:
    worlds = [World(Scenario(seed=seed)) for seed in range(seeds)]

    def measure(name, controller, report_hz=50):
        trials = [fly(world, boxes(world), controller(), seconds, report_hz) for world in worlds]
        errors = np.concatenate([trial.errors for trial in trials])
        rms, in_view = math.sqrt(np.mean(errors**2)), all(trial.in_view for trial in trials)
        click.echo(f"| {name} | {rms:.2f} | {errors.max():.2f} | {'yes' if in_view else 'NO'} |")
        return rms, in_view

    gains = best_gains(worlds, seconds)
    click.echo("| controller | RMS error, degrees | worst | always in view |\n|---|---|---|---|")
    rms, in_view = measure("follower", Following)
    measure("follower, attitude at 5 Hz", Following, 5)
    measure("follower, no attitude", Following, 0)
    baseline = math.inf
    for scale in (0.85, 1, 1.15):  # the tracker's boxes may suit another gain than the true ones did
        tried = Rates(gains.yaw * scale, gains.pitch * scale)
        name = f"proportional, gains {tried.yaw:.1f} and {tried.pitch:.1f}"
        baseline = min(baseline, measure(name, lambda tried=tried: Proportional(tried))[0])
    click.echo(f"\nRMS {rms:.2f} degrees (target under 1.5), {rms / baseline:.2f} of the baseline's (at most 0.5)")
    return in_view and rms < 1.5 and rms <= baseline / 2


def on_rigs(boxes: Callable[[World], BoxSource], seconds: float, rigs: tuple[str, ...], paths: tuple[str, ...]) -> bool:
    """Each path has a ground and a vehicle of its own. A star marks a run in which the target left the picture."""
    click.echo(f"| rig | {' | '.join(paths)} | all | target | learnt delay, s | learnt zoom |")
    click.echo("|---" * (len(paths) + 5) + "|")
    passed = True
    for name in rigs:
        cells, squares, learnt = [], [], []
        for path in paths:
            world = World(replace(Scenario(speed=RIG_SPEED, path=path, seed=10 + PATHS.index(path)), **RIGS[name]))
            controller = Following()
            trial = fly(world, boxes(world), controller, SETTLED + seconds).after(SETTLED)
            cells.append(f"{trial.rms:.2f}{'' if trial.in_view else '*'}")
            squares.append(trial.rms**2)
            learnt.append(controller.predictor.camera.learnt())
            passed &= trial.in_view
        rms, target = math.sqrt(np.mean(squares)), TOLD_TARGET if name == "told" else RIG_TARGET
        delays, zooms = np.array([(each.delay, each.zoom) for each in learnt]).T
        ranges = " | ".join(f"{values.min():.2f} to {values.max():.2f}" for values in (delays, zooms))
        click.echo(f"| `{name}` | {' | '.join(cells)} | {rms:.2f} | {target:g} | {ranges} |")
        passed &= rms <= target
    return passed


@click.command()
@click.option("--model", default="default")
@click.option("--true-boxes", "ideal", is_flag=True, help="True boxes with a pixel of noise, not the tracker's.")
@click.option("--seconds", default=20.0, help="That are scored.")
@click.option("--paths", "seeds", default=3, help="How many weaves against the baseline, each with its own ground.")
@click.option("--rigs", "all_rigs", is_flag=True, help="Fly every rig, in place of the baseline.")
@click.option("--rig", "rigs", type=click.Choice(list(RIGS)), multiple=True, help="Fly this rig.")
@click.option("--path", "paths", type=click.Choice(PATHS), multiple=True, default=PATHS, help="For the rigs.")
def main(
    model: str, ideal: bool, seconds: float, seeds: int, all_rigs: bool, rigs: tuple[str, ...], paths: tuple[str, ...]
) -> None:
    cv2.setNumThreads(1)
    threadpool_limits(1, "blas")
    tracker = None if ideal else Tracker(model)

    def boxes(world: World) -> BoxSource:
        return tracked_boxes(world, tracker) if tracker else true_boxes(world)

    rigs = tuple(RIGS) if all_rigs else rigs
    raise SystemExit(not (on_rigs(boxes, seconds, rigs, paths) if rigs else against_baseline(boxes, seconds, seeds)))


if __name__ == "__main__":
    main()
