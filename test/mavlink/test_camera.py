"""The camera protocol, against a pymavlink peer. Numbers are written out as MAVLink's common.xml gives them."""

import math
from types import SimpleNamespace

import pytest
from bridge_support import (  # noqa: F401
    ACCEPTED,
    BUSY,
    DENIED,
    FAILED,
    INTERVAL,
    POINT,
    RECTANGLE,
    REQUEST,
    STOP,
    UNSUPPORTED,
    seen,
    start,
)
from mavlink_support import CAMERA, STATION, peer  # noqa: F401

from siamfcpp_ros.estimate import NO_BOX, Box, State
from siamfcpp_ros.mavlink.target import TargetView

SEEN = seen()


@pytest.fixture
def companion(start):
    return start(view=SEEN)


def test_it_is_a_camera_that_announces_tracking(companion, peer):
    companion.run(3.5)
    beats = peer.heard("HEARTBEAT")
    assert len(beats) == 4
    assert (beats[0].type, beats[0].autopilot, beats[0].get_srcSystem(), beats[0].get_srcComponent()) == (30, 8, 1, 100)
    for request in (REQUEST, 259), (521, 1):
        assert companion.command(*request) == [ACCEPTED]
        (ack,), (information,) = peer.heard("COMMAND_ACK"), peer.heard("CAMERA_INFORMATION")
        assert (ack.target_system, ack.target_component) == STATION
        assert (information.flags, information.resolution_h, information.resolution_v) == (512 | 1024, 640, 480)
        assert math.isnan(information.focal_length) and bytes(information.model_name).startswith(b"SiamFC++")
    assert companion.command(522, 1) == [ACCEPTED] and peer.heard("CAMERA_SETTINGS")
    assert companion.command(REQUEST, 261) == companion.command(REQUEST, math.nan) == [DENIED]
    assert companion.command(2000) == [UNSUPPORTED]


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
def test_a_command_is_acknowledged_once_the_tracker_answers(companion, peer, command, box):
    assert companion.command(*command) == companion.command(*command) == []  # the second is a retry
    assert companion.asked == [box]
    companion.answers[0](True, "")
    companion.settle()
    assert peer.results() == [(command[0], ACCEPTED)]


def test_command_int_is_taken_too(companion, peer):
    peer.speaking_as(STATION).command_int_send(*CAMERA, 0, RECTANGLE, 0, 0, 0, 0, 0.5, 0.5, 0, 0, 0)
    companion.settle()
    assert companion.asked == [(0, 0, 320, 240)]


@pytest.mark.parametrize(
    "command",
    [(POINT, math.nan, 0.5), (POINT, 320, 240), (RECTANGLE, -0.5, 0, 1, 1), (RECTANGLE, 0.5, 0.5, 0.5, 0.5)],
)
def test_a_place_outside_the_picture_is_denied(companion, command):
    assert companion.command(*command) == [DENIED] and not companion.asked


def test_the_pilot_hears_of_a_refusal_a_silent_tracker_and_a_missing_camera(companion, peer):
    companion.command(POINT, 0.5, 0.5)
    companion.answers[0](False, "nothing is there")
    companion.settle()
    assert peer.results() == [(POINT, DENIED)] and peer.heard("STATUSTEXT")[0].text == "Tracker: nothing is there"
    companion.command(STOP)
    companion.view = None
    companion.run(2.1)
    companion.answers[1](True, "too late")
    companion.settle()
    assert peer.results() == [(STOP, FAILED)]
    assert companion.command(POINT, 0.5, 0.5) == [BUSY]


def test_only_commands_addressed_to_it_are_obeyed(companion):
    for address in (2, 100), (0, 100), (0, 0), (1, 1), (1, 101):
        assert companion.command(POINT, 0.5, 0.5, to=address) == companion.command(REQUEST, 259, to=address) == []
    assert companion.command(400, 1, to=(1, 0)) == []  # arming, which is the autopilot's to answer
    assert companion.command(STOP, 101, to=(1, 0)) == [] and companion.command(STOP, 101) == [DENIED]
    assert not companion.asked
    companion.command(STOP, to=(1, 0))
    assert companion.asked == [None]


