"""FOLLOW_TARGET's gate, its altitude and its end, and the target's place for the ground station."""

import dataclasses
import hashlib
import math

import numpy as np
import pytest
from autopilot_support import HOME, ArduPilot, Px4, geodetic, local
from bridge_support import IDLE, REQUEST, seen, start  # noqa: F401
from mavlink_support import peer  # noqa: F401

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import State
from siamfcpp_ros.mavlink.follow_me import FollowMeSettings
from siamfcpp_ros.mavlink.target import TargetPlace

GATE = FollowMeSettings()


def flying(start, autopilot, follow_me=GATE, **settings):
    companion = start(autopilot, follow_me=follow_me, **settings)
    companion.bridge.status.can_locate = True
    companion.run(1)
    companion.view = seen(1)
    return companion


def drive(companion, seconds, north=20.0, **changes):
    """A target that drives east at 5 m/s, seen 0.2 s late. Returns what was sent meanwhile."""

    def locate():
        time = companion.now - 0.2
        place = TargetPlace(time, *geodetic(north, 5 * time), HOME[2], 0.0, 5.0, 2.0, 1.5, 1.0)
        if companion.view.state is State.TRACKING:
            companion.bridge.locate(dataclasses.replace(place, **changes), companion.now)

    companion.peer.forget()
    companion.run(seconds, each=locate)
    return companion.peer.heard("FOLLOW_TARGET")


def test_the_target_is_sent_as_it_is_now_from_another_system_and_nothing_flies_the_aircraft(start, peer):
    peer.connection.setup_signing(key := hashlib.sha256(b"key").digest(), link_id=0)
    companion = flying(start, ArduPilot(peer), key=key)
    sent = drive(companion, 2)
    last = sent[-1]
    assert 12 <= len(sent) <= 15 and (last.get_srcSystem(), last.est_capabilities, last.get_signed()) == (200, 3, True)
    assert local(last) == pytest.approx((20, 5 * last.timestamp / 1000), abs=0.05)
    assert (last.alt, *last.vel) == (HOME[2], 0, 5, 0)
    kinds = {message.get_type() for message in peer.everything()}
    assert not any(kind.startswith(("SET_", "RC_", "MANUAL", "PARAM_SET")) for kind in kinds)
    assert {each.command for each in peer.everything() if each.get_type() == "COMMAND_LONG"} == {511}


def test_it_is_off_by_default_and_never_shares_the_aircrafts_id(start, peer):
    assert not drive(flying(start, ArduPilot(peer), None), 2)
    with pytest.raises(UserError, match="follow_me_system_id"):
        start(follow_me=FollowMeSettings(system_id=1))


@pytest.mark.parametrize("changes", [{"speed_error": 10.0}, {"east_speed": math.nan}])
def test_an_unknown_velocity_is_both_nan_and_unflagged(start, peer, changes):
    last = drive(flying(start, Px4(peer)), 1, **changes)[-1]
    assert last.est_capabilities == 1 and np.isnan(last.vel).all() and local(last)[0] == pytest.approx(20, abs=0.05)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"north": 101}, "too far"),
        ({"north_speed": 15.0}, "too fast"),
        ({"horizontal_error": 8.0}, "too uncertain"),
        ({"horizontal_error": math.nan}, "too uncertain"),
        ({"altitude": math.nan}, "not located"),
        ({"latitude": math.nan}, "not located"),
        ({"time": -5.0}, "not located"),
    ],
)
def test_a_target_outside_the_gate_is_not_sent_and_the_pilot_is_told_why(start, peer, changes, reason):
    companion = flying(start, ArduPilot(peer))
    assert not drive(companion, 1.5, **changes) and reason in peer.texts()[-1]
    assert drive(companion, 1)


def test_nothing_is_sent_while_another_aircraft_would_follow_it(start, peer):
    companion = flying(start, ArduPilot(peer))
    peer.speaking_as((2, 1)).heartbeat_send(2, 12, 129, 8 << 24 | 4 << 16, 4)
    assert not drive(companion, 2) and "another aircraft" in peer.texts()[-1]


