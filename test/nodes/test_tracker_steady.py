"""What a flight can do to the tracker node. Each goes through real topics."""

import resource
import signal
import struct
import zlib
from pathlib import Path

import cv2
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from node_support import FOOTAGE, Rig, has_no_box, stamp_of
from rclpy.qos import qos_profile_sensor_data
from ros_support import image_message, ros, stamp_ns  # noqa: F401
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage, Image
from std_srvs.srv import Trigger

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.msg import Track
from siamfcpp_ros.srv import InitTarget


def test_a_slow_engine_gets_the_newest_frame_and_drops_are_counted(ros):
    rig = Rig(ros, script="slow", plain=True).ready()
    rig.choose()
    first = rig.step()
    before = rig.status(lambda status: int(status["frames_handled"]) > first.sequence)
    ros.until(lambda: rig.tracks[-1].sequence > first.sequence + 25, rig.send, period=1 / 60)
    last = rig.step()
    tracks = rig.tracks[-26:-1]
    stamps = [stamp_ns(track.header.stamp) for track in tracks]
    assert stamps == sorted(set(stamps))
    after = rig.status(lambda status: int(status["frames_handled"]) > last.sequence)
    received, handled, dropped = (int(after[f"frames_{key}"]) for key in ("received", "handled", "dropped"))
    assert received == handled + dropped and dropped == last.dropped_frames > int(before["frames_dropped"])


def test_the_camera_starts_late_stops_and_returns_changed_while_simulated_time_is_paused(ros):
    rig = Rig(ros, camera_timeout=0.3, use_sim_time=True)
    clock = ros.node.create_publisher(Clock, "/clock", 1)
    paused = Clock(clock=rig.frame(0).header.stamp)
    ros.until(lambda: rig.tracks and rig.tracks[-1].header.stamp == paused.clock, lambda: clock.publish(paused))
    assert rig.tracks[-1].state == Track.NO_CAMERA and has_no_box(rig.tracks[-1])
    ros.until(lambda: f"no frames on {ros.namespace}/image" in rig.process.log)

    rig.ready().choose()
    assert rig.follows(rig.step())
    ros.until(lambda: rig.tracks[-1].state == Track.NO_CAMERA)
    assert has_no_box(rig.tracks[-1]) and rig.tracks[-1].target_id == 1
    assert rig.status(lambda status: "no frames on" in status["message"])["level"] == DiagnosticStatus.WARN

    for qos in qos_profile_sensor_data, 10:
        rig.connect(qos)
        count = len(rig.tracks)
        assert ros.until(lambda start=count: any(map(rig.follows, rig.tracks[start:])), rig.send)

    larger = cv2.resize(FOOTAGE.picture(rig.index), (400, 300))
    track = rig.step(image_message(larger, stamp_of(rig.index + 1)))
    assert (track.state, track.image_width) == (Track.IDLE, 400) and "320x240 to 400x300" in rig.process.log


def test_a_camera_without_stamps_is_not_coasted_through_an_outage(ros):
    rig = Rig(ros, camera_timeout=0.3).ready()
    rig.choose()

    def after_an_outage(picture):
        ros.until(lambda: rig.tracks[-1].state == Track.NO_CAMERA)
        return rig.step(image_message(picture, 0))

    assert after_an_outage(FOOTAGE.picture(0)).state in (Track.LOST, Track.TRACKING)  # once it is verified
    assert [rig.step(image_message(FOOTAGE.picture(index), 0)) for index in range(1, 7)][-1].state == Track.TRACKING
    track = after_an_outage(0 * FOOTAGE.picture(0))
    assert track.state == Track.LOST and has_no_box(track)


def test_a_fixed_camera_whose_background_repeats_is_frozen_only_when_its_target_stops_too(ros):
    rig = Rig(ros).ready()
    box = Box(*map(round, FOOTAGE.box(0)))
    ground = FOOTAGE.picture(0)
    car = ground[box.y : box.y + box.height, box.x : box.x + box.width].copy()
    ground[:] = cv2.blur(ground, (61, 61))

    def state(index, x):
        picture = ground.copy()
        picture[20 : 20 + box.height, x : x + box.width] = car
        return rig.step(image_message(picture, stamp_of(index))).state

    state(1, 20)
    assert rig.choose(box._replace(x=20, y=20)).success
    assert Track.NO_CAMERA not in [state(index, 20 + 2 * index) for index in range(2, 40)]
    assert [state(index, 98) for index in range(40, 55)][-1] == Track.NO_CAMERA


