"""The follower on rigs that are not as they say, in simulated time, mostly with a stand-in for the tracker."""

import math
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.closed_loop import Following, fly, tracked_boxes, true_boxes
from siamfcpp_ros.camera.alignment import align
from siamfcpp_ros.camera.fitting import Certainty
from siamfcpp_ros.camera.frozen import Repeat
from siamfcpp_ros.camera.learning import CameraLearner
from siamfcpp_ros.camera.reports import LensSource, PictureReport
from siamfcpp_ros.control.heading import Heading
from siamfcpp_ros.control.pointing import Pointing
from siamfcpp_ros.estimate import Estimate, State
from siamfcpp_ros.geometry.attitude import Attitude
from siamfcpp_ros.geometry.series import CAPACITY, Series
from siamfcpp_ros.simulation.gimbal import Scenario, World
from siamfcpp_ros.simulation.rig import RIGS
from siamfcpp_ros.tracking.tracker import Tracker

DEGREE = math.radians(1)


def flown(rig="told", seconds=16, source=LensSource.PARAMETER, background=True, **changes):
    world, controller = World(Scenario(**{"speed": 10 * DEGREE, **RIGS[rig], **changes})), Following(source=source)
    return fly(world, true_boxes(world, background=background), controller, seconds), controller


@pytest.mark.parametrize(
    ("rig", "path", "delay", "zoom", "most"),
    [
        ("told", "wander", 0, 1, 0.5),
        ("video-600ms", "circle", 0.6, 1, 2.5),
        ("clock-behind", "zigzag", -0.3, 1, 0.7),
        ("zoom-0.7", "weave", 0, 0.7, 0.7),
        ("zoom-in-flight", "weave", 0, 3, 0.7),
        ("together-worst", "weave", 0.7, 4, 2.5),
    ],
)
def test_the_delay_and_the_lens_are_learnt_and_the_target_is_held(rig, path, delay, zoom, most):
    trial, controller = flown(rig, path=path)
    learnt = controller.predictor.camera.learnt()
    assert learnt.delay == pytest.approx(delay, abs=0.045) and learnt.zoom == pytest.approx(zoom, rel=0.05)
    assert trial.after(10).rms < most and trial.after(10).in_view
    assert controller.follower.guard.swings == 0 or rig == "zoom-in-flight"


def test_a_late_attitude_is_learnt_as_the_gimbals_dead_time():
    trial, controller = flown("attitude-late", 6, lag=0.18)
    pointing = controller.predictor.pointing
    assert (pointing.dead_time, pointing.lag) == pytest.approx((0.2, 0.18), abs=0.03) and trial.after(3).rms < 1


def test_a_lens_that_nothing_states_is_learnt():
    trial, controller = flown("zoom-1.3", 6, LensSource.NO_LENS)
    learnt = controller.predictor.camera.learnt()
    assert learnt.focal_length == pytest.approx(1.3 * 320 / math.tan(30 * DEGREE), rel=0.05) and math.isnan(learnt.zoom)
    assert trial.after(3).rms < 0.7


def test_a_stale_calibration_is_corrected_for_the_follower_but_keeps_the_bearings():
    trial, controller = flown("zoom-4", 10, LensSource.CALIBRATED)
    assert trial.after(3).rms < 0.7 and controller.predictor.camera.refutes_lens
    assert controller.predictor.camera.learnt().focal_length_for(LensSource.CALIBRATED, 554) == 554


@pytest.mark.parametrize(("background", "target", "zoom"), [(1.35, 1, 1), (math.nan, 0.8, 1), (1.35, 1.3, 1.35)])
def test_ground_or_a_target_that_moves_along_with_the_gimbal_does_not_refute_a_true_lens(background, target, zoom):
    """`background` and `target` are the zooms that their motions in the picture suggest."""
    camera = CameraLearner(pointing := Pointing())
    times = np.arange(0, 10, 0.05)
    yaws = 0.03 * np.sin(3 * times) + 0.02 * np.sin(7 * times)
    for time, yaw, turn in zip(times[1:], yaws[1:], np.diff(yaws), strict=True):
        pointing.reported(time, Attitude(yaw, 0))
        shift = -2000 * background * turn
        camera.see_picture(time, PictureReport(640, shift, 0, 0.05, 0, LensSource.CALIBRATED, 2000, 2000))
        camera.see_target(time - 0.05, time, -target * turn, 0)
    assert camera.learnt().zoom == pytest.approx(zoom, rel=0.02) and camera.refutes_lens == (zoom != 1)


