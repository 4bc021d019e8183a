"""Follow-me, judged by where the aircraft goes. The locator here is a careless one, which takes the ground as flat."""

import dataclasses
import hashlib
import math

import numpy as np
import pytest
from autopilot_support import HOME, ArduPilot, Px4, geodetic, local
from bridge_support import REQUEST, start  # noqa: F401
from mavlink_support import STATION, peer  # noqa: F401

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box, State
from siamfcpp_ros.mavlink.follow_me.consent import TRANSITIONS, Cue, FollowMeSettings, Phase
from siamfcpp_ros.mavlink.target import TargetPlace, TargetView

both = pytest.mark.parametrize("kind", [ArduPilot, Px4])
SOUTH, EAST = np.array([-1.0, 0]), np.array([0, 1.0])


class Flight:
    """The aircraft hovers at 40 m and faces a car that stands 30 m south of it."""

    def __init__(self, start, autopilot, **settings):
        self._start, self.autopilot, self.peer = start, autopilot, autopilot.peer
        self._settings = {"follow_me": FollowMeSettings(), "step": 0.055, **settings}
        autopilot.heading = math.pi
        self.car, self.velocity, self.wanted = 30 * SOUTH, np.zeros(2), np.zeros(2)
        self.state, self.target_id, self.changes, self.zoom = State.TRACKING, 1, {}, 1
        self.slope, self.believed_ground, self.is_carried = 0.0, 0.0, False
        self.path, self.stand_offs, self.random = [], [], np.random.default_rng(0)
        self.companion = start(autopilot, **self._settings)

    def restart(self):
        self.companion.link.close()
        self.peer.forget()
        self.companion = self._start(self.autopilot, now=self.companion.now, **self._settings)

    @property
    def height(self):
        """Over the car."""
        return -self.autopilot.position[2] - self.slope * max(-self.car[0] - 30, 0)

    @property
    def said(self):
        return [text for text in self.peer.texts() if text.startswith("Follow-me") and "leave the" not in text][-1]

    def run(self, seconds):
        """Returns the farthest that the aircraft got meanwhile."""
        self.path, before = [], self.autopilot.position.copy()
        self.companion.run(seconds, each=self._see)
        return np.linalg.norm(np.array(self.path) - before, axis=1).max()

    def follow(self, velocity=(0, 0), seconds=0.5):
        self.run(3.5)
        self.autopilot.select(self.autopilot.follow_mode)
        self.run(0.3)
        self.wanted = np.array(velocity, float)
        return self.run(seconds)

    def unattended(self, seconds):
        """The node is dead. Returns how far the aircraft got."""
        before = self.autopilot.position.copy()
        for _ in range(round(seconds / 0.1)):
            self.companion.now += 0.1
            self.autopilot.step(self.companion.now)
        return np.linalg.norm(self.autopilot.position - before)

    def _see(self):
        companion, aircraft, step = self.companion, self.autopilot.position, self.companion.step
        change = self.wanted - self.velocity
        self.velocity += change / max(np.linalg.norm(change) / (2 * step), 1)
        if self.is_carried:
            self.velocity = self.autopilot.velocity[:2].copy()
        level = self.car - aircraft[:2]
        self.car = self.car + self.velocity * step
        self.path.append(aircraft.copy())
        self.stand_offs.append(np.linalg.norm(level))

        distance, ahead = math.hypot(*level, self.height), level / max(np.linalg.norm(level), 1e-9)
        course = self.velocity / np.linalg.norm(self.velocity) if self.velocity.any() else SOUTH
        along, across = abs(course @ ahead), abs(course[0] * ahead[1] - course[1] * ahead[0])
        depth = (1.4 * np.linalg.norm(level) + (4.5 * along + 1.8 * across) * self.height) / distance
        focal_length = 550 * self.zoom
        size = np.array([4.5 * across + 1.8 * along, depth]) * focal_length / distance * self.random.normal(1, 0.04, 2)
        companion.view = TargetView(self.state, self.target_id, Box(300, 200, *size), (640, 480), focal_length)
        companion.bridge.see(companion.view, companion.now)
        if self.state is State.TRACKING:
            scale = (-aircraft[2] - self.believed_ground) / self.height
            velocity = self.autopilot.velocity[:2] * (1 - scale) + self.velocity * scale + self.random.normal(0, 0.5, 2)
            where = geodetic(*aircraft[:2] + level * scale + self.random.normal(0, 0.15, 2))
            place = TargetPlace(companion.now - step, *where, HOME[2] + self.believed_ground, *velocity, 2.0, 1.5, 1.0)
            companion.bridge.locate(dataclasses.replace(place, **self.changes), companion.now)


