"""Publishes what the session reports: the tracks, `detections`, the suspects, and the record that a replay follows."""

import dataclasses
import math
import time
from collections.abc import Callable, Sequence

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header

from siamfcpp_ros.camera.frozen import Repeat, RepeatFinder
from siamfcpp_ros.estimate import State
from siamfcpp_ros.imaging.drawing import Overview
from siamfcpp_ros.live.hints import Hints
from siamfcpp_ros.live.history import Shot
from siamfcpp_ros.live.session import Report
from siamfcpp_ros.live.targets import Choice
from siamfcpp_ros.msg import Suspect, Suspects, TargetChoice, Track, TrackerInput
from siamfcpp_ros.nodes.common.messages import time_message
from siamfcpp_ros.nodes.tracker.bearings import Bearings
from siamfcpp_ros.nodes.tracker.candidates import Detection2DArray, detections_message
from siamfcpp_ros.tracking.tracker import Tracker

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
        self._detections = Detection2DArray and node.create_publisher(Detection2DArray, "detections", 10)

    def report(self, report: Report) -> State:
        angles, shot, overview = NO_ANGLES, report.shot, report.overview
        if shot is None:
            header = Header(stamp=self._node.get_clock().now().to_msg(), frame_id=self._frame_id)
        else:
            header, repeat, self._frame_id = shot.header, Repeat.NO, shot.header.frame_id
            if report.frame is not None and overview.target_id and overview.target_id in report.updated:
                repeat = self._repeats.compare(report.frame, overview.box)
            angles = self._bearings.measure(header, overview.target_id, shot.size, overview, repeat)
            if self._bearings.meter.freeze.frozen:
                report = report._replace(overview=(overview := overview.without_camera()))
        track = _track_message(header, report, overview.target_id, angles, self._dropped())
        self._selected.publish(track)
        tracks = [track] if overview.target_id else []
        for target_id, estimate in overview.others.items():
            angles = self._bearings.aside(header, shot.size, estimate) if shot else NO_ANGLES
            tracks.append(_track_message(header, report, target_id, angles, track.dropped_frames))
        for each in tracks if self._tracks.get_subscription_count() else ():
            self._tracks.publish(each)
        if self._detections and self._detections.get_subscription_count():
            self._detections.publish(detections_message(header, tracks))
        if overview.last_seen:
            self._suspects.publish(suspects_message(header, overview))
        self._published(track, report)
        return overview.state

    def chose(self, choice: Choice, sequence: int, tracker: Tracker, shot: Shot | None, steps: Sequence[int]) -> None:
        settings, engine = dataclasses.asdict(tracker.settings), tracker.engine
        message = TargetChoice(header=shot.header if shot else Header(), action=int(choice.action))
        message.target_id, message.sequence = choice.target_id, sequence
        message.x, message.y, message.width, message.height = _floats(*choice.box)
        message.catch_up = [time_message(stamp_ns) for stamp_ns in steps]
        message.setting_names, message.setting_values = list(settings), _floats(*settings.values())
        message.plain, message.model, message.engine = tracker.plain, engine.model.fingerprint, engine.name
        self._choices.publish(message)

    def hinted(self, shot: Shot, target_id: int, sequence: int, catch_up: bool, hints: Hints) -> None:
        message = TrackerInput(header=shot.header, target_id=target_id, sequence=sequence, catch_up=catch_up)
        message.after_gap, message.zoom = hints.after_gap, float(hints.zoom)
        message.candidates = _floats(*np.ravel(hints.candidates))
        self._inputs.publish(message)


def _track_message(header: Header, report: Report, target_id: int, angles: Sequence[float], dropped: int) -> Track:
    """`angles` are the azimuth, the elevation and their rates."""
    estimate = report.overview.targets.get(target_id, report.overview)
    track = Track(header=header, state=int(estimate.state), target_id=target_id)
    track.sequence, track.updated, track.dropped_frames = report.sequence, target_id in report.updated, dropped
    track.x, track.y, track.width, track.height = x, y, width, height = _floats(*estimate.box)
    track.confidence, track.quality = _floats(estimate.confidence, estimate.quality)
    track.velocity_x, track.velocity_y = _floats(*estimate.velocity)
    track.azimuth, track.elevation, track.azimuth_rate, track.elevation_rate = _floats(*angles)
    track.offset_x = track.offset_y = track.latency = math.nan
    if report.shot is not None:
        track.image_width, track.image_height = report.shot.size
        offsets = (2 * x + width) / track.image_width - 1, (2 * y + height) / track.image_height - 1
        track.offset_x, track.offset_y = (math.copysign(1, each) if abs(each) > 1 else each for each in offsets)
        track.latency = time.monotonic() - report.shot.arrived
    return track


def suspects_message(header: Header, overview: Overview) -> Suspects:
    assert overview.last_seen is not None
    message, (box, seconds) = Suspects(header=header, target_id=overview.target_id), overview.last_seen
    message.last_x, message.last_y, message.last_width, message.last_height, message.unseen = _floats(*box, seconds)
    for box, probability in overview.suspects:
        x, y, width, height = _floats(*box)
        message.suspects.append(Suspect(x=x, y=y, width=width, height=height, probability=float(probability)))
    return message


def _floats(*values: float) -> list[float]:
    """Messages take no ints and no NumPy scalars for a float."""
    return [float(value) for value in values]
