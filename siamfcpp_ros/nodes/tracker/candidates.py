"""Boxes as vision_msgs has them: a detector's come in as candidates, and the targets' go out as detections."""

import math
from collections.abc import Sequence
from typing import Any

from rclpy.node import Node
from std_msgs.msg import Header

from siamfcpp_ros.estimate import Box, State
from siamfcpp_ros.live.hints import HintSource
from siamfcpp_ros.msg import Track
from siamfcpp_ros.nodes.common.messages import NEWEST, nanoseconds

try:
    from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose
except ImportError:  # the ROS 2 wheels and ros-base lack it
    Detection2D = Detection2DArray = None

MOST_CANDIDATES = 32


def listen_for_candidates(node: Node, hints: HintSource) -> None:
    def offer(array: Any) -> None:
        hints.offer(candidate_boxes(array), nanoseconds(array.header.stamp))

    if Detection2DArray:
        node.create_subscription(Detection2DArray, "candidates", offer, NEWEST)
    else:
        node.get_logger().warning("vision_msgs is not installed: no detections, candidates or target_detection")


def detection_box(detection: Any) -> Box:
    centre, width, height = detection.bbox.center.position, detection.bbox.size_x, detection.bbox.size_y
    return Box(centre.x - width / 2, centre.y - height / 2, width, height)


def candidate_boxes(array: Any) -> tuple[Box, ...]:
    """The usable boxes of a Detection2DArray, the best scored first."""
    ranked = sorted(array.detections, key=lambda each: -max((one.hypothesis.score for one in each.results), default=0))
    usable = (box for box in map(detection_box, ranked) if math.isfinite(sum(box)) and min(box.width, box.height) >= 1)
    return tuple(usable)[:MOST_CANDIDATES]


def detections_message(header: Header, tracks: Sequence[Track]) -> Any:
    detections = Detection2DArray(header=header)
    for track in (each for each in tracks if each.state == State.TRACKING):
        result = ObjectHypothesisWithPose()
        result.hypothesis.class_id, result.hypothesis.score = "target", track.confidence
        detection = Detection2D(header=header, id=str(track.target_id), results=[result])
        box = detection.bbox
        box.center.position.x, box.center.position.y = track.x + track.width / 2, track.y + track.height / 2
        box.size_x, box.size_y = track.width, track.height
        detections.detections.append(detection)
    return detections
