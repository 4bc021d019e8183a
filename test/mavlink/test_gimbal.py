"""Steering a mount, and giving it up, against autopilots that behave as the real ones do."""

import math

import numpy as np
import pytest
from autopilot_support import MAVLINK, NEUTRAL, RC, REGION, RETRACT, SYSTEM, ArduPilot, Px4, wrap
from bridge_support import IDLE, STEP, seen, start  # noqa: F401
from mavlink_support import AUTOPILOT, CAMERA, STATION, peer  # noqa: F401

from siamfcpp_ros.estimate import State
from siamfcpp_ros.geometry.attitude import STILL, Rates
from siamfcpp_ros.mavlink.gimbal import Owner

TURN, CREEP = Rates(0.25, -0.125), Rates(1e-5, 0)


def with_beacon(peer):
    autopilot = ArduPilot(peer, options=1)
    autopilot.parameters["MNT1_SYSID_DFLT"] = 101
    return autopilot


AUTOPILOTS = {
    "beacon": with_beacon,
    "servo": ArduPilot,
    "plane": lambda peer: ArduPilot(peer, loop_rate=50),
    "siyi": lambda peer: ArduPilot(peer, mount_type=8, options=1, lag=1 / 1.5),
    "px4": Px4,
    "px4 with a MAVLink gimbal": lambda peer: Px4(peer, gimbal=154),
}


def steering(start, autopilot):
    companion = start(autopilot, steer_gimbal=True)
    companion.run(1.5)
    companion.view = seen(1)
    companion.run(0.7, TURN)
    assert autopilot.owner == CAMERA and autopilot.mode == (SYSTEM if autopilot.looks_at else MAVLINK)
    return companion


def commands(peer):
    kinds = "GIMBAL_MANAGER_SET_PITCHYAW", "GIMBAL_MANAGER_SET_ATTITUDE", "GLOBAL_POSITION_INT"
    return [message for kind in kinds for message in peer.heard(kind)]


def assert_stays_off_until_the_next_target(companion, peer):
    peer.forget()
    companion.run(0.5, TURN)
    assert not commands(peer) and CAMERA not in peer.holders()
    companion.view = seen(companion.view.target_id + 1)
    companion.run(0.7, TURN)
    assert bool(commands(peer)) == (companion.autopilot.mode != RETRACT)


@pytest.mark.parametrize("name", AUTOPILOTS)
def test_the_gimbal_turns_at_the_rate_asked_for_and_holds_when_the_node_dies(start, peer, name):
    autopilot = AUTOPILOTS[name](peer)
    autopilot.heading = 2.0
    companion = steering(start, autopilot)
    before = autopilot.camera.copy()
    companion.run(2, TURN)
    assert (autopilot.camera - before) / 2 == pytest.approx(TURN, abs=0.015) and not autopilot.refused
    before = autopilot.camera.copy()
    for step in range(1, 20):
        autopilot.step(companion.now + step)
    assert autopilot.camera == pytest.approx(before, abs=0.2 if name == "siyi" else 0.03)


@pytest.mark.parametrize("name", AUTOPILOTS)
def test_the_aim_holds_through_a_turn_and_a_dash(start, peer, name):
    companion = steering(start, autopilot := AUTOPILOTS[name](peer))
    companion.run(0.3, CREEP)
    before, errors = autopilot.camera[0], []
    autopilot.turn_rate, autopilot.pitch, autopilot.roll = math.radians(30), -0.4, 0.2
    companion.run(3, CREEP, lambda: errors.append(abs(wrap(autopilot.camera[0] - before))))
    assert (
        math.degrees(max(errors)) < (4 if name == "px4" else 1.5) and companion.bridge.gimbal.owner is not Owner.PILOT
    )


@pytest.mark.parametrize("stop", [math.pi, 2.0])
def test_the_yaw_stays_inside_its_stop_and_leaves_it_at_once(start, peer, stop):
    autopilot, yaws = ArduPilot(peer), []
    autopilot.yaw_stop = stop
    companion = steering(start, autopilot)
    autopilot.turn_rate = -0.5
    companion.run(3, Rates(1.5, 0), lambda: yaws.append(autopilot.yaw))
    assert min(yaws) > 0 and yaws[-1] == pytest.approx(stop, abs=0.15)
    autopilot.turn_rate = 0
    companion.run(0.5, Rates(-1, 0))
    assert autopilot.yaw < yaws[-1] - 0.3 and companion.bridge.gimbal.owner is not Owner.PILOT


