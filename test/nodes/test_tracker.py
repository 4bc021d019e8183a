"""The tracker node's contract, through real topics and services between processes."""

import dataclasses
import math
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from encodings_support import encode
from geometry_msgs.msg import Point, PointStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from node_support import FOOTAGE, Rig, box_of, has_no_box, stamp_of
from rcl_interfaces.srv import DescribeParameters, GetParameters
from rclpy.parameter import parameter_value_to_python
from rclpy.qos import ReliabilityPolicy
from ros_support import ROOT, image_message, ros  # noqa: F401
from sensor_msgs.msg import CompressedImage, Image
from std_srvs.srv import Trigger

from siamfcpp_ros import Settings, State, Tracker
from siamfcpp_ros.imaging.frame import BgrFrame
from siamfcpp_ros.live.targets import Action
from siamfcpp_ros.msg import TargetChoice, Track
from siamfcpp_ros.tracking.click import ClickToBox


def test_constants_agree_with_the_messages():
    assert all(getattr(Track, state.name) == state for state in State)
    assert all(getattr(TargetChoice, action.name) == action for action in Action)


def test_choosing_following_and_stopping(ros):
    rig = Rig(ros)
    ros.until(lambda: "ready" in rig.process.log)
    early = rig.choose()
    assert not early.success and "no frame" in early.message

    idle = rig.connect().step()
    assert (idle.state, idle.target_id, idle.image_width, idle.image_height) == (Track.IDLE, 0, 320, 240)
    assert has_no_box(idle) and math.isnan(idle.confidence)

    first = rig.choose()
    assert first.success and first.target_id == 1
    offline = Tracker()
    offline.init(FOOTAGE.picture(rig.index), np.float32(FOOTAGE.box(rig.index)).tolist(), stamp_of(rig.index) / 1e9)
    for _ in range(10):
        track = rig.step()
        estimate = offline.update(FOOTAGE.picture(rig.index), stamp_of(rig.index) / 1e9)
        assert rig.follows(track) and track.updated and track.latency > 0
        assert box_of(track) == pytest.approx(estimate.box, abs=1e-2)
        assert (track.confidence, track.quality) == pytest.approx((estimate.confidence, estimate.quality), abs=1e-3)
        centre = track.x + track.width / 2, track.y + track.height / 2
        assert (track.offset_x, track.offset_y) == pytest.approx((centre[0] / 160 - 1, centre[1] / 120 - 1), abs=1e-5)

    for box, stamp, reason in [
        ((math.nan, 10, 20, 20), 0, "finite"),
        ((10, 10, -20, 20), 0, "at least 1 pixel"),
        ((10, 10, 0, 20), 0, "at least 1 pixel"),
        ((400, 10, 20, 20), 0, "outside"),
        ((400, 10, 0, 0), 0, "outside"),
        ((math.nan, 10, 0, 0), 0, "outside"),
        (None, stamp_of(-30), "older than the history"),
        (None, stamp_of(9000), "after the newest"),
    ]:
        refusal = rig.choose(box, stamp)
        assert not refusal.success and reason in refusal.message and refusal.target_id == 0
        track = rig.step()
        assert rig.follows(track) and track.target_id == 1

    x, y = map(round, FOOTAGE.box(rig.index).centre)
    clicked = ClickToBox().box(BgrFrame(FOOTAGE.picture(rig.index)), x, y)
    assert rig.choose((x, y, 0, 0)).target_id == 2 == rig.step().target_id
    ros.until(lambda: len(rig.choices) == 2)
    assert box_of(rig.choices[-1]) == pytest.approx(clicked, abs=1e-3)

    assert ros.call(Trigger, "stop_tracking").success
    track = rig.step()
    assert (track.state, track.target_id) == (Track.IDLE, 0) and has_no_box(track)
    ros.until(lambda: len(rig.choices) == 3)
    assert [(each.action, each.target_id) for each in rig.choices] == [(0, 1), (0, 2), (1, 0)]
    assert rig.choices[-1].sequence == track.sequence
    assert "libtorch" not in Path(f"/proc/{rig.process.popen.pid}/maps").read_text()


