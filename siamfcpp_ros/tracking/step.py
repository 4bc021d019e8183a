"""What is known of the step from one frame to the next, besides the pixels."""

from collections.abc import Sequence
from typing import NamedTuple

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.imaging.frame import Frame


class Step(NamedTuple):
    elapsed: float  # seconds
    after_gap: bool = False  # the camera was away
    zoom: float = 1.0  # this frame's focal length over the last one's
    detections: Sequence[Box] = ()  # a detector's boxes, as places to look for a lost target


def zoomed(box: Box, zoom: float, frame: Frame) -> Box:
    """Where a zoom about the picture's centre takes a box."""
    x, y = (start + (start - side / 2) * (zoom - 1) for start, side in ((box.x, frame.width), (box.y, frame.height)))
    return Box(x, y, box.width * zoom, box.height * zoom)
