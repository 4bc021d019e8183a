"""Streams and video packets into the tracker node, and its video and recordings out, all on loopback."""

import contextlib
import itertools
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
import yaml
from bags_support import replay
from node_support import FOOTAGE, Rig, box_of, overlap, stamp_of
from rclpy.qos import QoSProfile
from ros_support import ros, stamp_ns  # noqa: F401
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Bool, Header
from std_srvs.srv import SetBool
from stream_support import PASSWORD, RtspServer, Sender, free_port, needs, number_of, numbered, started  # noqa: F401

from siamfcpp_ros import State, Tracker, UserError
from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.imaging.drawing import STATE_COLOURS
from siamfcpp_ros.live.recorder import Recorder
from siamfcpp_ros.msg import Track, VideoStream
from siamfcpp_ros.nodes.common.messages import LATCHED, time_message
from siamfcpp_ros.nodes.tracker.camera import MessageReader
from siamfcpp_ros.tracking.encodings import decode_compressed

CALIBRATION = {
    "image_width": 320,
    "image_height": 240,
    "camera_matrix": {"rows": 3, "cols": 3, "data": [400, 0, 159.5, 0, 400, 119.5, 0, 0, 1]},
    "distortion_model": "plumb_bob",
    "distortion_coefficients": {"rows": 1, "cols": 5, "data": [0, 0, 0, 0, 0]},
}


def calibration_file(folder):
    (folder / "camera.yaml").write_text(yaml.safe_dump(CALIBRATION))
    return folder / "camera.yaml"


def recorder_of(rig):
    """The id of the node's child that records, once it has subscribed."""
    topic = f"{rig.prefix}/track"
    rig.ros.until(lambda: rig.ros.node.count_subscribers(topic) > 1)
    pid = rig.process.popen.pid
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[-1])


@needs("mediamtx", "ffmpeg")
def test_the_tracker_reads_rtsp_itself_and_is_recorded_and_replayed(ros, started):
    server, bag = started(RtspServer(ros.folder)), ros.folder / "flight"
    parameters = {"record.autostart": True, "record.bag": bag, "calibration": calibration_file(ros.folder)}
    rig = Rig(ros, source=server.address, **parameters)
    assert "rtsp://***@127.0.0.1" in rig.status(lambda status: status["engine"] != "none")["camera"]
    ros.until(
        lambda: ros.node.count_subscribers("image/compressed") and ros.node.count_subscribers("target_choice") > 1
    )
    images = ros.listen(CompressedImage, "image/compressed")
    started(Sender(server.address, "rtsp", picture=FOOTAGE.picture, fps=10))
    ros.until(lambda: len(images) > 3)
    seen = images[-1]
    assert rig.choose(FOOTAGE.box(number_of(decode_compressed(seen.data).bgr())), stamp_ns(seen.header.stamp)).success
    ros.until(lambda: sum(track.state == Track.TRACKING for track in rig.tracks) > 10)
    track = rig.tracks[-1]
    (image,) = ros.until(lambda: [each for each in images if each.header == track.header])
    assert overlap(box_of(track), FOOTAGE.box(number_of(decode_compressed(image.data).bgr()))) > 0.4
    assert track.azimuth == pytest.approx(np.arctan((box_of(track).centre[0] - 159.5) / 400), abs=1e-3)
    assert ros.node.count_subscribers("image") == 0
    assert rig.process.stop() == 0 and PASSWORD not in rig.process.log

    ros.until((bag / "metadata.yaml").exists)
    flight = Flight(bag)
    tracked = flight.published["state"] == State.TRACKING
    gaps = np.abs(replay(flight, Tracker()).published["box"] - flight.published["box"])[tracked]
    assert tracked.sum() > 5 and np.median(gaps) < 2


