"""A detector's boxes, from stand-ins with vision_msgs' fields, so as to run without that package."""

import math
from types import SimpleNamespace as Fields

from siamfcpp_ros.nodes.tracker.candidates import MOST_CANDIDATES, candidate_boxes


def detection(x, width=10, scores=()):
    box = Fields(center=Fields(position=Fields(x=x, y=50)), size_x=width, size_y=20)
    return Fields(bbox=box, results=[Fields(hypothesis=Fields(score=score)) for score in scores])


def test_the_best_usable_boxes_come_first():
    unusable = [detection(math.nan, scores=[1]), detection(5, width=0, scores=[1]), detection(5, width=math.inf)]
    scored = [detection(100, scores=[0.2]), detection(200, scores=[0.1, 0.9])]
    boxes = candidate_boxes(Fields(detections=[*unusable, *map(detection, range(1000)), *scored]))
    assert boxes[:3] == ((195, 40, 10, 20), (95, 40, 10, 20), (-5, 40, 10, 20)) and len(boxes) == MOST_CANDIDATES