def test_following_begins_only_by_selecting_the_mode_while_ready():
    assert [key for key, phase in TRANSITIONS.items() if phase is Phase.FOLLOWING] == [(Phase.READY, Cue.FOLLOW_MODE)]
    for phase in Phase.BRAKING, Phase.HOLDING:
        ways_out = {cue for (old, cue), new in TRANSITIONS.items() if old is phase and new is not Phase.HOLDING}
        assert ways_out == {Cue.OTHER_MODE}


@both
def test_it_follows_round_corners_at_its_height_and_the_place_never_jumps(start, peer, kind):
    peer.connection.setup_signing(key := hashlib.sha256(b"key").digest(), link_id=0)
    flight = Flight(start, kind(peer), key=key)
    flight.follow(5 * SOUTH, 8)
    flight.autopilot.home = 40  # DO_SET_HOME
    for flight.wanted in 5 * EAST, -5 * SOUTH:
        assert flight.run(8) > 25
    assert flight.said == "Follow-me: following" and 21 < min(flight.stand_offs) < max(flight.stand_offs) < 45
    assert flight.height == pytest.approx(40, abs=0.05)
    sent = [each for each in peer.heard("FOLLOW_TARGET") if math.isfinite(each.alt)]
    speeds = np.diff([local(each) for each in sent], axis=0) / np.diff(
        [[each.timestamp / 1000] for each in sent], axis=0
    )
    assert np.abs(np.diff(speeds, axis=0)).max() < 1.5 and all(each.get_signed() for each in sent)
    kinds = {message.get_type() for message in peer.everything()}
    assert not any(kind.startswith(("SET_", "RC_", "MANUAL", "PARAM_SET")) for kind in kinds)
    assert {each.command for each in peer.heard("COMMAND_LONG")} == {511, 512}
    assert sum(len(each.get_msgbuf()) - 13 for each in peer.heard("FOLLOW_TARGET")) / 24 < 500  # for the radio


def test_it_is_off_by_default_and_never_shares_the_aircrafts_id(start, peer):
    assert Flight(start, ArduPilot(peer), follow_me=None).follow(5 * SOUTH, 2) == 0 and not peer.heard("FOLLOW_TARGET")
    with pytest.raises(UserError, match="follow_me_system_id"):
        start(follow_me=FollowMeSettings(system_id=1))


@both
def test_a_parked_target_with_a_noisy_velocity_leaves_it_still(start, peer, kind):
    flight = Flight(start, kind(peer))
    assert flight.follow(seconds=6) < 0.1 and flight.said == "Follow-me: following"


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("car", 101 * SOUTH, "too far"),
        ("car", 85 * SOUTH, "FOLL_DIST_MAX"),
        ("car", 3 * SOUTH, "too close"),
        ("believed_ground", 38, "too low"),
        ("state", State.COASTING, "not seen"),
        ("changes", {"north_speed": 16.0}, "too fast"),
        ("changes", {"horizontal_error": 8.0}, "too uncertain"),
        ("changes", {"horizontal_error": math.nan}, "too uncertain"),
        ("changes", {"altitude": math.nan}, "not located"),
        ("changes", {"time": -5.0}, "not located"),
    ],
)
def test_a_mode_selected_while_it_waits_never_becomes_a_departure(start, peer, name, value, reason):
    flight = Flight(start, ArduPilot(peer))
    usual = getattr(flight, name)
    setattr(flight, name, value)
    flight.follow()
    setattr(flight, name, usual)
    flight.run(2)
    assert flight.said.startswith("Follow-me off") and reason in flight.said and not peer.heard("FOLLOW_TARGET")