def test_a_late_choice_matches_one_on_time(ros):
    rig = Rig(ros).ready()
    seen = rig.index
    rig.choose()
    on_time = [box_of(rig.step()) for _ in range(30)]
    ros.call(Trigger, "stop_tracking")
    rig.index = seen - 1
    for _ in range(30):  # the same second again
        rig.step()

    answer = rig.choose(FOOTAGE.box(seen), stamp_of(seen))
    ros.until(lambda: rig.choices and rig.choices[-1].target_id == answer.target_id)
    assert len(rig.choices[-1].catch_up) == 29
    assert box_of(rig.step()) == on_time[-1]


def test_the_viewing_delay_starts_a_click_on_an_earlier_frame(ros):
    rig = Rig(ros, viewing_delay=50).ready()
    clicks = ros.node.create_publisher(Point, "image_mouse_left", 1)
    click = Point(**dict(zip("xy", FOOTAGE.box(rig.index).centre, strict=True)))
    ros.until(lambda: "older than the history" in rig.process.log, lambda: clicks.publish(click), 0.5)

    seen = rig.index
    ros.spin(3)
    assert ros.set_parameter("tracker", "viewing_delay", 3).successful
    rig.send()
    clicks.publish(click)
    (choice,) = ros.until(lambda: rig.choices)
    assert choice.header.stamp == rig.frame(seen).header.stamp


def test_a_stamped_click_starts_on_its_frame_though_that_was_dropped(ros):
    rig = Rig(ros, script="work").ready()
    clicks = ros.node.create_publisher(PointStamped, "image/click", 1)
    rig.choose()
    rig.script("hang")
    received = int(rig.status()["frames_received"])
    for count in 1, 2, 3:  # the engine hangs on the first, and the third replaces the second
        rig.send()
        rig.status(lambda status, total=received + count: int(status["frames_received"]) >= total)
    rig.script("work")
    seen, (x, y) = rig.frame(rig.index - 1).header, FOOTAGE.box(rig.index - 1).centre
    ros.until(clicks.get_subscription_count)
    clicks.publish(PointStamped(header=seen, point=Point(x=x, y=y)))
    ros.until(lambda: len(rig.choices) == 2)
    assert rig.choices[-1].header == seen and all(track.header != seen for track in rig.tracks)


def test_parameters(ros):
    rig = Rig(ros, window_influence=0).ready()
    names = [each.name for each in dataclasses.fields(Settings)]
    described = ros.call(DescribeParameters, "tracker/describe_parameters", names=names).descriptors
    for field, descriptor in zip(dataclasses.fields(Settings), described, strict=True):
        (limits,) = descriptor.floating_point_range
        assert (limits.from_value, limits.to_value) == field.metadata["range"] and descriptor.description

    shipped = yaml.safe_load((ROOT / "config/tracker.yaml").read_text())["/**"]["ros__parameters"]
    del shipped["camera_timeout"], shipped["history_seconds"]  # the rig sets these
    values = ros.call(GetParameters, "tracker/get_parameters", names=list(shipped)).values
    assert list(map(parameter_value_to_python, values)) == list(shipped.values())

    for name, value in [
        ("resize_rate", 2.0),
        ("resize_rate", 2),
        ("resize_rate", math.nan),
        ("resize_rate", "1"),
        ("threads", 2),
    ]:
        assert not ros.set_parameter("tracker", name, value).successful
    rig.choose()
    before = rig.step()
    assert ros.set_parameter("tracker", "coast_seconds", 0).successful
    rig.step()
    blank = image_message(np.zeros((240, 320, 3), np.uint8), stamp_of(rig.index + 1))
    assert (before.state, rig.step(blank).state) == (Track.TRACKING, Track.LOST)  # with no coasting between
    settings = dict(zip(rig.choices[-1].setting_names, rig.choices[-1].setting_values, strict=True))
    assert rig.choices[-1].action == TargetChoice.SETTINGS
    assert settings == dataclasses.asdict(Tracker(settings={"coast_seconds": 0, "window_influence": 0}).settings)


@pytest.mark.parametrize(
    ("parameters", "reason"), [({"model": "nowhere"}, "nowhere is not a model"), ({"penalty_k": 7.0}, "from 0 to 1")]
)
def test_a_bad_parameter_ends_the_node_with_a_reason(ros, parameters, reason):
    process = ros.start("siamfcpp_ros", "node", **parameters)
    assert process.popen.wait(90) == 1
    assert reason in process.log and "Traceback" not in process.log


