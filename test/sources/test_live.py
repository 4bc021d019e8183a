"""Live sources, against a real RTSP server and real senders on loopback."""

import itertools
import logging
import re
import signal
import socket
import struct
import threading
import time

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from stream_support import PASSWORD, RtspServer, Sender, free_port, needs, number_of, numbered, started, until  # noqa: F401
from video_support import packets

from siamfcpp_ros import UserError
from siamfcpp_ros.cli.main import main
from siamfcpp_ros.sources import network
from siamfcpp_ros.sources.addresses import escaped, is_live, is_stream, redacted
from siamfcpp_ros.sources.live import LiveSource
from siamfcpp_ros.sources.udp import is_mpeg_ts


class Reader:
    def __init__(self, name):
        self.source, self.numbers, self.widths, self.hold = LiveSource(name), [], [], None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self.source.run, args=(self._deliver, self._stop))
        self._thread.start()

    def _deliver(self, _moment, frame):
        self.numbers.append(number_of(frame.bgr()))
        self.widths.append(frame.width)
        hold, self.hold = self.hold, None
        if hold:
            hold()

    def reads(self, count=3):
        before = len(self.numbers)
        until(lambda: len(self.numbers) >= before + count)

    def close(self):
        self._stop.set()
        self._thread.join()


@needs("mediamtx", "ffmpeg")
def test_rtsp_is_read_through_a_hold_up_a_stall_and_a_restart(tmp_path, started, caplog, capfd, monkeypatch):
    monkeypatch.setattr(network, "STALL_SECONDS", 1)
    caplog.set_level(logging.INFO)
    server = started(RtspServer(tmp_path))
    reader = started(Reader(server.address))
    until(lambda: "cannot open" in reader.source.problem)
    sender = started(Sender(server.address, "rtsp"))
    reader.reads()
    assert reader.numbers[0] % 10 == 0  # a key frame

    held = []

    def hold():
        until(lambda: len(sender.sent) > reader.numbers[-1] + 25)
        held.append(len(reader.numbers))

    reader.hold = hold
    until(lambda: held)
    reader.reads()
    assert reader.numbers[held[0]] > reader.numbers[held[0] - 1] + 10

    server.process.send_signal(signal.SIGSTOP)
    until(lambda: "stopped sending" in caplog.text)
    server.close()
    server.start()
    started(Sender(server.address, "rtsp"))
    reader.reads()
    assert "sends frames again" in caplog.text and "rtsp://***@127.0.0.1" in caplog.text

    with pytest.raises(UserError, match="cannot open") as refusal:
        LiveSource(server.address.replace(PASSWORD, f"{PASSWORD}2")).connect()
    assert PASSWORD not in f"{caplog.text}{refusal.value}{capfd.readouterr()}"


@needs("ffmpeg")
@pytest.mark.parametrize(("container", "codec"), [("rtp", "h264"), ("rtp", "h265"), ("mpegts", "h264")])
def test_a_udp_port_is_read_whatever_it_carries_and_a_slow_caller_gets_the_newest_frame(started, container, codec):
    place = f"127.0.0.1:{free_port(socket.SOCK_DGRAM)}"
    scheme = "rtp" if container == "rtp" else "udp"
    sender = started(Sender(f"{scheme}://{place}?localaddr=127.0.0.1", container, codec, fps=60))
    until(lambda: len(sender.sent) > 5)
    frames = started(iter(LiveSource(f"udp://{place}").connect()))
    (began, first), (stamp, frame) = next(frames), next(frames)
    assert began == 0 < stamp and (frame.width, frame.height) == (160, 96)
    for _ in range(20):  # one try is enough unless the machine is busy
        before = number_of(next(frames)[1].bgr())
        time.sleep(0.3)
        if number_of(next(frames)[1].bgr()) > before + 8:
            return
    pytest.fail(f"the frames after {number_of(first.bgr())} were queued")


@pytest.mark.parametrize(("codec", "sound_type"), [("h264", 98), ("h264", 8), ("h265", 98)])
def test_rtp_is_read_beside_sound_and_through_a_change_of_size(started, codec, sound_type):
    port, counts = free_port(socket.SOCK_DGRAM), {96: itertools.count(), sound_type: itertools.count(30_000)}
    reader, out = started(Reader(f"udp://127.0.0.1:{port}")), started(socket.socket(type=socket.SOCK_DGRAM))
    ticks, random = itertools.count(0, 1800), np.random.default_rng(0)

    def send(kind, tick, payload):
        out.sendto(struct.pack(">BBHII", 128, kind, next(counts[kind]), tick, kind) + payload, ("127.0.0.1", port))

    def play(stream):
        for (_, data), tick in zip(stream, ticks, strict=False):
            for unit in re.split(b"\0?\0\0\x01", data)[1:]:
                send(sound_type, tick, b"\x78" + random.bytes(600))  # as Opus, whose first byte is H.264's too
                send(96, tick, unit)
            time.sleep(0.02)

    for width in 160, 128:
        stream = packets([numbered(np.full((96, width, 3), 90, np.uint8), n) for n in range(10)], codec)
        until(lambda: play(stream) or reader.widths.count(width) > 10)  # noqa: B023
    assert set(reader.numbers) <= set(range(10)) and reader.widths == sorted(reader.widths, reverse=True)


@pytest.mark.skipif(not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER), reason="pip's OpenCV has no GStreamer")
@pytest.mark.parametrize("sink", ["", " ! appsink"])
def test_a_pipeline_gives_colour_frames(started, sink):
    pipeline = f"videotestsrc is-live=true pattern=red ! video/x-raw,format=NV12,width=64,height=48{sink}"
    picture = next(started(iter(LiveSource(pipeline))))[1].bgr()
    assert picture.shape == (48, 64, 3) and picture[24, 32].tolist() == pytest.approx([0, 0, 255], abs=8)


