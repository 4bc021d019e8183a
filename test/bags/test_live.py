"""A bag recorded from the real node, over DDS."""

import contextlib
import itertools
import time

import cv2
import numpy as np
import pytest
from bags_support import replay, siamfcpp, write_bag

from siamfcpp_ros import State, Tracker
from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.bags.footage import NO_FRAME
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.nodes.tracker.candidates import Detection2DArray
from siamfcpp_ros.synthetic import Footage

pytest.importorskip("rclpy")

from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticStatus
from node_support import FOOTAGE, Rig, has_no_box, stamp_of
from ros_support import image_message, ros, stamp_ns  # noqa: F401
from sensor_msgs.msg import CameraInfo, Image
from std_srvs.srv import Trigger

from siamfcpp_ros.msg import CameraEstimate, TargetChoice, Track, TrackerInput
from siamfcpp_ros.srv import InitTarget


def test_a_replay_gives_the_live_nodes_boxes_exactly(ros, tmp_path):
    footage, records, numbers = Footage((320, 240)), [], itertools.count()
    camera = ros.node.create_publisher(Image, "image", 100)
    tracks = ros.listen(Track, "track")

    def record(kind, topic):
        name, type_ = f"{ros.namespace}/{topic}", f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"
        ros.node.create_subscription(
            kind, topic, lambda data: records.append((name, type_, time.time_ns(), data)), 1000, raw=True
        )

    def stamp(index):
        return 1_800_000_000 * 10**9 + index * 33_333_333

    sent = []

    def publish():
        for _ in range(1 + 2 * (len(sent) % 7 == 0)):  # a burst, for the node to drop from
            sent.append(next(numbers))
            camera.publish(image_message(footage.picture(sent[-1]), stamp(sent[-1])))

    def fly(target_id, frames=8):
        before = len(tracks)
        ros.until(lambda: sum(t.updated and t.target_id == target_id for t in tracks[before:]) >= frames, publish)

    def choose(index, **fields):
        sec, nanosec = divmod(stamp(index), 10**9)
        answer = ros.call(InitTarget, "init_target", publish, stamp=Time(sec=sec, nanosec=nanosec), **fields)
        assert answer.success, answer.message
        fly(answer.target_id)

    for kind, topic in [(Image, "image"), (Track, "track"), (TargetChoice, "target_choice")]:
        record(kind, topic)
    ros.start("siamfcpp_ros.nodes.tracker", history_seconds=60.0, coast_seconds=0.33)
    ros.client(InitTarget, "init_target")
    fly(0, 14)
    choose(sent[-11], **footage.box(sent[-11])._asdict())
    assert ros.set_parameter("tracker", "resize_rate", 0.91).successful
    fly(1)
    ros.until(lambda: tracks[-1].state == Track.NO_CAMERA)
    camera.publish(
        image_message(footage.picture(sent[-1]), stamp(sent[-1]) + 1)
    )  # too near to tell the outage's length
    ros.until(lambda: tracks[-1].updated)
    fly(1)
    choose(sent[-6], **dict(zip("xy", footage.box(sent[-6]).centre, strict=True)))
    assert ros.call(Trigger, "stop_tracking").success
    fly(0, 3)
    ros.until(lambda: sum(each[0].endswith("choice") for each in records) >= 4)

    bag = write_bag(tmp_path / "flight", records)
    flight = Flight(bag)
    assert [each.message.action for each in flight.choices][-4:] == [0, 2, 0, 1]
    assert max(len(each.frames) for each in flight.choices) > 1
    assert (flight.published["state"] == State.TRACKING).sum() >= 16
    again = replay(flight, Tracker())
    for field in ("state", "box", "confidence", "quality"):
        assert np.array_equal(again.published[field].astype(np.float32), flight.published[field], equal_nan=True)
    assert "the node's state and box in all" in siamfcpp("report", bag, "--replay", "--out", tmp_path / "report")


def test_a_zoom_a_freeze_and_candidates_reach_the_tracker_and_its_replay(ros, tmp_path):
    bag = tmp_path / "flight"
    rig = Rig(ros, **{"record.autostart": True, "record.bag": bag}).ready()
    inputs = ros.listen(TrackerInput, "tracker_input")
    infos = ros.node.create_publisher(CameraInfo, "camera_info", 1)
    verdicts = ros.node.create_publisher(CameraEstimate, "track/camera_estimate", 1)
    recorded = "image", "track", "target_choice", "tracker_input"
    ros.until(lambda: all(ros.node.count_subscribers(topic) > 1 for topic in recorded))

    def until_recorded(track):
        """The recorder may lag, and writes only when it has enough, so frames are sent meanwhile."""

        def has_passed():
            with contextlib.suppress(UserError):
                flight = Flight(bag)
                return (flight.tracks["sequence"][flight.track_frames != NO_FRAME] > track.sequence).any()

        ros.until(has_passed, rig.send, period=0.1)

    def step(picture):
        rig.index += 1
        return rig.step(image_message(picture, stamp_of(rig.index)))

    def calibrate(focal):
        ros.until(infos.get_subscription_count)
        infos.publish(CameraInfo(width=320, height=240, k=np.array([focal, 0, 159.5, 0, focal, 119.5, 0, 0, 1])))
        rig.status()  # the node's next timer, by when it has read that
        rig.status()

    def zoomed():
        to_zoomed = cv2.getRotationMatrix2D((159.5, 119.5), 0, 1.25)
        return cv2.warpAffine(FOOTAGE.picture(rig.index), to_zoomed, (320, 240))

    until_recorded(rig.step())
    calibrate(400.0)
    assert rig.choose(stamp=stamp_ns(rig.step().header.stamp)).success
    before = rig.step()
    calibrate(500.0)
    after = step(zoomed())
    assert after.state == Track.TRACKING and after.width / before.width == pytest.approx(1.25, abs=0.15)
    assert ros.until(lambda: inputs)[0].zoom == 1.25

    # The follower has seen the gimbal turn under a picture that does not change.
    picture = zoomed()
    while (track := step(picture)).state != Track.NO_CAMERA:
        verdicts.publish(CameraEstimate(header=track.header, frozen=True))
    assert track.updated and track.target_id == 1 and has_no_box(track) and np.isnan(track.confidence)
    assert rig.status(lambda status: "frozen" in status["message"])["level"] == DiagnosticStatus.WARN
    thawed = step(zoomed())
    assert thawed.state != Track.NO_CAMERA
    ros.until(lambda: any(each.after_gap and each.sequence == thawed.sequence for each in inputs))

    if Detection2DArray is not None:
        from vision_msgs.msg import Detection2D

        detection, detector = Detection2D(), ros.node.create_publisher(Detection2DArray, "candidates", 1)
        box = detection.bbox
        box.center.position.x, box.center.position.y, box.size_x, box.size_y = 100.0, 80.0, 40.0, 20.0
        while not inputs[-1].candidates:
            detector.publish(Detection2DArray(detections=[detection, Detection2D()]))
            step(np.full((240, 320, 3), rig.index % 2, np.uint8))
        assert list(inputs[-1].candidates) == [80, 70, 40, 20]
    for _ in range(3):
        last = step(zoomed())

    until_recorded(last)
    assert rig.process.stop() == 0
    ros.until((bag / "metadata.yaml").exists)
    flight = Flight(bag)
    whole = flight.tracks["sequence"] <= last.sequence
    again, flown = replay(flight, Tracker()).published[whole], flight.published[whole]
    assert np.array_equal(again["state"], flown["state"]) and State.NO_CAMERA in flown["state"]
    assert np.array_equal(again["box"].astype(np.float32), flown["box"], equal_nan=True)
