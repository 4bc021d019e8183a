"""The protocol, against a pymavlink peer. Numbers are written out as MAVLink's common.xml gives them."""

import hashlib
import itertools
import math
import os
import socket

import numpy as np
import pytest
from mavlink_support import AUTOPILOT, CAMERA, STATION, Peer, eventually, free_port, mavlink, peer  # noqa: F401

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import NO_BOX, Box, State
from siamfcpp_ros.geometry.attitude import STILL, Rates
from siamfcpp_ros.mavlink.camera import Camera, View
from siamfcpp_ros.mavlink.gimbal import GimbalClient
from siamfcpp_ros.mavlink.link import Link, read_key

POINT, RECTANGLE, STOP, INTERVAL, REQUEST = 2004, 2005, 2010, 511, 512
ACCEPTED, BUSY, DENIED, UNSUPPORTED, FAILED = range(5)
SEEN = View(State.TRACKING, 1, Box(64, 120, 128, 60), (640, 480))
TURN = Rates(0.25, 0.125)
KEY = hashlib.sha256(b"open sesame").digest()


class Aircraft:
    """The MAVLink node's parts on a clock that the test moves, with the tracker's answers in the test's hands."""

    def __init__(self, peer, key=None):
        self.peer, self.link, self.now = peer, Link(peer.endpoint, *CAMERA, key), 0.0
        self.camera, self.gimbal = Camera(self.link, self, self.now), GimbalClient(self.link, 1, 0)
        self.view, self.asked, self.answers, self.attitudes = SEEN, [], [], []
        self._marks = itertools.count()
        self.camera.see(self.view, self.now)
        self.camera.tick(self.now)
        eventually(lambda: peer.heard("HEARTBEAT"))

    def choose(self, box, answer):
        self.asked.append(box)
        self.answers.append(answer)
        return True

    def stop(self, answer):
        return self.choose(None, answer)

    def settle(self):
        """Returns once each side has handled all that the other has sent."""
        self.peer.speaking_as((200, 1)).ping_send(0, 0, 0, 0)

        def pinged():
            messages = self.link.receive()
            for message in messages:
                self.camera.handle(message, self.now)
                self.attitudes += filter(None, [self.gimbal.handle(message, self.now)])
            return any(message.get_type() == "PING" for message in messages)

        eventually(pinged)
        self.link.mav.ping_send(0, mark := next(self._marks), 0, 0)
        eventually(lambda: mark in [ping.seq for ping in self.peer.heard("PING")])

    def run(self, seconds, rates=None):
        self.settle()
        for step in range(round(seconds * 100)):
            self.now += 0.01
            if self.view:
                self.camera.see(self.view, self.now)
            if rates:
                self.gimbal.steer(rates, self.now)
            self.camera.tick(self.now)
            self.gimbal.tick(self.now)
            if step % 20 == 0:
                self.settle()
        self.settle()

    def command(self, *values, **address):
        self.peer.forget()
        self.peer.command(*values, **address)
        self.settle()
        return [result for _, result in self.peer.results()]

    def take_gimbal(self):
        self.gimbal.see_target(1)
        self.run(0.02, TURN)
        self.peer.grant()
        self.run(0.02, TURN)

    def rates_sent(self):
        return [(each.yaw_rate, each.pitch_rate) for each in self.peer.heard("GIMBAL_MANAGER_SET_PITCHYAW")]


@pytest.fixture
def aircraft(peer):
    made = Aircraft(peer)
    yield made
    made.link.close()


def test_it_is_a_camera_that_announces_tracking(aircraft, peer):
    aircraft.run(3.5)
    beats = peer.heard("HEARTBEAT")
    assert len(beats) == 4
    assert (beats[0].type, beats[0].autopilot, beats[0].get_srcSystem(), beats[0].get_srcComponent()) == (30, 8, 1, 100)
    for request in (REQUEST, 259), (521, 1):
        assert aircraft.command(*request) == [ACCEPTED]
        (ack,), (information,) = peer.heard("COMMAND_ACK"), peer.heard("CAMERA_INFORMATION")
        assert (ack.target_system, ack.target_component) == STATION
        assert (information.flags, information.resolution_h, information.resolution_v) == (512 | 1024, 640, 480)
        assert math.isnan(information.focal_length) and bytes(information.model_name).startswith(b"SiamFC++")
    assert aircraft.command(522, 1) == [ACCEPTED] and peer.heard("CAMERA_SETTINGS")
    assert aircraft.command(REQUEST, 261) == aircraft.command(REQUEST, math.nan) == [DENIED]
    assert aircraft.command(2000) == [UNSUPPORTED]