def test_control_is_held_only_while_it_is_needed(start, peer):
    companion = steering(start, autopilot := ArduPilot(peer))
    companion.run(0.3)  # the follower has died
    before = autopilot.camera.copy()
    companion.run(1, Rates(math.nan, 1))
    assert autopilot.owner == (0, 0) and autopilot.camera == pytest.approx(before)
    companion.run(0.7, TURN)
    assert autopilot.owner == CAMERA and autopilot.locked
    companion.view = IDLE
    companion.run(0.1, STILL)
    assert autopilot.owner == (0, 0) and not autopilot.locked


def test_nothing_is_sent_without_control_or_an_attitude(start, peer, caplog):
    companion = start(steer_gimbal=True)
    companion.run(0.6, TURN)
    assert not peer.holders() and "until it reports its attitude" in caplog.text

    def report_and_refuse():
        peer.speaking_as(AUTOPILOT).gimbal_device_attitude_status_send(0, 0, 0, 32, [1, 0, 0, 0], 0, 0, 0, 0)
        peer.speaking_as(AUTOPILOT).command_ack_send(1001, 2, 0, 0, *CAMERA)

    companion.run(0.7, TURN, report_and_refuse)
    assert peer.holders() == [CAMERA, CAMERA] and not commands(peer)


TAKEOVERS = {
    "stick": (lambda autopilot: autopilot.move_stick(1400), RC),
    "retract": (ArduPilot.stow, RETRACT),
    "neutral": (lambda autopilot: autopilot.stow(NEUTRAL), NEUTRAL),
    "region of interest": (lambda autopilot: autopilot.aim(-1, -0.5, True, REGION), REGION),
    "DO_MOUNT_CONTROL": (lambda autopilot: autopilot.aim(-1, -0.5, False), MAVLINK),
    "locked pitch and yaw": (lambda autopilot: autopilot.aim(-1, -0.5, True), MAVLINK),
}


@pytest.mark.parametrize("takeover", TAKEOVERS)
@pytest.mark.parametrize(("name", "while_lost"), [("servo", False), ("siyi", False), ("servo", True)])
def test_the_pilot_takes_the_gimbal_and_keeps_it_until_the_next_target(start, peer, name, while_lost, takeover):
    companion = steering(start, autopilot := AUTOPILOTS[name](peer))
    if while_lost:
        companion.view = seen(1, State.LOST)
        companion.run(1.2, STILL)
    else:  # up to the last moment before our next command
        peer.forget()
        while not commands(peer):
            companion.run(STEP, TURN)
        companion.run(0.1 - STEP, TURN)
    act, mode = TAKEOVERS[takeover]
    act(autopilot)
    pitch = autopilot.target[1]
    companion.view = seen(1)
    companion.run(1.2, TURN)
    assert (autopilot.mode, autopilot.target[1], autopilot.owner) == (mode, pitch, (0, 0))
    assert any("handed over" in text for text in peer.texts())
    assert_stays_off_until_the_next_target(companion, peer)


@pytest.mark.parametrize("stick", [True, False], ids=["a stick", "a ground station"])
def test_the_pilot_wins_between_the_choice_of_a_target_and_our_first_command(start, peer, stick):
    companion = start(autopilot := ArduPilot(peer), steer_gimbal=True)
    companion.run(1.5)
    companion.view = seen(1, State.LOST)  # it was chosen on the last picture of a camera that is down
    companion.run(0.3, STILL)
    autopilot.move_stick(1400) if stick else peer.command(195, to=AUTOPILOT)
    companion.run(0.3, STILL)
    companion.view = seen(1)
    companion.run(0.7, TURN)
    assert not commands(peer) and autopilot.owner == (0, 0)
    assert_stays_off_until_the_next_target(companion, peer)


def test_a_stick_that_our_command_overrode_still_wins(start, peer):
    companion = steering(start, autopilot := ArduPilot(peer))
    autopilot.channels[0] = 1900  # the aircraft's own roll
    companion.run(0.2, TURN)
    assert companion.bridge.gimbal.owner is not Owner.PILOT
    autopilot.channels[6] = 1400
    companion.run(0.1, TURN)
    assert autopilot.mode == RC
    assert_stays_off_until_the_next_target(companion, peer)


