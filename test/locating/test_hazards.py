"""Where the ground, a sensor or the target is not what it seems, the locator says so."""

import dataclasses
import functools
import math

import numpy as np
import pytest
from locating_support import LEVEL, frames, sight

from benchmarks.hazards import HAZARDS, Hazard, fly
from siamfcpp_ros.geometry.attitude import Attitude
from siamfcpp_ros.geometry.ground import Mount
from siamfcpp_ros.locating.locator import CARRIED, Bearing, Locator, LocatorSettings
from siamfcpp_ros.locating.terrain import RANGE_FINDER
from siamfcpp_ros.simulation.landscape import Route

SIZE = 0.03, 0.03


@functools.cache
def flown(name):
    return fly(HAZARDS[name], seed=0, errors=0)


@pytest.mark.parametrize("name", HAZARDS)
def test_the_ellipse_holds_the_truth_or_nothing_is_published(name):
    inside = flown(name).in_ellipse
    assert np.sum(inside == 0) <= 0.1 * np.isfinite(inside).sum()


@pytest.mark.parametrize("name", [*(name for name in HAZARDS if "flat" in name), "15 m of trees"])
def test_a_target_on_flat_ground_stays_published_and_accurate(name):
    outcome = flown(name)
    assert np.percentile(outcome.error, 95) < 1.5 and outcome.deviation.max() < 7 and not outcome.doubted.any()


@pytest.mark.parametrize("name", ["15% uphill", "15% uphill, a walker", "15% uphill, a range finder"])
def test_rising_ground_is_in_doubt_while_most_of_the_clearance_is_left(name):
    outcome = flown(name)
    assert outcome.clearance[np.flatnonzero(outcome.doubted == 1)[0]] > 0.7


def test_circling_a_parked_target_shows_the_headings_error():
    inside = flown("heading 15 degrees off, circled").in_ellipse
    assert not inside[:10].any() and inside[25:].all()


@pytest.mark.parametrize("name", ["15% downhill", "parked 10 m down, passed"])
def test_ground_that_falls_away_is_in_the_ellipse_with_realistic_errors_too(name):
    inside = np.hstack([fly(HAZARDS[name], seed).in_ellipse for seed in range(16)])
    assert np.nanmean(inside) >= 0.9


def test_a_shadow_does_not_lead_the_aircraft_away():
    assert flown("the aircraft's shadow").travelled.max() < 15


@pytest.mark.parametrize(("speed", "speed_up_time"), [(3, 4), (12, 8), (10, 1.5)])
def test_a_car_that_sets_off_is_not_taken_for_a_shadow(speed, speed_up_time):
    car = Hazard(Route(speed, (500, 40), speed_up_time=speed_up_time), seconds=15)
    assert not fly(car, seed=0, errors=0).doubted.any()


def test_a_speck_on_a_fixed_cameras_lens_is_in_doubt_although_the_airframe_tilts():
    locator = Locator(LocatorSettings(Mount(pitch=-0.7), fixed_camera=True))
    for time in frames(4):
        locator.add_pose(time, (time**3 / 6, 0, 40), Attitude(0, -time / 10).quaternion())
        locator.see(Bearing(time, 0.1, 0))
        list(locator.locations())
    assert locator.doubt == CARRIED


def test_a_range_finder_that_stays_put_through_a_climb_is_dropped():
    locator = Locator(LocatorSettings(Mount(pitch=-math.pi / 4), fixed_camera=True))
    found = []
    for time in frames(8):
        locator.add_pose(time, (0, 0, min(30 + 5 * time, 50)), LEVEL)
        locator.add_range(RANGE_FINDER, time, 2.0)
        locator.see(Bearing(time, 0, 0))
        found += locator.locations()
        assert found or "disagree" in locator.reason
    assert found and all(each.position == pytest.approx([50, 0, 0]) for each in found)


@pytest.mark.parametrize("told_by", ["terrain", "ground_height"])
def test_better_knowledge_of_the_ground_is_not_disputed_by_the_box(told_by):
    locator = Locator(LocatorSettings())
    for time in frames(8):
        if time > 4 and told_by == "terrain":
            locator.add_terrain(time, (150, 0, 15))
        elif time > 4:
            locator.ground_height = 15
        found = sight(locator, time, (150, 0, 15), (110, 0, 40), size=SIZE)
    assert found.position[2] == 15 and found.covariance[2, 2] < 3**2


def test_a_stated_delay_narrows_the_ellipse_of_a_swinging_camera():
    late = dataclasses.replace(HAZARDS["0.3 s of unlearnt delay"], seconds=5)
    unknown, known = (fly(each, seed=0, errors=0).deviation for each in (late, dataclasses.replace(late, delay=0)))
    assert np.nanmedian(unknown) > 1.2 * np.nanmedian(known)
