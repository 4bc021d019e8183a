"""Prediction, the follower's law and the simulated gimbal, in simulated time."""

import math

import cv2
import numpy as np
import pytest

from benchmarks.closed_loop import Following, fly, tracked_boxes, true_boxes
from siamfcpp_ros.camera.fitting import Belief, Certainty
from siamfcpp_ros.camera.frozen import Repeat
from siamfcpp_ros.camera.lens import angles
from siamfcpp_ros.control.follower import Follower, FollowerSettings
from siamfcpp_ros.control.prediction import Observation, Predictor, PredictorSettings, TargetPrediction
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Estimate, State
from siamfcpp_ros.geometry.attitude import STILL, Attitude, Rates, bearing, direction
from siamfcpp_ros.simulation.gimbal import HOME, Gimbal, Scenario, World
from siamfcpp_ros.tracking.tracker import Tracker

DEGREE = math.radians(1)
LEVEL = Attitude(0, 0)


def target(azimuth=0.0, elevation=0.0, measured=True):
    return TargetPrediction(azimuth, elevation, 0, 0, 0.1, 0.001, measured)


def follow(seen, resting, settings):
    """The rates of a follower that knows its rig, and stands still at `resting`."""
    predictor = Predictor(PredictorSettings())
    predictor.camera.belief, predictor.pointing.response_known = Belief(certainty=Certainty.KNOWN), True
    predictor.pointing.reported(0, resting)
    return Follower(predictor, settings).rates(seen, 0)


def flown(controller=None, seconds=6, report_hz=50, **scenario):
    world = World(Scenario(**scenario))
    return fly(world, true_boxes(world), controller or Following(), seconds, report_hz)


def watched(path, camera, until=2.0, latency=0.12):
    """A predictor that has seen the world direction `path(t)` from the attitude `camera(t)`, and the truth now."""
    predictor = Predictor(PredictorSettings())
    for time in np.arange(-1, until + latency + 1e-9, 0.01):
        predictor.pointing.reported(time, camera(time))
        frame = time - latency
        if frame >= 0 and round(frame * 100) % 4 == 0:
            predictor.see(Observation(frame, State.TRACKING, 1, *bearing(camera(frame).matrix().T @ path(frame))))
    return predictor, bearing(camera(until + latency).matrix().T @ path(until + latency))


def steady(rate=0.2, frames=40):
    predictor = Predictor(PredictorSettings())
    for time in np.arange(1 - frames, 1) / 30:
        predictor.see(Observation(time, State.TRACKING, 1, rate * time, 0))
    return predictor


def test_attitudes_agree_with_opencvs_rotations():
    for yaw, pitch, roll in np.random.default_rng(0).uniform((-3, -3, -1.4), (3, 3, 1.4), (50, 3)):
        attitude = Attitude(yaw, pitch, roll)
        turns = [cv2.Rodrigues(np.array(axis))[0] for axis in ([0, 0, -yaw], [roll, 0, 0], [0, -pitch, 0])]
        assert attitude.matrix() == pytest.approx(turns[0] @ turns[1] @ turns[2])
        *axis, w = attitude.quaternion()
        vector = np.array(axis) / np.linalg.norm(axis) * 2 * math.acos(w)
        assert cv2.Rodrigues(vector)[0] == pytest.approx(attitude.matrix())
        assert Attitude.from_quaternion(attitude.quaternion()) == pytest.approx(attitude)
    assert Attitude.from_quaternion((0, 0, 0, 0)) is Attitude.from_quaternion((math.nan,) * 4) is None


def test_a_target_right_and_above_turns_the_gimbal_right_and_up():
    world = World(Scenario(shake=0))
    turned = Attitude(HOME.yaw - 0.1, HOME.pitch - 0.1)
    x, y = world.box(0, turned).centre
    assert x > 340 and y < 220
    rates = follow(target(*angles(world.lens.ray(x, y))), turned, FollowerSettings())
    assert rates.yaw > 0 and rates.pitch > 0
    # In ROS's axes the nose, (1, 0, 0), moves by the angular velocity crossed with it: to -y is right, to +z up.
    _, left, up = np.cross([0, *rates.about_ros_axes()], [1, 0, 0])
    assert left < 0 < up
    assert Rates.from_ros_axes(*rates.about_ros_axes()) == rates