def test_what_was_learnt_is_passed_on_while_a_zoom_puts_it_in_doubt():
    world, controller = World(Scenario(speed=10 * DEGREE, zoom=2.0, zoom_at=6, **RIGS["video-300ms"])), Following()
    boxes, camera, doubted = true_boxes(world), controller.predictor.camera, []

    def eye(frame):
        if frame.time > 6 and camera.belief.certainty is not Certainty.KNOWN:
            doubted.append(camera.learnt().delay)
        return boxes(frame)

    fly(world, eye, controller, 10)
    assert doubted and doubted == pytest.approx([0.3] * len(doubted), abs=0.045)


@pytest.mark.parametrize("step", [0.7, 3600, 1.7e9, -3600])
def test_a_clock_that_is_set_in_flight_does_not_throw_the_aim(step):
    world, controller = World(Scenario(speed=10 * DEGREE)), Following()

    def on_that_clock(method):
        return lambda time, *rest: method(time + step * (time >= 4), *rest)

    for name in "see", "reported", "rates":
        setattr(controller, name, on_that_clock(getattr(controller, name)))
    trial = fly(world, true_boxes(world), controller, 8)
    assert trial.after(4).errors.max() < 3 and trial.after(6).rms < 0.7


def test_over_a_blank_background_the_target_itself_shows_the_delay():
    trial, controller = flown("video-300ms", 14, background=False)
    assert controller.predictor.camera.belief.delay == pytest.approx(0.3, abs=0.05) and trial.after(8).rms < 2


def test_the_turn_budget_does_not_lose_the_target_of_a_narrow_view():
    assert flown(seconds=3, fov=8 * DEGREE)[0].in_view


def test_it_is_gentle_until_it_knows_even_if_simulated_time_stands_still_between_commands():
    world, controller = World(Scenario(speed=2 * DEGREE, zoom=4.0, **RIGS["video-600ms"])), Following()
    once = controller.rates
    controller.rates = lambda now: (once(now), once(now))[1]
    assert fly(world, true_boxes(world), controller, 3).errors.max() < 5


def test_the_guard_stops_a_swing_that_learning_cannot(monkeypatch):
    monkeypatch.setattr(CameraLearner, "_learn", lambda *_: None)
    trial, controller = flown("video-300ms", 19, speed=3 * DEGREE, zoom=1.3)
    assert controller.follower.guard.swings and controller.follower.gain < 4
    assert np.abs(trial.after(15).commands).max() < 15 * DEGREE < np.abs(trial.commands).max() and trial.in_view


@pytest.mark.parametrize("gimbal", [{}, {"yaw_lock": True}, RIGS["angle-commands"]], ids=["nose", "lock", "angles"])
def test_a_turn_of_the_aircraft_does_not_throw_a_narrow_view(gimbal):
    turn = {"turn_rate": 30 * DEGREE, "turn_at": 2, "turn_seconds": 2}
    trial, _ = flown(seconds=5, fov=8 * DEGREE, speed=2 * DEGREE, **turn, **gimbal)
    assert trial.in_view and trial.errors[(trial.times > 3) & (trial.times < 4)].max() < 0.8
    assert trial.attitudes[-1, 0] == pytest.approx(-60 * DEGREE, abs=5 * DEGREE)


@pytest.mark.parametrize(("side", "locked"), [(1, False), (-1, True)])
def test_a_yaw_stop_at_180_degrees_is_not_pushed_and_a_gimbal_without_one_turns_on(side, locked):
    turn = {
        "speed": 0,
        "turn_rate": -60 * side * DEGREE,
        "turn_at": 0,
        "turn_seconds": 3.3,
        "yaw_lock": locked,
        "seconds": 5,
    }
    stopped, controller = flown(**turn, stops=(Attitude(-math.pi, -2), Attitude(math.pi, 1)))
    assert controller.follower.at_limit and np.abs(stopped.after(3.6).commands[:, 0]).max() < DEGREE
    free, controller = flown(**turn, stops=(Attitude(-99, -2), Attitude(99, 1)))
    assert free.attitudes[-1, 0] == pytest.approx(198 * side * DEGREE, abs=DEGREE) and not controller.follower.at_limit


@pytest.mark.parametrize(("rig", "at"), [("told", 0.6), ("told", 4), ("video-600ms", 4)])
def test_a_frozen_picture_stops_the_gimbal(rig, at):
    trial, controller = flown(rig, at + 2, frozen_at=at)
    assert controller.bearings.freeze.frozen and controller.predictor.camera.freeze.frozen
    assert 0 < trial.times[trial.commands.any(axis=1)].max() - at <= 1