@pytest.mark.parametrize(("kind", "follow_mode"), [(ArduPilot, 23), (Px4, 8 << 24 | 4 << 16)])
def test_the_targets_altitude_never_sinks_while_the_aircraft_follows(start, peer, kind, follow_mode):
    companion = flying(start, autopilot := kind(peer))
    other_mode, autopilot.flight_mode = autopilot.flight_mode, follow_mode
    sent = drive(companion, 1.5, altitude=HOME[2] + 2) + drive(companion, 1, altitude=HOME[2] - 30)
    sent += drive(companion, 1, altitude=HOME[2] + 30)
    companion.view = seen(2)
    sent += drive(companion, 1.5)
    assert np.diff([each.alt for each in sent]).min() == 0 and HOME[2] + 2.5 < sent[-1].alt < HOME[2] + 3.2
    autopilot.flight_mode = other_mode
    assert drive(companion, 1.5, altitude=HOME[2] - 30)[-1].alt == HOME[2]


@pytest.mark.parametrize("view", [seen(1, State.COASTING), seen(1, State.LOST), IDLE], ids=["coasting", "lost", "idle"])
def test_a_loss_ends_with_a_target_that_stands_still(start, peer, view):
    companion = flying(start, ArduPilot(peer))
    before = drive(companion, 1.5)[-1]
    companion.view = view
    sent = drive(companion, 2.2)
    assert sent and all(each.vel == [0, 0, 0] and each.est_capabilities == 3 for each in sent)
    assert len({(each.lat, each.lon, each.alt) for each in sent}) == 1
    assert np.linalg.norm(local(sent[0]) - local(before)) < 3.5 and sent[0].timestamp - before.timestamp < 700
    assert any(text.startswith("Follow-me") for text in peer.texts()) and not drive(companion, 0.5)


def test_a_dead_tracker_or_a_stopping_node_ends_with_a_standstill_too(start, peer):
    companion = flying(start, ArduPilot(peer))
    drive(companion, 1.5)
    companion.view = None
    companion.run(1.3)
    assert peer.heard("FOLLOW_TARGET")[-1].vel == [0, 0, 0]
    companion.view = seen(2)
    assert drive(companion, 1.5)[-1].vel == [0, 5, 0]
    companion.bridge.close(companion.now)
    assert peer.heard("FOLLOW_TARGET")[-1].vel == [0, 0, 0]


@pytest.mark.parametrize("loss", ["lost", "too far"])
@pytest.mark.parametrize(("seconds", "resumes"), [(0.2, True), (2.5, True), (3.5, False)])
def test_after_a_long_loss_only_the_operator_resumes(start, peer, loss, seconds, resumes):
    companion = flying(start, ArduPilot(peer))
    drive(companion, 1.5)
    companion.view = seen(1, State.LOST if loss == "lost" else State.TRACKING)
    assert bool(drive(companion, seconds, north=150)) == (seconds > 0.5)
    assert ("choose the target again" in "".join(peer.texts())) != resumes
    companion.view = seen(1)
    assert any(each.vel[1] for each in drive(companion, 1.5)) == resumes
    companion.view = seen(2)
    assert drive(companion, 1)[-1].vel[1]


def test_a_restarted_node_does_not_follow_the_old_target(start, peer):
    companion = start(ArduPilot(peer), view=seen(1), follow_me=GATE)
    assert "choose the target again" in "".join(companion.settle() or peer.texts()) and not drive(companion, 2.5)


def test_the_ground_station_gets_the_place_while_it_is_known(start, peer):
    companion = flying(start, ArduPilot(peer), None)
    assert not peer.heard("CAMERA_TRACKING_GEO_STATUS")
    drive(companion, 1.2, north=30)
    status = peer.heard("CAMERA_TRACKING_GEO_STATUS")[-1]
    north, east = local(status)
    assert (status.tracking_status, status.alt, status.h_acc, status.vel_n, status.vel_e) == (1, HOME[2], 2, 0, 5)
    assert (north, status.dist, status.hdg) == pytest.approx((30, math.hypot(30, east, 40), math.pi / 2), abs=0.05)
    companion.run(2.5)
    assert [each.tracking_status for each in peer.heard("CAMERA_TRACKING_GEO_STATUS")][-2:] == [1, 0]
    companion.command(REQUEST, 259)
    assert peer.heard("CAMERA_INFORMATION")[0].flags & 2048
