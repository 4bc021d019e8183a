"""Publishes what the session reports: the tracks, `detections`, the suspects, and the record that a replay follows."""

import dataclasses
import math
from collections.abc import Callable

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header

from siamfcpp_ros.camera.frozen import Repeat, RepeatFinder
from siamfcpp_ros.estimate import State
from siamfcpp_ros.live.session import HintedFrame, Report, TargetChange
from siamfcpp_ros.msg import Suspects, TargetChoice, Track, TrackerInput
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
        self._selected = node.create_publisher(Track, "track", 10)
        self._tracks = node.create_publisher(Track, "tracks", 100)
        self._suspects = node.create_publisher(Suspects, "track/suspects", 10)
        self._choices = node.create_publisher(TargetChoice, "target_choice", CHOICES_QOS)
        self._inputs = node.create_publisher(TrackerInput, "tracker_input", 100)
        self._detections = None
        if messages.Detection2DArray is not None:
            self._detections = node.create_publisher(messages.Detection2DArray, "detections", 10)

    def report(self, report: Report) -> State:
        angles, shot, overview = NO_ANGLES, report.shot, report.overview
        if shot is None:
            header = Header(stamp=self._node.get_clock().now().to_msg(), frame_id=self._frame_id)
        else:
            header, repeat = shot.header, Repeat.NO
            self._frame_id = header.frame_id
            if report.frame is not None and overview.target_id and overview.target_id in report.updated:
                repeat = self._repeats.compare(report.frame, overview.box)
            angles = self._bearings.measure(header, overview.target_id, shot.size, overview, repeat)
            if self._bearings.frozen:
                overview = overview.without_camera()
                report = dataclasses.replace(report, overview=overview)
        track = messages.track_message(header, report, overview.target_id, angles, self._dropped())
        self._selected.publish(track)
        tracks = [track] if overview.target_id else []
        for target_id, estimate in overview.others.items():
            angles = self._bearings.aside(header, shot.size, estimate) if shot else NO_ANGLES
            tracks.append(messages.track_message(header, report, target_id, angles, track.dropped_frames))
        for each in tracks if self._tracks.get_subscription_count() else ():
            self._tracks.publish(each)
        if self._detections is not None and self._detections.get_subscription_count():
            self._detections.publish(messages.detections_message(header, tracks))
        if overview.last_seen:
            self._suspects.publish(messages.suspects_message(header, overview))
        self._published(track, report)
        return overview.state

    def record(self, event: TargetChange | HintedFrame) -> None:
        if isinstance(event, TargetChange):
            self._choices.publish(messages.choice_message(event))
        else:
            self._inputs.publish(messages.input_message(event))
