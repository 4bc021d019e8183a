"""Pointing error in simulated time: the follower against the best proportional controller on the raw box.

python -m benchmarks.gimbal [--model NAME] [--true-boxes]
"""

import math
from dataclasses import replace

import click
import cv2
import numpy as np
from tqdm import tqdm

from siamfcpp_ros.control.follower import FollowerSettings
from siamfcpp_ros.control.prediction import Observation
from siamfcpp_ros.geometry.attitude import STILL, Attitude, Rates
from siamfcpp_ros.simulation.gimbal import Scenario, World
from siamfcpp_ros.simulation.trial import Following, fly, tracked_boxes, true_boxes
from siamfcpp_ros.tracking.tracker import Tracker

GAINS = np.arange(4, 14.1, 0.5)


class Proportional:
    """A gain for each axis, on the newest box's bearing, under the follower's rate limits."""

    def __init__(self, gains: Rates) -> None:
        self._gains, self._rates = gains, STILL

    def see(self, observation: Observation) -> None:
        most = np.array(FollowerSettings().max_rates)
        rates = np.multiply(self._gains, (observation.azimuth, observation.elevation))
        self._rates = Rates(*np.nan_to_num(rates).clip(-most, most).tolist())

    def reported(self, time: float, attitude: Attitude) -> None:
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


@click.command()
@click.option("--model", default="default")
@click.option("--true-boxes", "ideal", is_flag=True, help="True boxes with a pixel of noise, not the tracker's.")
@click.option("--seconds", default=20.0)
@click.option("--paths", default=3, help="How many target paths, each with its own ground and vehicle.")
def main(model: str, ideal: bool, seconds: float, paths: int) -> None:
    cv2.setNumThreads(1)
    tracker = None if ideal else Tracker(model)

    def measure(name, controller, scenario, report_hz=50):
        worlds = [World(replace(scenario, seed=seed)) for seed in range(paths)]
        eyes = (tracked_boxes(world, tracker) if tracker else true_boxes(world) for world in worlds)
        trials = [fly(world, eye, controller(), seconds, report_hz) for world, eye in zip(worlds, eyes, strict=True)]
        errors = np.concatenate([trial.errors for trial in trials])
        rms, in_view = math.sqrt(np.mean(errors**2)), all(trial.in_view for trial in trials)
        click.echo(f"| {name} | {rms:.2f} | {errors.max():.2f} | {'yes' if in_view else 'NO'} |")
        return rms, in_view

    scenario = Scenario()
    gains = best_gains([World(replace(scenario, seed=seed)) for seed in range(paths)], seconds)
    click.echo("| controller | RMS error, degrees | worst | always in view |\n|---|---|---|---|")
    rms, in_view = measure("follower", Following, scenario)
    measure("follower, attitude at 5 Hz", Following, scenario, 5)
    measure("follower, no attitude", Following, scenario, 0)
    baseline = math.inf
    for scale in (0.85, 1, 1.15):  # the tracker's boxes may suit another gain than the true ones did
        tried = Rates(gains.yaw * scale, gains.pitch * scale)
        name = f"proportional, gains {tried.yaw:.1f} and {tried.pitch:.1f}"
        baseline = min(baseline, measure(name, lambda tried=tried: Proportional(tried), scenario)[0])
    click.echo(f"\nRMS {rms:.2f} degrees (target under 1.5), {rms / baseline:.2f} of the baseline's (at most 0.5)")
    raise SystemExit(not (in_view and rms < 1.5 and rms <= baseline / 2))


if __name__ == "__main__":
    main()