@pytest.mark.parametrize("takeover", ["stick", "retract", "neutral"])
def test_a_takeover_that_our_command_crossed_is_repeated(start, peer, takeover):
    companion = steering(start, autopilot := ArduPilot(peer))
    act, mode = TAKEOVERS[takeover]
    act(autopilot)
    autopilot.send(285)
    autopilot.aim(0.2, 0, True)
    companion.run(0.1, TURN)
    assert autopilot.mode == mode


@pytest.mark.parametrize("takeover", TAKEOVERS)
def test_with_a_beacon_a_command_that_crosses_ours_is_not_overridden(start, peer, takeover):
    companion = steering(start, autopilot := with_beacon(peer))
    (act, mode), obey = TAKEOVERS[takeover], autopilot.on_message

    def just_before_ours(message, kind):
        if kind == "GLOBAL_POSITION_INT":
            act(autopilot)
            autopilot.on_message = obey
        obey(message, kind)

    autopilot.on_message = just_before_ours
    companion.run(1.4, TURN)
    assert autopilot.mode == mode and any("handed over" in text for text in peer.texts())
    assert_stays_off_until_the_next_target(companion, peer)


def test_no_beacon_is_sent_that_the_follow_mode_would_fly_to(start, peer):
    autopilot = with_beacon(peer)
    autopilot.parameters["FOLL_SYSID"] = 0
    steering(start, autopilot)
    assert not peer.heard("GLOBAL_POSITION_INT") and "Tracker: set FOLL_ENABLE to 0" in peer.texts()


def test_px4s_follow_mode_neither_gets_the_gimbal_nor_counts_as_the_pilot(start, peer):
    companion = steering(start, autopilot := Px4(peer))
    autopilot.select(autopilot.follow_mode)
    companion.run(1.5, STILL)
    assert autopilot.owner == CAMERA
    autopilot.select(autopilot.other_mode)
    companion.run(0.7, TURN)
    assert autopilot.owner == CAMERA and not peer.texts()


def test_a_command_that_we_overhear_takes_the_gimbal(start, peer):
    companion = steering(start, ArduPilot(peer))
    peer.command(195, to=(2, 1))
    companion.run(0.1, TURN)
    assert companion.bridge.gimbal.owner is not Owner.PILOT
    peer.command(195, to=AUTOPILOT)
    companion.settle()
    assert_stays_off_until_the_next_target(companion, peer)


@pytest.mark.parametrize("while_lost", [False, True])
@pytest.mark.parametrize("name", ["servo", "px4"])
def test_whoever_takes_control_keeps_it(start, peer, name, while_lost):
    companion = steering(start, autopilot := AUTOPILOTS[name](peer))
    companion.run(1.2 * while_lost, STILL)
    autopilot.owner = STATION
    companion.run(0.12, STILL if while_lost else TURN)
    assert autopilot.owner == STATION
    assert_stays_off_until_the_next_target(companion, peer)


def test_a_restarted_node_leaves_the_old_target_alone(start, peer):
    companion = start(ArduPilot(peer), view=seen(7), steer_gimbal=True)
    companion.run(2, TURN)
    assert not commands(peer) and not peer.holders()
    assert_stays_off_until_the_next_target(companion, peer)


def test_a_stowed_mount_stays_stowed(start, peer):
    autopilot = ArduPilot(peer)
    autopilot.stow()
    companion = start(autopilot, steer_gimbal=True)
    companion.run(1.5, TURN)  # a joystick
    companion.view = seen(1)
    companion.run(1, TURN)
    assert autopilot.mode == RETRACT and not peer.holders() and "it is stowed" in peer.texts()[-1]
    autopilot.hand_to_stick()
    assert_stays_off_until_the_next_target(companion, peer)


def test_a_passing_knock_is_not_a_takeover(start, peer):
    companion = steering(start, autopilot := ArduPilot(peer, mount_type=7, lag=0.1))
    autopilot.camera += np.radians([-10, 5])
    companion.run(2, TURN)
    assert companion.bridge.gimbal.owner is not Owner.PILOT and autopilot.camera[0] > 0.5
