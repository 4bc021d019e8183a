"""A bag recorded from the real node, over DDS."""

import itertools
import time

import numpy as np
import pytest
from bags_support import siamfcpp, write_bag

from siamfcpp_ros import State, Tracker
from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.bags.replay import replay
from siamfcpp_ros.synthetic import Footage

pytest.importorskip("rclpy")

from builtin_interfaces.msg import Time
from ros_support import image_message, ros  # noqa: F401
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger

from siamfcpp_ros.msg import TargetChoice, Track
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