@pytest.mark.parametrize(
    "camera",
    [
        lambda t: Attitude(0.4 * math.sin(4 * t), -0.3 + 0.2 * math.cos(5 * t), 0.2 * math.sin(3 * t)),
        lambda t: Attitude(math.remainder(2.2 + 0.5 * t, math.tau), 0),
        lambda t: Attitude(t, -math.pi / 2),
    ],
    ids=["swinging", "across the seam", "spinning, straight down"],
)
def test_the_prediction_is_for_now_however_the_camera_moves(camera):
    start = camera(2).matrix()
    predictor, truth = watched(lambda t: start @ direction(0.25 * (t - 2), 0.05), camera)
    now = predictor.predict(2.12)
    assert (now.azimuth, now.elevation) == pytest.approx(truth, abs=0.1 * DEGREE)
    assert math.hypot(now.azimuth_rate, now.elevation_rate) == pytest.approx(0.25, abs=0.02)
    assert now.age == pytest.approx(0.12) and now.attitude_measured


def test_coasting_carries_on_with_growing_age_and_uncertainty():
    predictor = steady()
    seen = predictor.predict(0.1)
    predictor.see(Observation(0.6, State.COASTING, 1, -1.0, 1.0))
    coasting = predictor.predict(0.7)
    assert (coasting.azimuth, coasting.age) == pytest.approx((0.2 * 0.7, 0.7), abs=0.01)
    assert coasting.uncertainty > 5 * seen.uncertainty


def test_a_minute_of_coasting_keeps_the_course():
    predictor = steady(0.01)
    for time in np.arange(0.2, 60, 0.2):
        predictor.see(Observation(time, State.COASTING, 1, 0, 0))
    coasting = predictor.predict(60)
    assert coasting.azimuth == pytest.approx(0.6, abs=0.15) and math.isfinite(coasting.uncertainty)


def test_a_box_that_stalls_at_an_occluders_edge_is_not_taken_for_braking():
    predictor = steady(0.3)
    for frame in range(1, 7):
        predictor.see(Observation(frame / 30, State.TRACKING, 1, 0.15 * frame / 30, 0))
    predictor.see(Observation(0.7, State.COASTING, 1, 0, 0))
    assert predictor.predict(0.8).azimuth == pytest.approx(0.3 * 0.8, abs=DEGREE)


def test_the_uncertainty_is_about_the_error():
    world, controller, scores = World(Scenario()), Following(), []
    rates = controller.rates

    def scored(now):
        if now > 1 and (predicted := controller.predictor.predict(now)):
            truth = bearing(controller.predictor.pointing.at(now).matrix().T @ world.target(now))
            scores.extend((truth - (predicted.azimuth, predicted.elevation)) / predicted.uncertainty)
        return rates(now)

    controller.rates = scored
    fly(world, true_boxes(world), controller, 6)
    assert 0.3 < np.std(scores) < 1.5


@pytest.mark.parametrize("state", [State.IDLE, State.LOST, State.NO_CAMERA, State.TRACKING])
def test_there_is_no_prediction_without_a_bearing(state):
    predictor = steady()
    predictor.see(Observation(0.03, state, 1, math.nan, math.nan))
    assert predictor.predict(0.1) is None


def test_there_is_no_prediction_from_a_stale_frame_or_another_clock():
    assert [steady().predict(now) is None for now in (-5, -0.3, 1.19, 1.21)] == [True, False, False, True]


@pytest.mark.parametrize(
    "observation",
    [
        Observation(0.03, State.TRACKING, 2, 0.01, 0),
        Observation(0.03, State.TRACKING, 1, 0.3, 0),
        Observation(-9, State.TRACKING, 1, 0.01, 0),
    ],
    ids=["a new target", "a jump", "a bag that loops"],
)
def test_a_new_start_is_not_taken_for_motion(observation):
    predictor = steady()
    predictor.see(observation)
    predicted = predictor.predict(observation.stamp + 0.1)
    assert (predicted.azimuth, predicted.azimuth_rate) == pytest.approx((observation.azimuth, 0))


