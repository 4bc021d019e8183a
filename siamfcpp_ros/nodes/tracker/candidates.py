"""A detector's boxes, as places to look for a lost target."""

import math
from typing import Any

from siamfcpp_ros.estimate import Box

MOST_CANDIDATES = 32


def detection_box(detection: Any) -> Box:
    centre, width, height = detection.bbox.center.position, detection.bbox.size_x, detection.bbox.size_y
    return Box(centre.x - width / 2, centre.y - height / 2, width, height)


def candidate_boxes(array: Any) -> tuple[Box, ...]:
    """The usable boxes of a Detection2DArray, the best scored first."""
    ranked = sorted(array.detections, key=lambda each: -max((one.hypothesis.score for one in each.results), default=0))
    usable = (box for box in map(detection_box, ranked) if math.isfinite(sum(box)) and min(box.width, box.height) >= 1)
    return tuple(usable)[:MOST_CANDIDATES]
