"""Several targets and a lost one in the real node, and the flight's replay from its bag."""

import math
import time

import numpy as np
import pytest
import traffic_support as traffic
from bags_support import siamfcpp, write_bag
from node_support import Rig, box_of, overlap, stamp_of
from rclpy.serialization import deserialize_message, serialize_message
from ros_support import image_message, ros  # noqa: F401
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from siamfcpp_ros.estimate import Box, Estimate, LastSeen, State, Suspect
from siamfcpp_ros.imaging.drawing import Overview
from siamfcpp_ros.msg import Suspects, TargetChoice, Track, TrackerInput
from siamfcpp_ros.nodes.tracker.results import suspects_message
from siamfcpp_ros.srv import InitTarget, TargetId


class TrafficRig(Rig):
    lanes = range(3)

    def frame(self, index, stamp=None):
        return image_message(traffic.picture(index, self.lanes), stamp_of(index))

    def start(self, service, lane, ago=0, click=False):
        box = traffic.box(lane, self.index - ago)
        request = self.request(Box(*box.centre, 0, 0) if click else box, stamp_of(self.index - ago))
        return self.ros.call(InitTarget, service, **request)


def test_an_operators_flight_with_several_targets_is_replayed_exactly(ros, tmp_path):
    records = []
    recorded = {"image": Image, "track": Track, "tracks": Track, "target_choice": TargetChoice}
    for topic, kind in {**recorded, "tracker_input": TrackerInput}.items():
        names = f"/{topic}", f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"
        ros.node.create_subscription(
            kind, topic, lambda data, names=names: records.append((*names, time.time_ns(), data)), 1000, raw=True
        )
    everyone, suspects = ros.listen(Track, "tracks"), ros.listen(Suspects, "track/suspects")
    rig = TrafficRig(ros, max_targets=3, coast_seconds=0.1, horizontal_fov=60.0).ready()

    def fly(selected, lanes):
        """Until these targets, and no others, are seen on the vehicles of their lanes."""
        for _ in range(60):
            track = rig.step()
            found = ros.until(
                lambda t=track: len(same := [e for e in everyone if e.header == t.header]) >= len(lanes) and same
            )
            on = {each.target_id for each in found if each.state == Track.TRACKING}
            if on == set(lanes):
                break
        assert track.target_id == selected and sorted(each.target_id for each in found) == sorted(on) == sorted(lanes)
        for each in found:
            assert overlap(box_of(each), traffic.box(lanes[each.target_id], rig.index)) > 0.5
            assert math.tan(each.azimuth) == pytest.approx(each.offset_x * math.tan(math.pi / 6), abs=0.01)

    for _ in range(20):
        rig.step()
    assert rig.start("init_target", 2, ago=15, click=True).target_id == 1
    fly(1, {1: 2})
    assert [rig.start("add_target", lane, ago=18).target_id for lane in (1, 0)] == [2, 3]
    fly(1, {1: 2, 2: 1, 3: 0})
    assert all(each.state != Track.LOST for each in everyone)
    assert "as target 2" in rig.start("add_target", 1).message
    assert rig.start("init_target", 1, click=True).message == "target 2 is selected"
    fly(2, {1: 2, 2: 1, 3: 0})

    rig.lanes = 0, 2
    while rig.step().state != Track.LOST:
        assert rig.index < 200
    lost = ros.until(lambda: [each for each in suspects if each.header == rig.tracks[-1].header])[0]
    last = Box(lost.last_x, lost.last_y, lost.last_width, lost.last_height)
    assert lost.target_id == 2 and overlap(last, traffic.box(1, rig.index - round(lost.unseen * 30))) > 0.5
    rig.lanes = range(3)
    for _ in range(8):
        rig.step()
    assert rig.start("resume_target", 1, ago=7).target_id == 2
    fly(2, {1: 2, 2: 1, 3: 0})

    assert ros.call(TargetId, "drop_target", target_id=2).success
    fly(0, {1: 2, 3: 0})
    assert "no target 2" in ros.call(TargetId, "select_target", target_id=2).message
    assert ros.call(TargetId, "select_target", target_id=3).success
    fly(3, {1: 2, 3: 0})
    ros.until(lambda: sum(each[0] == "/tracks" for each in records) == len(everyone))

    bag = write_bag(tmp_path / "flight", records)
    assert "the node's state and box in all" in siamfcpp("report", bag, "--replay", "--out", tmp_path / "report")
    page = (tmp_path / "report/report.html").read_text()
    assert all(words in page for words in ("Selected (s)", "add at", "resume at", "drop", "select"))
    siamfcpp("track", bag, "--out", tmp_path / "out.txt")
    rows = np.loadtxt(tmp_path / "out.txt", delimiter=",")
    assert rows[-2:, 1].tolist() == [1, 3] and rows[-1, 2:6] == pytest.approx(box_of(rig.tracks[-1]), abs=1e-3)


def test_the_example_consumer_steers_only_by_a_target_that_is_seen(ros):
    consumer, tracks = ros.start("examples.consumer"), ros.node.create_publisher(Track, "track", 1)
    for state, words in (Track.COASTING, "no target is seen"), (Track.TRACKING, "target 4 is +0.50 right"):
        assert "target 4" not in consumer.log
        track = Track(state=state, target_id=4, offset_x=0.5)
        ros.until(lambda words=words: words in consumer.log, lambda track=track: tracks.publish(track))
    ros.until(lambda: consumer.log.endswith("the tracker is silent\n"))
    assert consumer.stop() == 0


def test_a_click_takes_the_box_that_yolo_ros_found_and_every_target_is_a_detection(ros):
    yolo = pytest.importorskip("yolo_msgs.msg", reason="yolo_ros is not installed")
    vision = pytest.importorskip("vision_msgs.msg", reason="vision_msgs comes only with a real ROS 2")
    ros.start("examples.yolo_candidates", remap={"/yolo/detections": "yolo"})
    rig, detector = TrafficRig(ros).ready(), ros.node.create_publisher(yolo.DetectionArray, "yolo", 1)
    relayed, arrays = (ros.listen(vision.Detection2DArray, topic) for topic in ("candidates", "detections"))
    car = yolo.Detection(class_name="car", score=0.9)
    (car.bbox.center.position.x, car.bbox.center.position.y), car.bbox.size.x, car.bbox.size.y = (
        (240.0, 65.0),
        64.0,
        34.0,
    )
    array = yolo.DetectionArray(header=rig.step().header, detections=[car, yolo.Detection(class_name="kite")])
    ros.until(lambda: len(relayed) > 10, lambda: detector.publish(array))
    assert len(relayed[0].detections) == 1
    assert rig.choose((276, 65, 0, 0)).message == "target 1 starts from box 208.0,48.0,64.0,34.0"
    rig.start("add_target", 1)
    ros.until(lambda: arrays and [each.id for each in arrays[-1].detections] == ["1", "2"], rig.send)


def test_suspects_keep_their_order_in_the_message():
    suspects = tuple(Suspect(Box(number, 2, 3, 4), np.float32(0.5) ** number) for number in range(1, 6))
    lost = Estimate(State.LOST, last_seen=LastSeen(Box(-9, 8, 7, 6), 5), suspects=suspects)
    sent = deserialize_message(serialize_message(suspects_message(Header(), Overview.of(3, {3: lost}))), Suspects)
    assert [(box_of(each), each.probability) for each in sent.suspects] == list(suspects)
    assert (sent.target_id, sent.last_x, sent.last_height, sent.unseen) == (3, -9, 6, 5)