@pytest.mark.parametrize(
    ("command", "box"),
    [
        ((RECTANGLE, 0.25, 0.5, 0.75, 0.625), (160, 240, 320, 60)),
        ((RECTANGLE, 0.75, 0.625, 0.25, 0.5, math.nan), (160, 240, 320, 60)),
        ((POINT, 0.25, 0.75, 0.05, 100), (160, 360, 0, 0)),
        ((POINT, 1, 1), (639, 479, 0, 0)),
        ((STOP,), None),
    ],
)
def test_a_command_is_acknowledged_once_the_tracker_answers(aircraft, peer, command, box):
    assert aircraft.command(*command) == aircraft.command(*command) == []  # the second is a retry
    assert aircraft.asked == [box]
    aircraft.answers[0](True, "")
    aircraft.settle()
    assert peer.results() == [(command[0], ACCEPTED)]


def test_command_int_is_taken_too(aircraft, peer):
    peer.speaking_as(STATION).command_int_send(*CAMERA, 0, RECTANGLE, 0, 0, 0, 0, 0.5, 0.5, 0, 0, 0)
    aircraft.settle()
    assert aircraft.asked == [(0, 0, 320, 240)]


@pytest.mark.parametrize(
    "command",
    [(POINT, math.nan, 0.5), (POINT, 320, 240), (RECTANGLE, -0.5, 0, 1, 1), (RECTANGLE, 0.5, 0.5, 0.5, 0.5)],
)
def test_a_place_outside_the_picture_is_denied(aircraft, command):
    assert aircraft.command(*command) == [DENIED] and not aircraft.asked


def test_the_pilot_hears_of_a_refusal_a_silent_tracker_and_a_missing_camera(aircraft, peer):
    aircraft.command(POINT, 0.5, 0.5)
    aircraft.answers[0](False, "nothing is there")
    aircraft.settle()
    assert peer.results() == [(POINT, DENIED)] and peer.heard("STATUSTEXT")[0].text == "Tracker: nothing is there"
    aircraft.command(STOP)
    aircraft.view = None
    aircraft.run(2.1)
    aircraft.answers[1](True, "too late")
    aircraft.settle()
    assert peer.results() == [(STOP, FAILED)]
    assert aircraft.command(POINT, 0.5, 0.5) == [BUSY]


def test_only_commands_addressed_to_it_are_obeyed(aircraft):
    for address in (2, 100), (0, 100), (0, 0), (1, 1), (1, 101):
        assert aircraft.command(POINT, 0.5, 0.5, to=address) == aircraft.command(REQUEST, 259, to=address) == []
    assert aircraft.command(400, 1, to=(1, 0)) == []  # arming, which is the autopilot's to answer
    assert aircraft.command(STOP, 101, to=(1, 0)) == [] and aircraft.command(STOP, 101) == [DENIED]
    assert not aircraft.asked
    aircraft.command(STOP, to=(1, 0))
    assert aircraft.asked == [None]


@pytest.mark.parametrize(("microseconds", "count"), [(500_000, 6), (33_333, 90), (0, 15), (1, 300), (-1, 0)])
def test_the_status_comes_at_the_rate_asked_for(aircraft, peer, microseconds, count):
    assert aircraft.command(INTERVAL, 275, microseconds) == [ACCEPTED]
    aircraft.run(3)
    assert len(peer.heard("CAMERA_TRACKING_IMAGE_STATUS")) == pytest.approx(count, abs=min(count, 1))
    assert aircraft.command(INTERVAL, 275, math.nan) == aircraft.command(INTERVAL, 30, 1000) == [DENIED]