def test_others_on_the_link_and_px4s_turn_to_the_south_hold_it_back(start, peer):
    flight = Flight(start, Px4(peer))
    flight.autopilot.heading = 0
    flight.run(3)
    assert "turn the nose south" in flight.said
    peer.speaking_as((2, 1)).heartbeat_send(2, 12, 129, Px4.follow_mode, 4)
    flight.run(1.5)
    assert "another aircraft" in flight.said
    peer.speaking_as(STATION).follow_target_send(0, 1, 1, 1, 0, *[[0] * 3] * 2, [0] * 4, *[[0] * 3] * 2, 0)
    flight.run(1.5)
    assert "ground station" in flight.said


BREAKS = {
    "a new target": lambda flight: (setattr(flight, "target_id", 2), setattr(flight, "car", flight.car + 60 * EAST)),
    "target jumped": lambda flight: setattr(flight, "car", flight.car + 15 * EAST),
    "target not seen": lambda flight: (
        setattr(flight, "state", State.LOST),
        flight.run(1),
        setattr(flight, "state", State.TRACKING),
    ),
    "too uncertain": lambda flight: (
        flight.changes.update(horizontal_error=15.0),
        flight.run(1),
        flight.changes.clear(),
    ),
    "has just started": Flight.restart,
    "link was broken": lambda flight: flight.unattended(2),  # the node has stalled
}


@both
@pytest.mark.parametrize("reason", BREAKS)
def test_after_a_break_nothing_moves_until_the_mode_is_selected_again(start, peer, kind, reason):
    flight = Flight(start, autopilot := kind(peer))
    flight.follow(2 * SOUTH, 3)
    BREAKS[reason](flight)
    assert flight.run(6) < 12 and flight.run(1) < 0.3 and flight.height == pytest.approx(40, abs=0.05)
    assert flight.said.startswith("Follow-me off") and reason in flight.said
    autopilot.select(autopilot.other_mode)
    flight.run(2)
    autopilot.select(autopilot.follow_mode)
    assert 2 < flight.run(4) < 12 and flight.height == pytest.approx(40, abs=0.05)


@both
def test_a_loss_at_speed_ends_at_the_stand_off(start, peer, kind):
    flight = Flight(start, kind(peer))
    flight.follow(8 * SOUTH, 12)
    flight.state, flight.wanted, flight.velocity = State.LOST, np.zeros(2), np.zeros(2)
    flight.run(8)
    assert min(flight.stand_offs) > 28 and flight.stand_offs[-1] < 36


def test_a_brief_loss_a_zoom_and_a_quick_change_of_mode_are_ridden_through(start, peer):
    flight = Flight(start, autopilot := ArduPilot(peer))
    flight.follow(3 * SOUTH, 5)
    flight.state = State.COASTING
    flight.run(0.3)
    flight.state, flight.zoom, flight.changes = State.TRACKING, 3, {"horizontal_error": 10.0}
    flight.run(1)
    flight.changes = {}
    flight.run(1.5)
    autopilot.select(autopilot.other_mode)
    flight.run(1)
    autopilot.select(autopilot.follow_mode)  # it still has the old place
    flight.stand_offs.clear()
    assert flight.run(5) > 8 and flight.said == "Follow-me: following" and min(flight.stand_offs) > 30


@both
def test_after_a_broken_link_the_pilot_is_told_and_nothing_stale_is_sent(start, peer, kind):
    flight = Flight(start, autopilot := kind(peer))
    flight.follow(5 * SOUTH, 5)
    autopilot.is_cut_off = True
    flight.run(10)
    peer.forget()
    autopilot.is_cut_off = False
    flight.run(2)
    assert flight.said.startswith("Follow-me off") and not peer.heard("FOLLOW_TARGET")