@pytest.mark.parametrize(("microseconds", "count"), [(500_000, 6), (33_333, 90), (0, 15), (1, 240), (-1, 0)])
def test_the_status_comes_at_the_rate_asked_for(companion, peer, microseconds, count):
    assert companion.command(INTERVAL, 275, microseconds) == [ACCEPTED]
    companion.run(3)
    assert len(peer.heard("CAMERA_TRACKING_IMAGE_STATUS")) == pytest.approx(count, abs=min(count, 1))
    assert companion.command(INTERVAL, 275, math.nan) == companion.command(INTERVAL, 30, 1000) == [DENIED]


def test_the_status_shows_the_box_only_while_there_is_one(companion, peer):
    def status(view):
        companion.bridge.see(view, 0)
        companion.command(REQUEST, 275)
        (sent,) = peer.heard("CAMERA_TRACKING_IMAGE_STATUS")
        corners = sent.rec_top_x, sent.rec_top_y, sent.rec_bottom_x, sent.rec_bottom_y
        return pytest.approx((sent.tracking_status, sent.tracking_mode, sent.target_data, *corners), nan_ok=True)

    unknown = [math.nan] * 4
    assert status(SEEN) == (1, 2, 4, 0.1, 0.25, 0.3, 0.375)
    assert status(TargetView(State.COASTING, 1, Box(-32, 420, 96, 99), SEEN.size)) == (1, 2, 4, 0, 0.875, 0.1, 1)
    assert status(TargetView(State.LOST, 1, NO_BOX, SEEN.size)) == (0, 0, 0, *unknown)
    status(SEEN)
    assert status(TargetView()) == (0, 0, 0, *unknown)
    assert status(TargetView()) == (2, 0, 0, *unknown)


def announced(companion):
    companion.command(REQUEST, 259)
    return companion.peer.heard("CAMERA_INFORMATION")[0].flags


def test_recording_is_announced_and_obeyed_only_where_the_tracker_offers_it(companion, peer):
    def capture_status():
        return [(each.video_status, each.recording_time_ms) for each in peer.heard("CAMERA_CAPTURE_STATUS")]

    assert not announced(companion) & 3 and companion.command(2500) == [UNSUPPORTED]
    companion.bridge.status.can_record = True
    assert announced(companion) & 3 == 1
    assert companion.command(2500, 0, 0, 101) == [DENIED] and companion.command(2500) == []
    companion.answers[0](True, "")
    companion.bridge.status.set_recording(True, companion.now)
    companion.run(2)
    assert peer.results() == [(2500, ACCEPTED)] and capture_status() == [(1, 0)]
    assert companion.command(527) == [ACCEPTED] and capture_status() == [(1, pytest.approx(2000, abs=1))]
    companion.command(2501)
    companion.answers[1](False, "the disk is full")
    companion.settle()
    assert companion.asked == [True, False] and peer.results() == [(2501, DENIED)]


def test_video_is_announced_only_while_it_is_sent(companion, peer):
    assert not announced(companion) & 256 and companion.command(REQUEST, 269) == [DENIED]
    companion.bridge.status.video = SimpleNamespace(port=5600, rate=25.0, width=1280, height=720, bit_rate=2_000_000)
    assert announced(companion) & 256
    for request in (REQUEST, 269), (2504, 0):
        assert companion.command(*request) == [ACCEPTED]
        (video,) = peer.heard("VIDEO_STREAM_INFORMATION")
        assert (video.stream_id, video.count, video.type, video.flags, video.uri) == (1, 1, 1, 1, "5600")
        assert (video.framerate, video.resolution_h, video.resolution_v, video.bitrate) == (25, 1280, 720, 2_000_000)
    assert companion.command(REQUEST, 270, 1) == [ACCEPTED] and peer.heard("VIDEO_STREAM_STATUS")[0].flags == 1


def test_the_camera_waits_for_the_tracker_before_it_appears_but_not_for_ever(companion, peer):
    companion.bridge.is_announced = False
    companion.run(9)
    assert not peer.heard("HEARTBEAT")
    companion.run(1.5)
    assert peer.heard("HEARTBEAT")