def test_the_status_shows_the_box_only_while_there_is_one(aircraft, peer):
    def status(view):
        aircraft.camera.see(view, 0)
        aircraft.command(REQUEST, 275)
        (sent,) = peer.heard("CAMERA_TRACKING_IMAGE_STATUS")
        corners = sent.rec_top_x, sent.rec_top_y, sent.rec_bottom_x, sent.rec_bottom_y
        return pytest.approx((sent.tracking_status, sent.tracking_mode, sent.target_data, *corners), nan_ok=True)

    unknown = [math.nan] * 4
    assert status(SEEN) == (1, 2, 4, 0.1, 0.25, 0.3, 0.375)
    assert status(View(State.COASTING, 1, Box(-32, 420, 96, 99), SEEN.size)) == (1 | 8, 2, 4, 0, 0.875, 0.1, 1)
    assert status(View(State.LOST, 1, NO_BOX, SEEN.size)) == (0, 0, 0, *unknown)
    status(SEEN)
    assert status(View()) == (0, 0, 0, *unknown)
    assert status(View()) == (2, 0, 0, *unknown)


def test_rates_are_sent_only_with_control_and_end_in_zero(aircraft, peer):
    aircraft.run(1, STILL)
    assert not peer.heard("COMMAND_LONG")
    aircraft.run(0.3, TURN)
    peer.grant(DENIED)
    aircraft.run(0.4, TURN)
    assert peer.holders() == [CAMERA, CAMERA] and not aircraft.rates_sent()
    peer.grant()
    aircraft.run(0.1, TURN)
    sent = peer.heard("GIMBAL_MANAGER_SET_PITCHYAW")[-1]
    assert (sent.target_system, sent.target_component, sent.flags) == (*AUTOPILOT, 4 | 8 | 32)
    assert (sent.yaw_rate, sent.pitch_rate) == TURN and math.isnan(sent.yaw) and math.isnan(sent.pitch)
    aircraft.run(0.18)  # the follower has died
    assert aircraft.rates_sent()[-1] == STILL
    aircraft.run(1)
    assert peer.holders()[2:] == [(-3, -3)]
    peer.grant()  # of the release
    peer.forget()
    aircraft.run(1, Rates(math.nan, 1))
    assert not aircraft.rates_sent() and not peer.holders()


def test_px4_gets_the_rates_as_set_attitude(aircraft, peer):
    peer.speaking_as(AUTOPILOT).heartbeat_send(2, 12, 0, 0, 4)
    aircraft.take_gimbal()
    sent = peer.heard("GIMBAL_MANAGER_SET_ATTITUDE")[-1]
    assert (sent.angular_velocity_z, sent.angular_velocity_y) == TURN and np.isnan(sent.q).all()
    assert not aircraft.rates_sent()


@pytest.mark.parametrize("next_ids", [[2], [0, 1]], ids=["same tracker", "restarted tracker"])
@pytest.mark.parametrize("while_lost", [False, True])
def test_a_pilot_who_takes_the_gimbal_keeps_it_until_the_next_target(aircraft, peer, while_lost, next_ids):
    aircraft.take_gimbal()
    peer.speaking_as(AUTOPILOT).gimbal_manager_status_send(0, 0, 1, *STATION, 0, 0)  # sent before the grant
    aircraft.run(1.5, STILL if while_lost else TURN)
    assert not peer.heard("STATUSTEXT")
    peer.speaking_as(AUTOPILOT).gimbal_manager_status_send(0, 0, 1, *STATION, 0, 0)
    aircraft.settle()
    peer.forget()
    aircraft.run(1, TURN)
    assert not aircraft.rates_sent() and not peer.holders()
    for target_id in next_ids:
        aircraft.gimbal.see_target(target_id)
    aircraft.run(0.1, TURN)
    assert peer.holders() == [CAMERA]


def test_the_attitude_keeps_its_signs_and_is_against_the_aircrafts_nose(aircraft, peer):
    # Yaw 0.6 about down, then pitch -0.4 about right.
    cy, sy, cp, sp = math.cos(0.3), math.sin(0.3), math.cos(-0.2), math.sin(-0.2)
    q = [cy * cp, -sy * sp, cy * sp, sy * cp]
    for sender, flags, heading in [
        ((1, 154), 32, math.nan),
        ((1, 154), 64 | 16, 0.5),
        ((1, 154), 64 | 16, math.nan),
        ((1, 154), 16, 0),
        ((2, 154), 32, 0),
        ((1, 171), 32, 0),
    ]:
        peer.speaking_as(sender).gimbal_device_attitude_status_send(0, 0, 0, flags, q, 0, 0, 0, 0, heading)
    aircraft.settle()
    assert np.array(aircraft.attitudes) == pytest.approx(np.array([(0.6, -0.4, 0), (0.1, -0.4, 0)]), abs=1e-6)


