"""The locator without ROS."""

import math

import numpy as np
import pytest
from locating_support import ABOVE, DOWN, LEVEL, frames, sight

from benchmarks.survey import Misses, film, noisy_boxes, survey
from siamfcpp_ros.camera.lens import angles, lens_from_view
from siamfcpp_ros.estimate import Box
from siamfcpp_ros.geometry.attitude import Attitude, bearing, rotation_matrix
from siamfcpp_ros.geometry.ground import CHI_SQUARE_95, BodyPose, Mount
from siamfcpp_ros.geometry.series import PoseHistory
from siamfcpp_ros.locating.footing import angular_size, implied_lens
from siamfcpp_ros.locating.geodesy import Fix, Georeference
from siamfcpp_ros.locating.locator import Bearing, Locator, LocatorSettings
from siamfcpp_ros.locating.terrain import LASER, RANGE_FINDER
from siamfcpp_ros.simulation.aircraft import Aircraft, Sensors
from siamfcpp_ros.simulation.landscape import CAR, Landscape, Route


def test_true_inputs_give_the_true_place_for_any_pose_and_mounting():
    random = np.random.default_rng(0)
    for trial in range(200):
        mount, fixed = Mount(tuple(random.normal(0, 0.5, 3)), *random.uniform(-3, 3, 3)), bool(trial % 2)
        quaternion, gimbal = random.normal(size=4), Attitude(*random.uniform(-1.5, 1.5, 3))
        quaternion /= np.linalg.norm(quaternion)
        vehicle = BodyPose(random.uniform((-500, -500, 50), (500, 500, 120)), rotation_matrix(quaternion))
        target = np.array([*vehicle.position[:2] + random.uniform(-100, 100, 2), random.uniform(-20, 20)])
        camera = mount.camera(vehicle, None if fixed else gimbal)
        locator = Locator(LocatorSettings(mount, fixed), target[2])
        locator.add_pose(5, vehicle.position, quaternion)
        locator.add_attitude(5, gimbal.quaternion())
        locator.see(Bearing(5, *bearing(camera.rotation.T @ (target - camera.position))))
        (found,) = locator.locations()
        assert found.position == pytest.approx(target, abs=1e-6)
        assert np.linalg.eigvalsh(found.covariance).min() > 0


def test_a_frame_waits_for_the_pose_after_it_and_a_turn_through_south_is_interpolated():
    locator = Locator(LocatorSettings(Mount(pitch=-math.pi / 4), fixed_camera=True))
    locator.add_pose(1.0, (0, 0, 40), Attitude(math.pi - 0.1, 0).quaternion())
    locator.see(Bearing(1.1, 0, 0))
    assert not list(locator.locations())
    locator.add_pose(1.2, (0, 2, 40), Attitude(0.1 - math.pi, 0).quaternion())
    assert next(locator.locations()).position == pytest.approx([-40, 1, 0])


def test_the_history_knows_nothing_outside_its_stream_or_in_a_gap():
    history = PoseHistory(0.5, 5)
    for time in 10.0, 10.1, 10.05, 12.0, 12.1:
        history.add(time, (*LEVEL, time))
    assert [history.pose(time) for time in (9.9, 11.0, 12.2)] == [None] * 3
    assert [history.pose(time)[4] for time in (10.0, 10.07, 12.0, 12.12)] == pytest.approx([10, 10.07, 12, 12.12])
    history.add(3.0, (*LEVEL, 3))  # a bag begins again
    assert history.pose(3.0)[4] == 3 and history.pose(12.0) is None


@pytest.mark.parametrize(
    ("target", "height", "reason"),
    [((400, 0, 0), 40, "horizon"), ((50, 0, 60), 40, "horizon"), ((5, 0, -9), -2, "not above the ground")],
)
def test_a_ray_that_does_not_meet_the_ground_well_gives_a_reason(target, height, reason):
    locator = Locator(LocatorSettings())
    assert sight(locator, 1, target, (0, 0, height)) is None
    assert reason in locator.reason