def test_a_still_scene_that_repeats_exactly_keeps_its_target_even_over_a_late_link():
    """The codec repeats a frame until the picture has moved by two pixels, and the target starts off centre."""
    world, controller = World(Scenario(speed=0, shake=0, **RIGS["video-600ms"])), Following()
    shown, states = None, []

    def eye(frame):
        nonlocal shown
        box = world.box(0, Attitude(frame.attitude.yaw - 0.1, frame.attitude.pitch))
        repeated = shown is not None and math.dist(box, shown) < 2
        shown = shown if repeated else box
        states.append((repeated, controller.bearings.freeze.frozen))
        return Estimate(State.TRACKING, shown), Repeat.EXACTLY if repeated else Repeat.NO

    fly(world, eye, controller, 12)
    repeated, frozen = np.array(states).T
    assert repeated[-90:].mean() > 0.5 and not frozen.any() and shown.centre[0] == pytest.approx(319.5, abs=5)


@pytest.mark.parametrize(("rig", "at"), [("told", 0.3), ("told", 4), ("video-300ms", 4), ("angle-commands", 4)])
def test_reports_that_repeat_one_attitude_are_replaced_by_reckoning(rig, at):
    trial, controller = flown(rig, at + 8, stuck_at=at)
    assert not controller.predictor.pointing.is_measured(at + 8)
    assert trial.after(at).errors.max() < 8 and trial.after(at + 5).rms < 2
    assert np.abs(trial.after(at).commands).max() < 45 * DEGREE


def test_a_gimbal_at_rest_may_repeat_its_attitude():
    pointing = Pointing()
    for time in np.arange(0, 3, 0.02):
        pointing.advance(time)
        pointing.reported(time, Attitude(0.1, -0.5))
    assert pointing.is_measured(3)


@pytest.mark.parametrize("seed", range(5))
def test_alignment_sees_through_drift_noise_and_a_false_match(seed):
    random, delays, times = np.random.default_rng(seed), np.arange(-10, 40) * 0.02, np.arange(50) * 0.2
    delay, scale, hz = random.choice(delays), random.uniform(0.7, 4), random.uniform(0.2, 1.2, (2, 3))

    def cause(moments):
        return np.sin(math.tau * hz * moments[..., None, None]).sum(axis=-1)

    steps = np.diff(scale * cause(times - delay) + (3 * times + 0.1 * times**2)[:, None], axis=0)
    steps += np.diff(random.normal(0, 0.1, (50, 2)), axis=0)
    steps[20] += 30
    trials = np.diff(cause(times[:, None] - delays), axis=0)
    found = align(np.column_stack([times[:-1], times[1:]]), steps, trials, delays, 0.1)
    assert found.delay == pytest.approx(delay, abs=0.021) and found.scale == pytest.approx(scale, rel=0.08)
    still = align(np.column_stack([times[:-1], times[1:]]), random.normal(0, 0.1, (49, 2)), trials, delays, 0.1)
    assert still.explained < 0.1


def test_the_heading_has_no_seam_and_ignores_a_compass_reset():
    heading = Heading()
    for time in np.arange(0, 2, 0.02):
        heading.reported(time, math.remainder(3 + 0.5 * time + (time > 1), math.tau))
    assert heading.at(np.array([1.0, 2.1])) == pytest.approx((0.5, 1.05)) and heading.rate(2) == pytest.approx(0.5)
    assert heading.rate(3) == 0 and not heading.is_known(4)


def test_a_series_keeps_the_recent_past_and_starts_again_when_time_does():
    series = Series(1)
    for time in range(CAPACITY + 5):
        series.add(time, [2 * time])
    assert series.at(np.array([CAPACITY - 10.5, 1e9]))[:, 0] == pytest.approx((2 * CAPACITY - 21, 2 * CAPACITY + 8))
    series.add(0, [7])
    assert len(series) == 1 and series.at(np.array([5.0]))[0, 0] == 7


def test_false_matches_of_the_background_do_not_unsettle_what_is_known():
    world, controller, zooms = World(Scenario(speed=10 * DEGREE, **RIGS["together-worst"])), Following(), []
    boxes, random = true_boxes(world), np.random.default_rng(0)

    def eye(frame):
        seen, repeat = boxes(frame)
        if seen.background and frame.time > 4 and random.random() < 0.12:
            seen = replace(seen, background=seen.background._replace(x=0, y=0))
        zooms.append(controller.predictor.camera.belief.zoom)
        return seen, repeat

    fly(world, eye, controller, 14)
    assert zooms[120:] == pytest.approx([4] * len(zooms[120:]), rel=0.1)


def test_the_real_tracker_holds_a_small_target_under_a_burnt_in_crosshair():
    world = World(Scenario(path="weave", **RIGS["crosshair"]))
    trial = fly(world, tracked_boxes(world, Tracker("default", "onnxruntime")), Following(), 16)
    assert trial.in_view and trial.after(2).rms < 2