def test_a_recording_is_started_stopped_restarted_and_ends_with_the_node(ros):
    bag = ros.folder / "flight"
    rig = Rig(ros, **{"record.bag": bag, "record.compact": True}).ready()
    states = ros.listen(Bool, "recording", QoSProfile(depth=10, durability=LATCHED.durability))
    ros.until(lambda: states)
    answer = ros.call(SetBool, "record", data=True)
    assert answer.success and str(bag) in answer.message == ros.call(SetBool, "record", data=True).message
    ros.until(lambda: ros.node.count_subscribers("track/frames/compressed"))
    recorder_of(rig)
    for _ in range(8):
        rig.step()
        ros.spin(0.1)
    assert ros.call(SetBool, "record", data=False).success
    ros.until((bag / "metadata.yaml").exists)
    flight = Flight(bag)
    assert flight.image_topic.endswith("/track/frames/compressed") and (flight.track_frames >= 0).any()
    index = round((flight.images["stamp"][0] - stamp_of(0)) * 30 / 1e9)
    assert cv2.PSNR(next(flight.frames(np.arange(1))).bgr(), FOOTAGE.picture(index)) > 28
    ros.until(lambda: [each.data for each in states] == [False, True, False])

    ros.until(lambda: ros.node.count_subscribers("track") == 1)
    assert "flight_2" in ros.call(SetBool, "record", data=True).message
    os.kill(recorder_of(rig), signal.SIGKILL)
    ros.until((ros.folder / "flight_3").exists)
    assert "started again" in rig.process.log
    rig.process.stop(signal.SIGKILL)
    ros.until((ros.folder / "flight_3/metadata.yaml").exists)


def test_a_killed_recorder_has_saved_what_came(ros):
    rig = Rig(ros, **{"record.bag": ros.folder / "flight", "record.compact": True}).ready()
    assert ros.call(SetBool, "record", data=True).success
    recorder = recorder_of(rig)

    def saved():
        with contextlib.suppress(UserError):  # while the bag is empty
            return len(Flight(ros.folder / "flight").tracks)

    ros.until(saved, rig.step, period=2)  # too few frames to fill the writer's buffer before the deadline
    os.kill(recorder, signal.SIGKILL)
    assert saved()


def test_a_full_disk_refuses_a_recording_and_ends_one(tmp_path, monkeypatch):
    recorder, disk = Recorder(["sh", "-c", "exec sleep 60"], str(tmp_path / "flight")), SimpleNamespace(free=10**9)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    recorder.keep_recording(["/track"])
    assert recorder.bag
    disk.free = 4096
    for _ in "running", "starting":
        with pytest.raises(UserError, match="the disk is full"):
            recorder.keep_recording(["/track"])
        assert recorder.bag is None
    recorder.close()


def packets(count, codec="libx264"):
    """With one key frame, so that the last picture needs every packet before it."""
    encoder = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.thread_count = 320, 240, "yuv420p", 1
    encoder.options = {
        "preset": "ultrafast",
        "tune": "zerolatency",
        "g": "1000",
    }
    encoder.options |= {"x265-params": "log-level=none"} if codec == "libx265" else {}
    for index in range(count):
        picture = av.VideoFrame.from_ndarray(numbered(FOOTAGE.picture(index), index), "bgr24")
        picture.pts = index
        yield from map(bytes, encoder.encode(picture))


@pytest.mark.parametrize(
    ("kind", "topic", "field"), [(CompressedImage, "image/compressed", "format"), (Image, "image", "encoding")]
)
def test_every_packet_of_a_video_topic_is_decoded_though_frames_are_dropped(ros, kind, topic, field):
    rig = Rig(ros, script="work", **{"overlay.jpeg_quality": 100})
    ros.until(lambda: "ready" in rig.process.log)
    messages = [
        kind(header=Header(stamp=time_message(stamp_of(index))), data=data, **{field: "h264"})
        for index, data in enumerate(packets(32))
    ]
    rig.connect(100, kind, topic, messages[0])
    assert rig.choose(FOOTAGE.box(0)).success
    rig.script("hang")
    for message in messages[1:31]:
        rig.camera.publish(message)
    rig.status(lambda status: int(status["frames_dropped"]) >= 28)
    rig.script("work")
    overlays = ros.listen(Image, "track/image")
    ros.spin(0.5)
    rig.step(messages[31])
    (overlay,) = ros.until(lambda: [each for each in overlays if each.header.stamp == messages[31].header.stamp])
    picture = np.frombuffer(overlay.data, np.uint8).reshape(240, 320, 3)
    assert number_of(picture) == 31 and np.median(cv2.absdiff(picture, FOOTAGE.picture(31))) < 6