def test_with_a_key_it_signs_and_obeys_only_what_is_signed_once(peer, caplog):
    peer.connection.setup_signing(KEY, link_id=0)
    aircraft, mav = Aircraft(peer, KEY), peer.speaking_as(STATION)
    assert peer.heard("HEARTBEAT")[0].get_signed()

    def packet(key, ahead=0):
        other = mavlink.MAVLink(None, *STATION)
        other.signing.secret_key, other.signing.sign_outgoing = key, key is not None
        other.signing.timestamp = mav.signing.timestamp + ahead
        return other.command_long_encode(*CAMERA, STOP, 0, *[0] * 7).pack(other)

    for wrong in packet(None), packet(bytes(32), ahead=10**9):
        peer.connection.write(wrong)
    aircraft.settle()
    assert not aircraft.asked and "another key" in caplog.text
    signed = packet(KEY)
    for _ in range(2):
        peer.connection.write(signed)
        aircraft.settle()
        aircraft.answers[-1](True, "")
    assert aircraft.asked == [None]
    aircraft.link.close()


@pytest.mark.parametrize("text", ["open sesame", "\ufeffopen sesame\r\n\r\n", f" {KEY.hex().upper()}\n"])
def test_a_key_is_a_passphrase_or_hexadecimal(tmp_path, text):
    (tmp_path / "key").write_text(text, encoding="utf-8")
    assert read_key(tmp_path / "key") == KEY


@pytest.mark.parametrize("content", [None, b"", b"\n", b"title\nsecret", b"\xff\xfe"])
def test_a_key_that_cannot_be_read_never_means_no_signing(tmp_path, content):
    if content is not None:
        (tmp_path / "key").write_bytes(content)
    with pytest.raises(UserError, match="signing key"):
        read_key(tmp_path / "key")


@pytest.mark.parametrize("endpoint", ["", "14550", "udp:127.0.0.1", "udpin:127.0.0.1:70000", "flight.tlog"])
def test_an_endpoint_is_named_in_full(endpoint):
    with pytest.raises(UserError, match="udpin:ADDRESS:PORT"):
        Link(endpoint, *CAMERA)


def test_line_noise_is_passed_over(aircraft, peer):
    random = np.random.default_rng(0)
    for _ in range(30):
        peer.connection.write(random.bytes(random.integers(1, 300)))
    peer.connection.write(bytes(300))
    assert aircraft.command(REQUEST, 259) == [ACCEPTED] and not aircraft.asked


def heartbeat():
    mav = mavlink.MAVLink(None, *STATION)
    return mav.heartbeat_encode(6, 8, 0, 0, 4).pack(mav)


def test_udpin_answers_whoever_calls():
    port = free_port()
    link, caller = Link(f"udpin:127.0.0.1:{port}", *CAMERA), Peer(f"udpout:127.0.0.1:{port}")
    caller.connection.write(heartbeat())
    eventually(link.receive)
    link.say("hello")
    assert eventually(lambda: caller.heard("STATUSTEXT"))[0].text == "hello"
    link.close()
    caller.connection.close()


def test_tcp_is_opened_when_it_appears_and_again_when_it_drops(caplog):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        link = Link(f"tcp:127.0.0.1:{server.getsockname()[1]}", *CAMERA)
        assert "is not open" in caplog.text
        server.listen()
        server.setblocking(False)

        def accepted():
            link.receive()
            try:
                return server.accept()[0]
            except BlockingIOError:
                return None

        for _ in range(2):
            with eventually(accepted) as connection:
                connection.send(heartbeat())
                assert eventually(link.receive)[0].get_type() == "HEARTBEAT"
        link.close()


def test_a_serial_port_works_both_ways():
    pytest.importorskip("serial")
    ours, theirs = os.openpty()
    link = Link(f"{os.ttyname(theirs)},57600", *CAMERA)
    os.write(ours, heartbeat())
    assert eventually(link.receive)[0].get_type() == "HEARTBEAT"
    link.say("hello")
    assert mavlink.MAVLink(None).parse_buffer(os.read(ours, 100))[0].text == "hello"
    link.close()
    os.close(ours)
    os.close(theirs)