def test_rates_and_angles_are_limited_and_the_way_back_is_open():
    settings = FollowerSettings(
        max_yaw_rate=0.5, max_pitch_rate=0.25, min_yaw=-1, max_yaw=1, min_pitch=-1, max_pitch=0.2
    )
    assert follow(target(0.4, -0.4), LEVEL, settings) == (0.5, -0.25)
    for beyond in Attitude(1, 0.2), Attitude(1.3, 0.4):
        assert follow(target(0.4, 0.4), beyond, settings) == pytest.approx(STILL)
        assert follow(target(-0.4, -0.4), beyond, settings) == (-0.5, -0.25)
    assert follow(target(0.4, -0.4), Attitude(math.pi, -math.pi / 2), FollowerSettings()) == (90 * DEGREE, 0)
    with pytest.raises(UserError, match="min_pitch"):
        FollowerSettings(min_pitch=0.2, max_pitch=-1)


def test_a_flight_stays_within_the_angle_limits():
    limits = FollowerSettings(min_yaw=-3 * DEGREE, max_yaw=6 * DEGREE, min_pitch=-42 * DEGREE, max_pitch=-39 * DEGREE)
    yaw, pitch, _ = np.degrees(flown(Following(limits), 10).attitudes).T
    assert (yaw.min(), yaw.max(), pitch.min(), pitch.max()) == pytest.approx((-3, 6, -42, -39), abs=0.3)


@pytest.mark.parametrize(("report_hz", "lag", "most"), [(50, 0.08, 0.8), (5, 0.2, 1.5), (0, 0.08, 1.5), (0, 0.16, 3)])
def test_the_follower_holds_a_weaving_target(report_hz, lag, most):
    trial = flown(report_hz=report_hz, lag=lag)
    assert trial.in_view and trial.after(2).rms < most


def test_the_gimbal_stops_on_a_loss_and_follows_again():
    world = World(Scenario())
    boxes = true_boxes(world)
    trial = fly(
        world,
        lambda frame: (Estimate(State.LOST), Repeat.NO) if 3 <= frame.time < 4.5 else boxes(frame),
        Following(),
        7,
    )
    assert np.ptp(trial.attitudes[185:225], axis=0).max() < 0.02 * DEGREE
    assert trial.errors[225] > 3 and trial.errors[285:].max() < 2


def test_the_real_tracker_closes_the_loop():
    world = World(Scenario())
    trial = fly(world, tracked_boxes(world, Tracker()), Following(), 4)
    assert trial.in_view and trial.rms < 1.5


def test_the_simulated_gimbal_has_lag_and_limits():
    gimbal = Gimbal(Scenario(), LEVEL)
    gimbal.command = Rates(0.2, 0)
    gimbal.advance(1)
    assert gimbal.attitude.yaw == pytest.approx(0.2 * (1 - 0.08), abs=1e-3)
    gimbal.command = Rates(50, 50)
    gimbal.advance(1)
    assert gimbal.attitude.yaw < 0.2 + 120 * DEGREE and gimbal.attitude.pitch == 0.5


def test_the_vehicle_is_drawn_in_its_box_weaves_at_the_stated_speed_and_is_hidden_by_trees():
    world, attitude = World(Scenario(hidden_at=9)), Attitude(0.15, -0.6)

    def paint(time):
        blue, green, red = cv2.split(world.picture(time, attitude).astype(np.int16))
        return np.argwhere((red > 130) & (green < 60) & (blue < 60))[:, ::-1]

    assert (paint(4).min(axis=0) + paint(4).max(axis=0)) / 2 == pytest.approx(world.box(4, attitude).centre, abs=1.5)
    assert angles(world.lens.ray(*world.box(4, attitude).centre)) == pytest.approx(world.bearing(4, attitude))
    assert len(paint(9)) == 0
    path = np.array([world.target(time) for time in np.arange(0, 20, 0.02)])
    assert np.linalg.norm(np.diff(path, axis=0), axis=1).max() / 0.02 == pytest.approx(20 * DEGREE, rel=0.03)


def test_the_heading_is_where_the_forward_axis_points():
    for row in np.random.default_rng(0).uniform((-3, -1.2, -1.2), (3, 1.2, 1.2), (50, 3)):
        attitude = Attitude(*row)
        assert math.remainder(attitude.heading() - bearing(attitude.matrix()[:, 0])[0], math.tau) == pytest.approx(0)