def test_missing_and_mistimed_inputs_are_named():
    locator, reasons = Locator(LocatorSettings()), []
    for add in [
        lambda: None,
        lambda: locator.add_pose(50, ABOVE, LEVEL),
        lambda: locator.add_pose(100, ABOVE, LEVEL),
        lambda: locator.add_attitude(200, LEVEL),
    ]:
        add()
        locator.see(Bearing(100, 0, -1))
        assert not list(locator.locations())
        reasons.append(locator.reason)
    for reason, words in zip(reasons, ["no vehicle/odometry", "stale", "set fixed_camera", "ahead"], strict=True):
        assert words in reason


def test_one_wrong_box_is_withheld_and_a_lasting_jump_starts_again_without_a_false_speed():
    locator = Locator(LocatorSettings())
    for time in frames(2):
        sight(locator, time, (60, 0, 0))
    assert sight(locator, 2, (60, 15, 0)) is None
    assert sight(locator, 2.03, (60, 0, 0)).position == pytest.approx([60, 0, 0])
    found = [each for time in frames(1, 2.06) if (each := sight(locator, time, (60, 15, 0)))]
    assert len(found) >= 19
    assert all(each.position == pytest.approx([60, 15, 0]) and abs(each.velocity).max() < 1e-6 for each in found)
    locator.forget()
    assert sight(locator, 3.1, (61, 15, 0)).velocity_covariance[0, 0] >= 100


def test_a_new_ground_height_moves_the_target_but_gives_it_no_speed():
    locator = Locator(LocatorSettings())
    for time in frames(4):
        locator.ground_height = 0 if time < 2 else 10
        found = sight(locator, time, (60, 0, 0))
        assert abs(found.velocity).max() < 1e-6
    assert found.position == pytest.approx([45, 0, 10])


def test_a_range_finder_tilts_with_the_airframe_and_a_tree_is_passed_over():
    locator = Locator(LocatorSettings(Mount(pitch=-0.4), fixed_camera=True))
    for index, time in enumerate(frames(1)):
        locator.add_pose(time, ABOVE, Attitude(0, -0.3).quaternion())
        locator.add_range(RANGE_FINDER, time, (15 if index > 25 else 30) / math.cos(0.3))
        locator.see(Bearing(time, 0, 0))
        assert next(locator.locations()).position == pytest.approx([30 / math.tan(0.7), 0, 10])


def test_a_fast_range_finder_serves_late_frames():
    locator = Locator(LocatorSettings(Mount(pitch=-math.pi / 4), fixed_camera=True))
    for time in np.arange(0, 2, 0.01).tolist():
        locator.add_pose(time, ABOVE, LEVEL)
        locator.add_range(RANGE_FINDER, time, 30 if time < 1 else 10)
    locator.see(Bearing(0.5, 0, 0))
    assert next(locator.locations()).position == pytest.approx([30, 0, 10])


def test_the_terrain_at_the_target_counts_and_not_that_under_the_aircraft():
    locator = Locator(LocatorSettings())
    for time in 0, 1, 2:
        locator.add_terrain(time, (78, 3, 12))
        locator.add_terrain(time + 0.1, (0, 0, -5))
        locator.add_range(RANGE_FINDER, time, 45)
        assert sight(locator, time + 0.2, (80, 0, 12)).position == pytest.approx([80, 0, 12])


def test_a_laser_follows_a_target_up_a_hill():
    locator = Locator(LocatorSettings())
    for time in frames(8):
        target = np.array([40 + 3 * time, 0, 0.45 * time])
        locator.add_range(LASER, time, math.dist(target, ABOVE))
        found = sight(locator, time, target, gimbal=Attitude(*bearing(target - ABOVE)))
    assert found.position == pytest.approx(target, abs=0.4)
    assert found.velocity == pytest.approx([3, 0, 0.45], abs=0.1)


