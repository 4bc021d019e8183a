"""The locator where the ground, a sensor or the target is not what it seems, in simulated time.

python -m benchmarks.hazards [--flights N]

Each flight starts 25 m up and 30 m from the target, with the sensors' errors that the locator's parameters state by
default, on true boxes whose size drifts by 5%. Unless the target is parked, the aircraft follows the published place.
Most of each error is fixed for a flight, so a share in the ellipse is good to about 2 points with 100 flights.

"In doubt" is the share of places with a `target/doubt`. "Least clearance before" is the least height over the target,
as a share of the first, that any flight reached before its first doubt. The command fails if the 95% ellipse holds
under 90% of a case's places. The parked targets miss it in their first two seconds, before there is any parallax.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import click
import numpy as np

from benchmarks.survey import reported
from siamfcpp_ros.camera.lens import angles
from siamfcpp_ros.geometry.attitude import Attitude, bearing
from siamfcpp_ros.geometry.ground import CHI_SQUARE_95, UP, BodyPose, Mount, error_ellipse, meet_ground
from siamfcpp_ros.locating.footing import angular_size
from siamfcpp_ros.locating.locator import Bearing, Locator, LocatorSettings
from siamfcpp_ros.locating.terrain import RANGE_FINDER
from siamfcpp_ros.simulation.aircraft import Sensors
from siamfcpp_ros.simulation.landscape import CAR, Landscape, Route

STEP = 0.1
START = np.array([-30.0, 0, 25])  # the aircraft's place; the target begins at the origin
ROAD = Route(5.0, straights=(500.0, 40.0))
PARKED = Route(0.0)
PERSON = (0.4, 0.55, 1.75)
RESPONSE, PULL = 0.8, 0.3  # the seconds in which a following aircraft takes up a velocity, and its gain on a distance
LEAST_INSIDE = 0.9
GATE = 7.0  # follow-me's default limit on the standard deviation, in metres
COLUMNS = "case", "published", "in the ellipse", "median error", "in doubt", "least clearance before", "flown"
SET_OFF = 4.0  # seconds after the choice of the target


def flat(east: float) -> float:
    return 0.0


def slope(east: float) -> float:
    return 0.15 * max(east - 20, 0)


def orbit(time: float) -> np.ndarray:
    return np.array([-30 * math.cos(time / 6), 30 * math.sin(time / 6), 25])


def fly_past(time: float) -> np.ndarray:
    return np.array([-30, 4 * time - 20, 25])


@dataclasses.dataclass(frozen=True)
class Hazard:
    route: Route = ROAD
    body: tuple[float, float, float] = CAR
    ground: Callable[[float], float] = flat  # its height, by the distance east
    path: Callable[[float], np.ndarray] | None = None  # the aircraft's, by the time; without one, it follows
    range_finder: Callable[[float, np.ndarray], float] | None = None  # by the time and the aircraft's place
    from_home: float = 0.0  # metres west of the start at which the aircraft took off
    terrain: bool = False
    heading_error: float = 0.0  # degrees, on top of the usual
    delay: float = 0.0  # that nobody has stated or learnt
    swing: float = 1.5  # of the gimbal, in degrees
    shadow: bool = False
    seconds: float = 30.0


def over_trees(time: float, place: np.ndarray) -> float:
    return place[2] - 15 * (place[0] > 10)


HAZARDS = {
    "flat ground": Hazard(),
    "flat ground, corners": Hazard(Route(8.0)),
    "flat ground, a walker": Hazard(Route(1.4), PERSON),
    "flat ground, a range finder": Hazard(range_finder=lambda time, place: place[2]),
    "range finder stuck at 2 m": Hazard(range_finder=lambda time, place: 2.0),
    "range finder sticks in flight": Hazard(range_finder=lambda time, place: place[2] if time < 10 else 2.0),
    "15 m of trees": Hazard(range_finder=over_trees),
    "15 m of trees from the start": Hazard(range_finder=lambda time, place: place[2] - 15),
    "15 m of trees, terrain data": Hazard(range_finder=over_trees, terrain=True),
    "15% uphill": Hazard(ground=slope),
    "15% uphill, a walker": Hazard(Route(1.4), PERSON, lambda east: slope(east + 20), seconds=50),
    "15% uphill, a range finder": Hazard(ground=slope, range_finder=lambda time, place: place[2] - slope(place[0])),
    "15% uphill, terrain data": Hazard(ground=slope, terrain=True),
    "15% downhill": Hazard(ground=lambda east: -slope(east)),
    "5 m up, 300 m from home": Hazard(ground=lambda east: 5.0, from_home=300, seconds=15),
    "parked 10 m up, circled": Hazard(PARKED, ground=lambda east: 10.0, path=orbit),
    "parked 10 m down, passed": Hazard(PARKED, ground=lambda east: -10.0, path=fly_past),
    "heading 15 degrees off, circled": Hazard(PARKED, path=orbit, heading_error=15),
    "0.3 s of unlearnt delay": Hazard(PARKED, path=fly_past, delay=0.3, swing=15, seconds=15),
    "the aircraft's shadow": Hazard(shadow=True),
}


class Outcome(NamedTuple):
    """One row for each frame. All but the first two are NaN where nothing was published."""

    travelled: np.ndarray  # by the aircraft
    clearance: np.ndarray  # its height over the target, as a share of the first
    error: np.ndarray
    deviation: np.ndarray  # along the ellipse's long axis
    in_ellipse: np.ndarray
    doubted: np.ndarray


def fly(hazard: Hazard, seed: int, errors: float = 1.0) -> Outcome:
    """A following aircraft keeps its first stand-off from the published place, and stops while that fails the gate."""
    sensors, random, locator = Sensors(seed, errors), np.random.default_rng(seed), Locator(LocatorSettings())
    locator.delay_known, locator.home = not hazard.delay, (START[0] - hazard.from_home, 0, 0)
    view, skew = Landscape(hazard.route, body=hazard.body), Attitude(math.radians(hazard.heading_error), 0).matrix()
    place, velocity, wanted, stand_off = START.copy(), np.zeros(3), np.zeros(3), None
    truths, rows, growth = [], [], np.zeros(2)
    for time in np.arange(0, hazard.seconds, STEP).tolist():
        velocity += (wanted - velocity) * STEP / RESPONSE
        place = hazard.path(time) if hazard.path else place + velocity * STEP
        driven = hazard.route.at(time - SET_OFF).position
        target = meet_ground(place, -START, 0) if hazard.shadow else driven + hazard.ground(driven[0]) * UP
        vehicle = BodyPose(place, np.eye(3))
        gimbal = Attitude(
            *bearing(target - place) + np.radians(hazard.swing) * np.sin(np.array([1.1, 1.7]) * time) / (1, 3)
        )
        locator.add_pose(time, *sensors.pose(time, vehicle._replace(rotation=skew)))
        locator.add_attitude(time, reported(sensors, time, gimbal))
        if hazard.range_finder:
            locator.add_range(RANGE_FINDER, time, hazard.range_finder(time, place))
        if hazard.terrain and len(rows) % 10 == 0:
            locator.add_terrain(time, target)

        box = view.box(time - SET_OFF, Mount().camera(vehicle._replace(position=place - target + driven), gimbal))
        growth += -growth * STEP / 3 + random.normal(0, 0.05 * errors * math.sqrt(2 * STEP / 3), 2)  # a tracker's 5%
        box = box.around(*box.centre + random.normal(0, 0.5, 2), *np.exp(growth) * (box.width, box.height))
        truths.append((angles(view.lens.ray(*box.centre)), angular_size(view.lens, box)))
        if (late := len(truths) - 1 - round(hazard.delay / STEP)) >= 0:
            locator.see(Bearing(time, *truths[late][0], truths[late][1]))

        row, wanted = [math.nan] * 4, np.zeros(3)
        for found in locator.locations():
            off, deviation = (
                (found.position - target)[:2],
                error_ellipse(found.covariance)[0] / math.sqrt(CHI_SQUARE_95),
            )
            inside = off @ np.linalg.solve(found.covariance[:2, :2], off) <= CHI_SQUARE_95
            row = [math.hypot(*off), deviation, inside, bool(locator.doubt)]
            if time > SET_OFF - 1 and deviation < GATE:
                ahead = found.position - found.vehicle.position
                stand_off = ahead - (3 * hazard.shadow, 0, 0) if stand_off is None else stand_off
                wanted = (found.velocity + PULL * (ahead - stand_off)) * (1, 1, 0)
        rows.append([math.dist(place, START), (place - target)[2] / START[2], *row])
    return Outcome(*np.transpose(rows))


def table_row(name: str, flights: list[Outcome]) -> str:
    every = Outcome(*np.hstack(flights))
    seen = Outcome(*np.array(every)[:, np.isfinite(every.error)])
    unwarned = min(flight.clearance[np.cumsum(flight.doubted == 1) == 0].min(initial=1) for flight in flights)
    cells = [name, f"{len(seen.error) / len(every.error):.0%}", "", "", "", f"{unwarned:.0%}"]
    if len(seen.error):
        cells[2:5] = f"{seen.in_ellipse.mean():.0%}", f"{np.median(seen.error):.1f} m", f"{seen.doubted.mean():.0%}"
    return f"| {' | '.join(cells)} | {np.median([flight.travelled.max() for flight in flights]):.0f} m |"


@click.command()
@click.option("--flights", default=100, help="For each case, each with its own errors of the sensors.")
def main(flights: int) -> None:
    click.echo(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    passed = True
    for name, hazard in HAZARDS.items():
        outcomes = [fly(hazard, seed) for seed in range(flights)]
        click.echo(table_row(name, outcomes))
        inside = np.hstack([each.in_ellipse for each in outcomes])
        passed &= np.nansum(inside) >= LEAST_INSIDE * np.isfinite(inside).sum()
    raise SystemExit(not passed)


if __name__ == "__main__":
    main()
