"""A detector's boxes, as places to look for a lost target, and as what a click may mean."""

import math
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.live.hints import HintSource
from siamfcpp_ros.nodes.common.messages import Detection2DArray, nanoseconds

MOST_CANDIDATES = 32
NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)  # hears either kind of publisher


def listen_for_candidates(node: Node, hints: HintSource) -> None:
    def offer(array: Any) -> None:
        hints.offer(candidate_boxes(array), nanoseconds(array.header.stamp))

    if Detection2DArray is not None:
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
