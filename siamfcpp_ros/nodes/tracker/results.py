"""Publishes what the session reports: `track`, `detections`, and the record that a replay follows."""

import dataclasses
import math
from collections.abc import Callable

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header

from siamfcpp_ros.camera.frozen import Repeat, RepeatFinder
from siamfcpp_ros.estimate import Estimate, State
from siamfcpp_ros.live.session import HintedFrame, Report, TargetChange
from siamfcpp_ros.msg import TargetChoice, Track, TrackerInput
from siamfcpp_ros.nodes.common import messages
from siamfcpp_ros.nodes.tracker.bearings import Bearings

CHOICES_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)  # a recorder may start late
NO_ANGLES = (math.nan,) * 4


class ResultPublisher:
    def __init__(
        self, node: Node, bearings: Bearings, dropped: Callable[[], int], published: Callable[[Track, Report], None]
    ) -> None:
        """`dropped` counts the frames passed over, and `published` is called after each Track."""
        self._node, self._bearings, self._dropped, self._published = node, bearings, dropped, published
        self._frame_id, self._repeats = "", RepeatFinder()
        self._tracks = node.create_publisher(Track, "track", 10)
        self._choices = node.create_publisher(TargetChoice, "target_choice", CHOICES_QOS)
        self._inputs = node.create_publisher(TrackerInput, "tracker_input", 100)
        self._detections = None
        if messages.Detection2DArray is not None:
            self._detections = node.create_publisher(messages.Detection2DArray, "detections", 10)

    def report(self, report: Report) -> State:
        angles = NO_ANGLES
        if report.shot is None:
            header = Header(stamp=self._node.get_clock().now().to_msg(), frame_id=self._frame_id)
        else:
            header = report.shot.header
            self._frame_id = header.frame_id
            repeat = Repeat.NO
            if report.frame is not None and report.target_id and report.updated:
                repeat = self._repeats.compare(report.frame, report.estimate.box)
            angles = self._bearings.measure(header, report.target_id, report.shot.size, report.estimate, repeat)
            if self._bearings.frozen:
                report = dataclasses.replace(report, estimate=Estimate(State.NO_CAMERA))
        track = messages.track_message(header, report, angles, self._dropped())
        self._tracks.publish(track)
        if self._detections is not None and self._detections.get_subscription_count():
            self._detections.publish(messages.detections_message(track))
        self._published(track, report)
        return report.estimate.state

    def record(self, event: TargetChange | HintedFrame) -> None:
        if isinstance(event, TargetChange):
            self._choices.publish(messages.choice_message(event))
        else:
            self._inputs.publish(messages.input_message(event))