def test_an_engine_that_cannot_be_opened_ends_the_node_with_a_reason(ros):
    process = Rig(ros, script="missing").process
    assert process.popen.wait(90) == 1
    assert "no such engine" in process.log and "Traceback" not in process.log


def test_a_missing_parameter_file_ends_the_node_with_a_reason(ros):
    node = ros.start("siamfcpp_ros.nodes.tracker", "--ros-args", "--params-file", "nowhere.yaml", "--")
    assert node.popen.wait(60) == 1 and "cannot start" in node.log and "Traceback" not in node.log


def test_every_kind_of_image_keeps_the_target(ros):
    rig = Rig(ros, remap={"image": "front/image_raw"})
    ros.until(lambda: "ready" in rig.process.log)
    rig.connect(topic="front/image_raw").choose()
    for encoding in "rgb8", "bgra8", "yuv422", "yuv422_yuy2", "nv12", "nv21", "bayer_rggb8":
        rig.index += 1
        name, width, height, step, big, data = encode(FOOTAGE.picture(rig.index), encoding)
        image = Image(encoding=name, width=width, height=height, step=step, is_bigendian=int(big))
        image.header = rig.frame(rig.index).header
        image.data.frombytes(bytes(data))
        assert rig.follows(rig.step(image)), encoding

    for suffix in ".jpg", ".png":
        rig.index += 1
        image = CompressedImage(header=rig.frame(rig.index).header, format=suffix[1:])
        image.data.frombytes(cv2.imencode(suffix, FOOTAGE.picture(rig.index))[1].tobytes())
        rig.connect(kind=CompressedImage, topic="front/image_raw/compressed", message=image)
        assert rig.follows(rig.tracks[-1])

    # A camera with both is read raw and reliably, and is not made to compress.
    compressed, rig.camera = rig.camera, None
    rig.connect(topic="front/image_raw")
    ros.until(lambda: compressed.get_subscription_count() == 0)
    (reader,) = ros.node.get_subscriptions_info_by_topic(rig.camera.topic_name)
    assert reader.qos_profile.reliability == ReliabilityPolicy.RELIABLE


def test_lifecycle(ros):
    def change(transition):
        return ros.call(ChangeState, "tracker/change_state", transition=Transition(id=transition)).success

    rig = Rig(ros, autostart=False)
    assert ros.call(GetState, "tracker/get_state").current_state.label == "unconfigured"
    for target_id in 1, 2:
        assert change(Transition.TRANSITION_CONFIGURE)
        assert "not active" in rig.choose().message
        assert change(Transition.TRANSITION_ACTIVATE)
        ros.until(lambda count=target_id: rig.process.log.count("ready") == count)
        assert rig.connect().step().state == Track.IDLE
        assert rig.choose().target_id == target_id and rig.follows(rig.step())
        assert change(Transition.TRANSITION_DEACTIVATE)
        ros.until(lambda: rig.tracks[-1].state == Track.NO_CAMERA and rig.camera.get_subscription_count() == 0)
        assert change(Transition.TRANSITION_CLEANUP)

    not_allowed = ChangeState.Request(transition=Transition(id=Transition.TRANSITION_DEACTIVATE))
    answer = ros.client(ChangeState, "tracker/change_state").call_async(not_allowed)
    ros.until(lambda: answer.done() or "a request failed" in rig.process.log)
    assert ros.call(GetState, "tracker/get_state").current_state.label == "unconfigured"


def test_detections(ros):
    vision_msgs = pytest.importorskip("vision_msgs.msg", reason="vision_msgs comes only with a real ROS 2")
    rig = Rig(ros).ready()
    arrays = ros.listen(vision_msgs.Detection2DArray, "detections")
    assert ros.until(lambda: arrays, rig.send)[0].detections == []
    rig.step()
    rig.choose()
    track = rig.step()
    ros.until(lambda: arrays[-1].header == track.header)
    (detection,) = arrays[-1].detections
    assert detection.id == "1" and detection.results[0].hypothesis.score == pytest.approx(track.confidence)
    box = detection.bbox
    corner = box.center.position.x - box.size_x / 2, box.center.position.y - box.size_y / 2
    assert (*corner, box.size_x, box.size_y) == pytest.approx(box_of(track), abs=1e-3)