def test_odd_stamps_and_odd_boxes(ros):
    rig = Rig(ros).ready()
    rig.choose()
    for stamp in 0, 0, 0, stamp_of(50), stamp_of(50), stamp_of(51), stamp_of(2), stamp_of(3):
        rig.index += 1
        track = rig.step(rig.frame(rig.index, stamp))
        track.header.stamp = rig.frame(rig.index).header.stamp
        assert rig.follows(track) and abs(track.velocity_x) < 1000
    assert "older than the history" in rig.choose(stamp=stamp_of(1)).message
    assert rig.choose(FOOTAGE.box(rig.index - 1), stamp_of(2)).success

    wide = cv2.resize(FOOTAGE.picture(0), (512, 96))
    rig.step(image_message(wide, stamp_of(10)))
    for box in (50, 50, 2, 2), (12, 86, 500, 10), (-20, 30, 40, 40), (0, 0, 512, 96):
        answer = rig.choose(box)
        track = rig.step(image_message(wide, stamp_of(10 + answer.target_id)))
        assert answer.success and track.updated and track.target_id == answer.target_id
        assert has_no_box(track) if track.state == Track.LOST else track.width > 0 and track.height > 0


def test_a_burst_of_requests_while_frames_flow(ros):
    rig = Rig(ros).ready()
    client = ros.client(InitTarget, "init_target")
    answers = []

    def frame_and_requests():
        rig.send()
        if len(answers) < 40:
            answers.extend(client.call_async(InitTarget.Request(**rig.request())) for _ in range(8))

    ros.until(lambda: len(answers) == 40 and all(answer.done() for answer in answers), frame_and_requests, 1 / 30)
    assert [answer.result().target_id for answer in answers] == list(range(1, 41))
    assert rig.step().target_id == 40


def test_a_subscriber_that_stalls_or_dies_holds_nothing_up(ros):
    rig = Rig(ros).ready()
    rig.choose()
    listener = ros.start("stalling_subscriber")
    ros.until(lambda: "heard" in listener.log, rig.send, period=0.1)
    listener.popen.send_signal(signal.SIGSTOP)
    stalled = [rig.step() for _ in range(40)]  # more than any queue holds
    listener.stop(signal.SIGKILL)
    dead = [rig.step() for _ in range(10)]
    assert all(track.updated for track in stalled + dead) and stalled[0].dropped_frames == dead[-1].dropped_frames


def test_engine_faults_give_no_box_and_pass(ros):
    rig = Rig(ros, script="work", patch_seconds=0).ready()  # a patch would be followed without the engine
    rig.choose()

    def again():
        rig.camera.publish(rig.frame(rig.index))

    for script, reason in ("throw", "fell off the bus"), ("nan", "not finite"):
        rig.script(script)
        track = rig.step()
        assert track.state == Track.LOST and has_no_box(track) and not track.updated
        status = rig.status(lambda status, r=reason: r in status["message"], again)
        assert status["level"] == DiagnosticStatus.ERROR
        rig.script("work")
        assert rig.follows(rig.step())

    rig.script("throw")
    assert "the engine failed" in rig.choose().message
    rig.script("break")  # for good, until the engine is opened again
    count = len(rig.tracks)
    ros.until(lambda: any(map(rig.follows, rig.tracks[count:])), again, 0.1)
    assert rig.tracks[-1].target_id == 1 and "opened again" in rig.process.log
    rig.status(lambda status: status["level"] == DiagnosticStatus.OK)

    rig.script("hang")
    rig.status(lambda status: "does not answer" in status["message"], rig.send)
    assert rig.process.stop() == 0


