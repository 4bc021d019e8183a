"""The report's section on the gimbal, from real bags."""

import math

import numpy as np
import pytest
from bags_support import record, siamfcpp, stamp_of, track, types, write_bag

from siamfcpp_ros import Box, Estimate, State
from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.bags.messages import CAMERA_ESTIMATE
from siamfcpp_ros.bags.steering import TWIST, read_panels


def tracks(**fields):
    """Ten frames with the target, and ten with only a guess that is far off."""
    seen, guessed = (Estimate(state, Box(10, 10, 20, 20), 0.9, 0.9) for state in (State.TRACKING, State.COASTING))
    far = {name: 9 * value for name, value in fields.items()}
    return [track(i, i, *((seen, 1) if i < 10 else (guessed, 1)), **(fields if i < 10 else far)) for i in range(20)]


def rates(index):
    vector = types().types["geometry_msgs/msg/Vector3"]
    twist = types().types["geometry_msgs/msg/Twist"](vector(0, 0, 0), vector(0, math.radians(5), math.radians(-20)))
    return record("/gimbal/rates", TWIST, stamp_of(index), stamp_of(index), twist=twist)


def test_the_report_plots_the_error_of_seen_frames_and_the_commanded_rates(tmp_path):
    learnt = record("/track/camera_estimate", CAMERA_ESTIMATE, stamp_of(9), 0, delay=0.5, focal_length=math.nan)
    records = [*tracks(azimuth=math.radians(3), elevation=math.radians(-4)), *map(rates, range(20)), learnt]
    bag = write_bag(tmp_path / "bag", records)
    error, command, delay = read_panels(Flight(bag))
    assert np.nanmean(error.rows[:, 1:], axis=0) == pytest.approx((5, 3, -4), abs=0.01)
    assert command.rows[-1, 1:] == pytest.approx((20, -5)) and delay.rows[0, 1] == 0.5
    siamfcpp("report", bag, "--out", tmp_path / "report")
    (page,) = (tmp_path / "report").glob("*.html")
    assert "The pointing error and the commanded rates" in page.read_text() and "4.999" in page.read_text()


def test_without_bearings_the_error_is_in_the_image_and_without_rates_there_is_no_section(tmp_path):
    records = tracks(azimuth=math.nan, elevation=math.nan, offset_x=0.1, offset_y=0.05)
    error, _ = read_panels(Flight(write_bag(tmp_path / "steered", [*records, rates(0)])))
    assert "half images" in error.label and error.rows[0, 1:] == pytest.approx((0.1, -0.05))
    assert read_panels(Flight(write_bag(tmp_path / "not", records))) == []