def test_what_no_second_attempt_could_mend_is_refused_at_once(monkeypatch):
    monkeypatch.setattr(cv2.videoio_registry, "hasBackend", lambda _: False)
    for name, size, reason in [
        ("ftp://127.0.0.1/a", None, "must begin with rtsp://"),
        ("udp://127.0.0.1", None, "udp://HOST:PORT"),
        ("udp://127.0.0.1:99999", None, "udp://HOST:PORT"),
        ("rtsp://127.0.0.1/a", (640, 480), "only a device"),
        ("videotestsrc ! appsink", None, "OpenCV with GStreamer"),
    ]:
        with pytest.raises(UserError, match=reason):
            LiveSource(name, size=size)


class UsbCamera:
    """As OpenCV shows a usual one: 720p is slow unless it is compressed, and other sizes become the nearest."""

    def __init__(self, *_):
        self.asked = {}

    def isOpened(self):
        return True

    def set(self, name, value):
        self.asked[name] = value

    def get(self, name):
        large = self.asked.get(cv2.CAP_PROP_FRAME_WIDTH, 0) > 1000
        return {
            cv2.CAP_PROP_FRAME_WIDTH: 1280 if large else 640,
            cv2.CAP_PROP_FRAME_HEIGHT: 720 if large else 480,
            cv2.CAP_PROP_FPS: 10 if large and cv2.CAP_PROP_FOURCC not in self.asked else 30,
            cv2.CAP_PROP_POS_MSEC: 1000 * (time.monotonic() - 0.25),
        }[name]

    def grab(self):
        time.sleep(0.01)
        return True

    def retrieve(self):
        return True, np.zeros((480, 640, 3), np.uint8)

    def release(self):
        pass


def test_a_device_is_given_its_size_and_rate_and_stamps_its_own_frames(monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", UsbCamera)
    assert LiveSource("0", 30, (1280, 720)).connect().fps == 30
    with pytest.raises(UserError, match="no size of 1200x700: its nearest is 1280x720"):
        LiveSource("0", size=(1200, 700)).connect()
    ages, stop = [], threading.Event()
    LiveSource("0").run(lambda moment, _: (ages.append(time.monotonic() - moment), stop.set()), stop)
    assert ages[0] >= 0.25


def test_names_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wow ! nice.mp4").touch()
    (tmp_path / "7").mkdir()
    streams = [
        "RTSP://camera/main",
        "udp://:5600",
        "nvarguscamerasrc ! nvvidconv",
        f"v4l2src a={'b' * 300}!videoconvert",
    ]
    assert all(map(is_stream, streams)) and all(map(is_live, [*streams, "0", "/dev/video99"]))
    assert not any(map(is_live, ["flight.mp4", "12:30.mp4", "wow ! nice.mp4", "7", "a/b!c.mp4"]))


@pytest.mark.parametrize(
    "password", ["hunter2", "hun@ter2", "hun/ter:2", "hun ter2", "hun#ter?2", "pw=hun@ter2", "p@hun#ter", "hun&ter"]
)
@pytest.mark.parametrize(
    "form",
    [
        "rtsp://admin:{}@camera:554/main",
        "rtsp:/admin:{}@camera:554/main",
        "rtsp://camera/main?loginuse=admin&loginpas={}",
        "rtsp://camera/user=admin&password={}&channel=1",
        'rtspsrc location="rtsp://admin:{}@camera/main" ! decodebin',
        'rtspsrc user-pw="{}" ! decodebin',
    ],
)
def test_no_password_is_shown(form, password):
    address = form.format(password)
    usage_errors = [["track", "a", address], ["report", address], [address], ["track", "a", "--box", address]]
    for shown in redacted(address), *(CliRunner().invoke(main, words).output for words in usage_errors):
        assert "***" in shown and not re.search(r"hun|ter\b|ter2|admin", shown)
    assert redacted(redacted(address)) == redacted(address)


def test_what_is_no_secret_is_shown():
    text = "cannot open rtsp://***@camera:554/main?***: is it on? See 12:30.mp4, UAV123@10fps or udp://HOST:PORT"
    assert redacted(text.replace("UAV123@", "")) == text.replace("UAV123@", "")
    assert redacted("data/UAV123@10fps: 12:30.mp4") == "data/UAV123@10fps: 12:30.mp4"


@pytest.mark.parametrize(
    ("typed", "given"),
    [
        ("RTSP://admin:p@ss#1@camera/a", "rtsp://admin:p%40ss%231@camera/a"),
        ("rtsp://admin:a/b?c@camera:554", "rtsp://admin:a%2Fb%3Fc@camera:554"),
        ("rtsp://admin:p%40ss@[::1]:554/a?to=b@c", "rtsp://admin:p%40ss@[::1]:554/a?to=b@c"),
        ("rtsp://camera/a?to=b@c", "rtsp://camera/a?to=b@c"),
    ],
)
def test_no_part_of_a_password_is_taken_for_the_host(typed, given):
    assert escaped(typed) == given


@pytest.mark.parametrize(("start", "size"), [(0, 188), (0, 1316), (100, 1472)])
def test_mpeg_ts_is_known_however_it_is_cut_into_datagrams(start, size):
    """If it is not, FFmpeg's parser holds back a further frame."""
    noise = np.random.default_rng(0).integers(0, 256, (80, 188), np.uint8)
    stream = np.where(np.arange(188) == 0, np.uint8(0x47), noise).tobytes()
    cuts = range(start, start + 8 * size, size)
    assert is_mpeg_ts([stream[cut : cut + size] for cut in cuts])
    assert not is_mpeg_ts([noise.tobytes()[cut : cut + size] for cut in cuts])
