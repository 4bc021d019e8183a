"""The tracker node's messages, from plain values."""

import dataclasses
import importlib
import math
import time
from collections.abc import Iterable, Sequence
from typing import Any

from builtin_interfaces.msg import Time
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import State
from siamfcpp_ros.imaging.drawing import Overview
from siamfcpp_ros.live.session import HintedFrame, Report, TargetChange
from siamfcpp_ros.msg import Suspect, Suspects, TargetChoice, Track, TrackerInput

try:
    from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose
except ImportError:  # the ROS 2 wheels and ros-base lack it
    Detection2DArray = None

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def message_class(type_name: str) -> Any:
    """Of a type as the ROS graph names it, such as sensor_msgs/msg/Image."""
    package, _, name = type_name.rpartition("/")
    try:
        return getattr(importlib.import_module(package.replace("/", ".")), name)
    except (ImportError, AttributeError) as error:
        debian = package.partition("/")[0].replace("_", "-")
        raise UserError(f"{type_name} is not installed: apt install ros-$ROS_DISTRO-{debian}") from error


def nanoseconds(stamp: Time) -> int:
    return stamp.sec * 10**9 + stamp.nanosec


def time_message(stamp_ns: int) -> Time:
    seconds, rest = divmod(stamp_ns, 10**9)
    return Time(sec=seconds, nanosec=rest)


def filled(kind: type, values: Iterable[float]) -> Any:
    """A message whose fields are x, y, z and perhaps w."""
    return kind(**{name: float(value) for name, value in zip("xyzw", values, strict=False)})


def track_message(header: Header, report: Report, target_id: int, angles: Sequence[float], dropped: int) -> Track:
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
        track.offset_x = _within_one((2 * x + width) / track.image_width - 1)
        track.offset_y = _within_one((2 * y + height) / track.image_height - 1)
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


def detections_message(header: Header, tracks: Sequence[Track]) -> Any:
    detections = Detection2DArray(header=header)
    for track in (each for each in tracks if each.state == State.TRACKING):
        result = ObjectHypothesisWithPose()
        result.hypothesis.class_id, result.hypothesis.score = "target", track.confidence
        detection = Detection2D(header=track.header, id=str(track.target_id), results=[result])
        box = detection.bbox
        box.center.position.x, box.center.position.y = track.x + track.width / 2, track.y + track.height / 2
        box.size_x, box.size_y = track.width, track.height
        detections.detections.append(detection)
    return detections


def choice_message(change: TargetChange) -> TargetChoice:
    tracker, choice = change.tracker, change.choice
    settings = dataclasses.asdict(tracker.settings)
    message = TargetChoice(
        header=change.shot.header if change.shot else Header(),
        action=int(choice.action),
        target_id=choice.target_id,
        sequence=change.sequence,
        catch_up=[time_message(stamp_ns) for stamp_ns in change.catch_up_ns],
        setting_names=list(settings),
        setting_values=_floats(*settings.values()),
        plain=tracker.plain,
        model=tracker.engine.model.fingerprint,
        engine=tracker.engine.name,
    )
    message.x, message.y, message.width, message.height = _floats(*choice.box)
    return message


def input_message(hinted: HintedFrame) -> TrackerInput:
    after_gap, zoom, candidates = hinted.hints
    message = TrackerInput(header=hinted.shot.header, target_id=hinted.target_id, sequence=hinted.sequence)
    message.catch_up, message.after_gap, message.zoom = hinted.catch_up, after_gap, float(zoom)
    message.candidates = [float(value) for box in candidates for value in box]
    return message


def _floats(*values: float) -> list[float]:
    """Messages take no ints and no NumPy scalars for a float."""
    return [float(value) for value in values]


def _within_one(value: float) -> float:
    """NaN stays NaN."""
    return math.copysign(1.0, value) if abs(value) > 1 else value
