import math

import numpy as np
import pytest

from benchmarks.survey import aim
from siamfcpp_ros.geometry.attitude import Attitude
from siamfcpp_ros.geometry.ground import BodyPose
from siamfcpp_ros.simulation.aircraft import MOUNT, Aircraft
from siamfcpp_ros.simulation.landscape import HAZE, Landscape, Route


def test_the_route_is_smooth_round_its_corners_and_into_the_next_lap():
    route = Route(10)
    for time in np.arange(0.1, 80, 0.37):
        moved = route.at(time + 0.01).position - route.at(time - 0.01).position
        assert moved / 0.02 == pytest.approx(route.at(time).velocity, abs=0.03)


def test_the_vehicle_is_drawn_in_its_box():
    view, aircraft = Landscape(Route(10), (320, 240), math.radians(15)), Aircraft(Route(10))
    for time in 0, 9, 17:
        camera = MOUNT.camera(aircraft.pose(time), aim(aircraft, time))
        rows, columns = np.nonzero(abs(view.picture(time, camera).astype(int) - view.picture(time + 5, camera)).any(2))
        drawn = columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1
        assert drawn == pytest.approx(view.box(time, camera), abs=2)


def test_the_ground_moves_as_the_camera_does_and_ends_at_the_horizon():
    view, down = Landscape(Route(), (160, 120), math.pi / 2), Attitude(-math.pi / 2, -math.pi / 2).matrix()
    before, after = (
        view.picture(0, BodyPose(np.array([x, y, 40.0]), down)).astype(int) for x, y in ((90, 70), (95, 73))
    )
    assert abs(before[:-6, 10:] - after[6:, :-10]).max() <= 3  # two pixels a metre, with north up
    sky = (view.picture(0, BodyPose(np.array([50, 0, 40.0]), np.eye(3))) == HAZE).all(axis=2)
    assert sky[:60].all() and not sky[65:].any()