@pytest.mark.parametrize(("codec", "name"), [("libx264", "h264"), ("libx265", "h265")])
def test_foxglove_and_ffmpeg_packets_keep_their_stamps(codec, name):
    """Stand-ins with their fields, as the ROS 2 wheels have neither package."""
    readers, shots = (MessageReader(), MessageReader()), ([], [])
    headers = [Header(stamp=time_message(stamp_of(index)), frame_id="optical") for index in range(3)]
    for header, data in zip(headers, packets(3, codec), strict=True):
        video = SimpleNamespace(timestamp=header.stamp, frame_id="optical", data=data, format=name)
        packet = SimpleNamespace(header=header, data=data, encoding=f"{codec};yuv420p;bgr8;bgr8")
        for reader, message, found in zip(readers, (video, packet), shots, strict=True):
            found += reader.shots(message, 0)
    for found in shots:
        assert [(number_of(shot.decode().bgr()), shot.header) for shot in found] == list(enumerate(headers))


@needs("ffmpeg")
def test_ffmpeg_receives_the_overlay(ros):
    port = free_port(socket.SOCK_DGRAM)
    rig = Rig(ros, **{"video.address": f"udp://127.0.0.1:{port}", "video.width": 240, "video.rate": 10}).ready()
    (stream,) = ros.until(lambda got=ros.listen(VideoStream, "track/video", LATCHED): got)  # noqa: B008
    assert stream == VideoStream(host="127.0.0.1", port=port, width=240, height=180, rate=10.0, bit_rate=2_000_000)
    rig.choose()
    track = rig.step()
    # An encoder that dies is started again.
    tasks = Path(f"/proc/{rig.process.popen.pid}/task")
    (encoder,) = ros.until(lambda: "".join(each.read_text() for each in tasks.glob("*/children")).split())
    os.kill(int(encoder), signal.SIGKILL)
    description, out = ros.folder / "stream.sdp", ros.folder / "received.png"
    description.write_text(f"v=0\nc=IN IP4 127.0.0.1\nm=video {port} RTP/AVP 96\na=rtpmap:96 H264/90000\n")
    command = ["ffmpeg", "-v", "quiet", "-protocol_whitelist", "file,udp,rtp", "-localaddr", "127.0.0.1"]
    subprocess.run(
        [*command, "-analyzeduration", "1500000", "-i", description, "-frames:v", "1", out], check=True, timeout=90
    )
    picture = cv2.imread(str(out))
    assert picture.shape == (180, 240, 3) and "video out failed" in rig.process.log
    x, y = round(0.75 * (track.x + track.width / 2)), round(0.75 * track.y)
    assert picture[y, x].tolist() == pytest.approx(STATE_COLOURS[State.TRACKING], abs=50)


@needs("ffmpeg")
def test_the_camera_node_publishes_a_stream_with_its_calibration(ros, started):
    place = f"127.0.0.1:{free_port(socket.SOCK_DGRAM)}"
    started(Sender(f"rtp://{place}?localaddr=127.0.0.1", "rtp"))
    images, infos = ros.listen(Image, "image"), ros.listen(CameraInfo, "camera_info")
    camera = ros.start("siamfcpp_ros.nodes.camera", source=f"udp://{place}", calibration=calibration_file(ros.folder))
    ros.until(lambda: len(images) > 5 and any(info.header == images[-1].header for info in infos))
    stamps = [stamp_ns(image.header.stamp) for image in images]
    assert all(earlier < later for earlier, later in itertools.pairwise(stamps))
    assert 0 < ros.node.get_clock().now().nanoseconds - stamps[-1] < 30e9
    assert infos[-1].k.tolist() == CALIBRATION["camera_matrix"]["data"] and infos[-1].p[5] == 400
    assert camera.stop() == 0