@pytest.mark.parametrize("jitter", [0.05, 1.0])
def test_the_ellipse_is_honest_about_jitter_that_nobody_stated(jitter):
    locator = Locator(LocatorSettings(tilt_error=0, heading_error=0, position_error=0, height_error=0, time_error=0))
    locator.delay_known = True
    random, inside = np.random.default_rng(0), []
    for time in frames(20):
        if time * 10 % 1 < 0.01:
            error = np.radians(random.normal(0, jitter, 2))
        target = np.array([60, 2 * time - 20, 0])
        locator.add_pose(time, ABOVE, LEVEL)
        locator.add_attitude(time, Attitude(*DOWN[:2] + error).quaternion())
        locator.see(Bearing(time, *bearing(DOWN.matrix().T @ (target - ABOVE))))
        for found in locator.locations():
            off = (found.position - target)[:2]
            inside.append(off @ np.linalg.solve(found.covariance[:2, :2], off) < CHI_SQUARE_95)
    assert len(inside) > 590
    assert 0.9 <= np.mean(inside) <= 0.995


@pytest.mark.parametrize(("body", "most"), [((0.4, 0.5, 1.8), 0.3), (CAR, 0.9), ((2, 2, 0), 0.5)])
def test_it_locates_where_the_object_stands(body, most):
    view, random = Landscape(Route(), body=body), np.random.default_rng(0)
    for distance, side, roll in zip(
        random.uniform(0, 100, 40), random.uniform(0, 7, 40), [0, 1, 2, 3] * 10, strict=True
    ):
        position = np.array([distance * math.cos(side), distance * math.sin(side), 40])
        mount = Mount((0, 0, 0), *bearing(-position) + random.uniform(-0.1, 0.1, 2), roll * math.pi / 2)
        box = view.box(0, mount.camera(BodyPose(position, np.eye(3)), None))
        locator = Locator(LocatorSettings(mount, fixed_camera=True))
        locator.add_pose(0, position, LEVEL)
        locator.see(Bearing(0, *angles(view.lens.ray(*box.centre)), angular_size(view.lens, box)))
        assert np.linalg.norm(next(locator.locations()).position) < most


def test_an_ideal_lens_is_recovered_from_one_box_and_its_bearing():
    lens, random = lens_from_view((1280, 720), 1.2), np.random.default_rng(0)
    for u, v in [*random.uniform(0, (1280, 720), (50, 2)), (640, 359)]:
        box = Box.around(u, v, 30, 20)
        assert implied_lens(lens.size, box, *angles(lens.ray(u, v))).focal == pytest.approx(lens.focal)
    assert implied_lens(lens.size, Box.around(*lens.centre, 30, 20), 0, 0) is None
    assert implied_lens(lens.size, Box.around(700, 360, 30, 20), 0, 0.1) is None


def test_a_fix_is_paired_with_the_odometry_of_its_own_moment():
    poses = PoseHistory(0.5, 7)
    for time in frames(9):
        poses.add(time, (*LEVEL, 10 * time, 0, 40))
    earth, target = Georeference(poses, 1.0), np.array([121.3195, 0, 0])
    earth.fixes.append(Fix(1.0, 0.0, 179.9995, 140.0, np.diag([4.0, 0.25, 9])))
    fix = earth.fix(1.9, target, np.eye(3))
    # On the equator, a thousandth of a degree is 111.3195 m.
    assert fix[1:4] == pytest.approx((0, -179.9995, 100), abs=1e-3) and fix.longitude == pytest.approx(
        -179.9995, abs=1e-7
    )
    assert fix.covariance.diagonal() == pytest.approx([4, 1, 10])
    assert earth.fix(8, target, np.eye(3)) is None
    earth.fixes.append(Fix(8.0, 0.0, 0.0, math.nan, np.zeros((3, 3))))
    assert math.isnan(earth.fix(8, target, np.eye(3)).altitude)


def test_a_flight_is_accurate_with_true_inputs_and_honest_with_realistic_ones():
    view = Landscape(Route(10))
    exposures = film(Aircraft(view.route, period=20), noisy_boxes(view, 0), 20)
    true = survey(exposures, view.route, view.lens, Sensors(0, scale=0))
    assert len(true.metres) > 590
    assert np.percentile(true.share_of_range, 95) < 0.02 and np.nanpercentile(true.speed, 90) < 1
    # The biases last, so many short flights say more than a long one.
    runs = [survey(exposures[seed * 2 :][:15], view.route, view.lens, Sensors(seed)) for seed in range(280)]
    assert 0.92 <= Misses(*map(np.concatenate, zip(*runs, strict=True))).in_ellipse.mean() <= 0.98
