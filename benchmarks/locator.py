"""The locator's error in simulated time, from an aircraft at 40 m over a vehicle that is 45 to 100 m away.

python -m benchmarks.locator [--model NAME] [--true-boxes]

The tracker runs on four rendered flights of 40 s over flat ground, after a car that corners at 2 to 10 m/s. Realistic
errors have the sizes that the locator's parameters state by default. They drift slowly, so each of their 192 draws is
tried on a stretch of 5 s.
"""

import click
import cv2
import numpy as np
from tqdm import tqdm

from benchmarks.survey import FPS, Misses, film, noisy_boxes, survey, tracker_boxes
from siamfcpp_ros.simulation.aircraft import Aircraft, Sensors
from siamfcpp_ros.simulation.landscape import Landscape, Route
from siamfcpp_ros.tracking.tracker import Tracker

SPEEDS = 10.0, 10.0, 5.0, 2.0  # a flight each, with its own ground, paint and side of approach
STRETCH = 5 * FPS  # frames for each draw of the errors
SCALES = {"true": 0, "realistic errors": 1, "half those errors": 0.5, "1.5 times those errors": 1.5}
COLUMNS = "inputs", "median error, m", "of the range", "speed error, median", "95th percentile", "in the 95% ellipse"


@click.command()
@click.option("--model", default="default")
@click.option("--true-boxes", "ideal", is_flag=True, help="True boxes with noise on each edge, not the tracker's.")
@click.option("--seconds", type=click.FloatRange(5), default=40.0)
@click.option("--draws", default=48, help="Of the sensors' errors for each flight.")
def main(model: str, ideal: bool, seconds: float, draws: int) -> None:
    cv2.setNumThreads(1)
    flights = []
    for seed, speed in enumerate(tqdm(SPEEDS, "flights", disable=None, leave=False)):
        view = Landscape(Route(speed), seed=seed)
        observer = noisy_boxes(view, seed) if ideal else tracker_boxes(view, Tracker(model))
        flights.append((film(Aircraft(view.route, side=-2 + 1.7 * seed), observer, seconds), view.route, view.lens))

    click.echo(f"| {' | '.join(COLUMNS)} | located |\n|{'---|' * (len(COLUMNS) + 1)}")
    results = {}
    for name, scale in SCALES.items():
        runs = flights
        if scale:  # the errors last, so many short stretches say more than a few long ones
            starts = np.linspace(0, seconds * FPS - STRETCH, draws).astype(int)
            runs = [(filmed[start : start + STRETCH], *rest) for filmed, *rest in flights for start in starts]
        each = [survey(*flight, Sensors(seed, scale)) for seed, flight in enumerate(runs)]
        misses = results[scale] = Misses(*map(np.concatenate, zip(*each, strict=True)))
        click.echo(
            f"| {name} | {np.median(misses.metres):.2f} | {np.median(misses.share_of_range):.2%} "
            f"| {np.nanmedian(misses.speed):.2f} | {np.nanpercentile(misses.speed, 95):.2f} "
            f"| {misses.in_ellipse.mean():.1%} | {len(misses.metres) / sum(len(run[0]) for run in runs):.1%} |"
        )
    true, realistic = results[0], results[1]
    click.echo(
        f"\nThe median error of the velocity, as a vector, is {np.nanmedian(true.velocity):.2f} m/s with true inputs "
        f"and {np.nanmedian(realistic.velocity):.2f} with realistic errors, where its 95% ellipse holds "
        f"{np.nanmean(realistic.in_velocity_ellipse):.1%}.\n"
        "Targets: under 2% and 1 m/s with true inputs, and 90 to 99% in the ellipse with realistic errors."
    )
    accurate = np.median(true.share_of_range) < 0.02 and np.nanmedian(true.speed) < 1
    raise SystemExit(not (accurate and 0.9 <= realistic.in_ellipse.mean() <= 0.99))


if __name__ == "__main__":
    main()