def test_the_node_answers_while_its_engine_is_built(ros):
    rig = Rig(ros, script="build").connect()
    assert rig.step().state == Track.IDLE
    assert "loading" in rig.choose().message and "loading" in rig.status()["message"]
    assert ros.call(Trigger, "stop_tracking").success
    assert ros.set_parameter("tracker", "penalty_k", 0.125).successful
    rig.script("work")
    rig.ready().choose()
    assert rig.follows(rig.step())
    ros.until(lambda: rig.choices)
    assert dict(zip(rig.choices[-1].setting_names, rig.choices[-1].setting_values, strict=True))["penalty_k"] == 0.125


def test_the_node_answers_while_a_failing_engine_is_built_again(ros):
    rig = Rig(ros, script="work").ready()
    rig.choose()
    rig.script("throw, and build")
    assert rig.step().state == Track.LOST
    ros.until(lambda: "opened again" in rig.process.log)
    assert rig.step().state == Track.LOST and "the engine failed" in rig.choose().message
    rig.script("build")  # the fault passes before the build ends
    assert rig.follows(rig.step())


def huge_png():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 30_000, 30_000, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(10**6))) + chunk(b"IEND", b"")


def test_malformed_frames_are_skipped_under_a_memory_cap(ros):
    rig = Rig(ros).ready()
    rig.choose()
    pid = rig.process.popen.pid
    mapped = int(Path(f"/proc/{pid}/statm").read_text().split()[0]) * 4096
    resource.prlimit(pid, resource.RLIMIT_AS, (mapped + 2**29,) * 2)

    def refused(count, message):
        rig.camera.publish(message)
        return rig.status(lambda status: status["frames_malformed"] == str(count))["message"]

    claims_more = Image(encoding="bgr8", width=30_000, height=30_000, step=90_000, data=bytes(100))
    assert "but has 100" in refused(1, claims_more)
    assert "32FC1" in refused(2, Image(encoding="32FC1", width=4, height=4, step=16, data=bytes(64)))
    assert rig.follows(rig.step())

    jpeg = cv2.imencode(".jpg", FOOTAGE.picture(rig.index))[1].tobytes()
    good = CompressedImage(header=rig.frame(rig.index).header, data=jpeg)
    rig.connect(kind=CompressedImage, topic="image/compressed", message=good)
    assert "past the limit" in refused(3, CompressedImage(data=huge_png()))
    small = cv2.imencode(".png", FOOTAGE.picture(0)[:100])[1].tobytes()
    assert "damaged" in refused(4, CompressedImage(data=small[:200]))
    assert rig.follows(rig.step(good)) and "skipped a frame" in rig.process.log


def test_the_cpu_beside_a_gpu_is_a_warning_whatever_else_is_said(ros):
    rig = Rig(ros, script="idle gpu", engine="onnxruntime", camera_timeout=2.0).ready()
    rig.choose()
    for said, each in ("TRACKING", rig.send), ("no frames on", None):
        status = rig.status(lambda status, said=said: said in status["message"], each)
        assert status["level"] == DiagnosticStatus.WARN
        assert "on the CPU" in status["message"] and "Set it to auto" in status["message"]


def test_two_trackers_in_different_namespaces(ros):
    left, right = Rig(ros, "left"), Rig(ros, "right")
    right.index = 200
    for rig in left, right:
        assert rig.ready().choose().target_id == 1
    assert left.follows(left.step()) and right.follows(right.step())
    assert ros.call(Trigger, "left/stop_tracking").success
    assert left.step().state == Track.IDLE and right.follows(right.step())
    assert left.status(lambda status: status["state"] == "IDLE") and right.status()["state"] == "TRACKING"


@pytest.mark.parametrize(
    ("how", "script"), [(signal.SIGINT, "work"), (signal.SIGTERM, "work"), (signal.SIGINT, "build")]
)
def test_a_signal_ends_the_node_cleanly(ros, how, script):
    rig = Rig(ros, script=script)
    if script == "work":
        rig.ready().choose()
    rig.connect().send()
    assert rig.process.stop(how) == 0 and "Traceback" not in rig.process.log and "ERROR" not in rig.process.log
    ros.until(lambda: rig.tracks[-1].state == Track.NO_CAMERA)