@both
def test_a_stopping_node_brakes_the_aircraft_first(start, peer, kind):
    flight = Flight(start, kind(peer))
    flight.follow(5 * SOUTH, 5)
    while not flight.companion.bridge.wind_down(flight.companion.now):
        flight.run(0.2)
    assert flight.unattended(5) < 1


def test_px4_is_left_no_old_place_to_fly_to(start, peer):
    flight = Flight(start, autopilot := Px4(peer))
    flight.follow(3 * SOUTH, 3)
    while math.isfinite(autopilot.last_message.alt):  # that is so for one step of the node's
        flight.run(flight.companion.step)
    autopilot.select(autopilot.other_mode)
    autopilot.position, autopilot.velocity = autopilot.position + 35, np.zeros(3)
    autopilot.select(autopilot.follow_mode)
    assert flight.unattended(3) == 0


@both
def test_it_stops_before_rising_ground_takes_two_fifths_of_its_clearance(start, peer, kind):
    flight = Flight(start, kind(peer))
    flight.slope = 0.15
    flight.follow(5 * SOUTH)
    while flight.said == "Follow-me: following":
        flight.run(0.5)
        assert flight.height > 0.6 * 40 and min(flight.stand_offs) > 0.6 * 30
    assert "too close" in flight.said and flight.height < 0.8 * 40


def test_ground_that_the_locator_misjudges_does_not_move_it_and_tall_trees_stop_it(start, peer):
    flight = Flight(start, autopilot := ArduPilot(peer))
    flight.follow(2 * SOUTH, 3)
    flight.wanted = np.zeros(2)
    flight.run(6)
    for flight.believed_ground in range(1, 9):
        assert flight.run(0.3) < 0.3 and flight.said == "Follow-me: following"
    autopilot.ground_range = lambda: 25
    assert flight.run(2) < 1 and "ground too close" in flight.said


def test_it_stops_before_a_target_that_comes_at_it_takes_two_fifths_of_its_stand_off(start, peer):
    flight = Flight(start, ArduPilot(peer))
    flight.follow()
    flight.velocity = flight.wanted = -8 * SOUTH
    while flight.said == "Follow-me: following":
        flight.run(0.11)
    assert "target too close" in flight.said and min(flight.stand_offs) > 0.6 * 30


@both
@pytest.mark.parametrize(("speed", "farthest"), [(0, 0.5), (5, 15)])
def test_its_own_shadow_does_not_lead_it_away(start, peer, kind, speed, farthest):
    flight = Flight(start, kind(peer))
    flight.is_carried, flight.autopilot.velocity[1] = True, speed
    assert flight.follow(seconds=9) < farthest and np.linalg.norm(flight.autopilot.velocity) < 0.3


def test_a_crosshair_that_the_tracker_slips_onto_is_found_out(start, peer):
    flight = Flight(start, ArduPilot(peer))
    flight.follow(5 * SOUTH, 7)
    flight.is_carried = True
    assert flight.run(16) < 50 and "target moves with aircraft" in flight.said


def test_the_ground_station_gets_the_place_while_it_is_known(start, peer):
    companion = start(ArduPilot(peer))
    companion.bridge.status.can_locate = True
    companion.run(1)
    assert not peer.heard("CAMERA_TRACKING_GEO_STATUS")
    place = *geodetic(30, 0), HOME[2], 0.0, 5.0, 2.0, 1.5, 1.0
    companion.run(1.2, each=lambda: companion.bridge.locate(TargetPlace(companion.now, *place), companion.now))
    status = peer.heard("CAMERA_TRACKING_GEO_STATUS")[-1]
    assert (status.tracking_status, status.alt, status.h_acc, status.vel_n, status.vel_e) == (1, HOME[2], 2, 0, 5)
    assert (local(status)[0], status.dist, status.hdg) == pytest.approx((30, 50, math.pi / 2), abs=0.05)
    companion.run(2.5)
    assert [each.tracking_status for each in peer.heard("CAMERA_TRACKING_GEO_STATUS")][-2:] == [1, 0]
    companion.command(REQUEST, 259)
    assert peer.heard("CAMERA_INFORMATION")[0].flags & 2048
