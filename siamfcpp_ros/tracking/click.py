"""Turns a click into the box of the object under or beside it.

Nobody knows how large that object is, so a network looks at crops of many sizes around the click. Each look gives a
box and the IoU that it expects, and the looks then vote. A few more looks from the winner's centre join a second vote.
"""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from siamfcpp_ros.engines.selection import open_graph
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box
from siamfcpp_ros.imaging.frame import Frame, as_frame
from siamfcpp_ros.model.click_model import CLICK, CLICK_GRAPH, CROP, OUTSIDE, SHIPPED_CLICK_MODEL, load_click_model

SCALES = 12
SMALLEST_VIEW = 24  # pixels across
SMALLEST_BOX = 4
MARGIN = 0.04  # on each side: the network's boxes are tighter than those that people draw
SECOND_SIDES = 22, 30, 42, 58  # the object's longer side in the looks from its centre, in crop pixels
MOST_READINGS = 3
SAME_READING = 0.5  # boxes with this IoU show one thing
LEAST_EXPECTED = 0.05  # a look that expects a lower IoU has seen nothing
# Between these ratios of height to width, a box goes from its full width to this share of it.
UPRIGHT = 1.2, 1.8
BODY_WIDTH = 0.9


class ClickToBox:
    def __init__(self, threads: int = 1, model: str | Path | None = None, engine: str = "onnxruntime") -> None:
        """`model` is a folder that `siamfcpp train-click` wrote; by default the shipped one."""
        folder = Path(model or SHIPPED_CLICK_MODEL).expanduser()
        self._network = open_graph(load_click_model(folder), CLICK_GRAPH, engine, threads)

    def box(self, frame: Frame | np.ndarray, x: float, y: float) -> Box:
        """The likeliest of the `readings`."""
        return self.readings(frame, x, y)[0]

    def readings(self, frame: Frame | np.ndarray, x: float, y: float) -> list[Box]:
        """The distinct things that a click may mean, such as an object, its part and its group, the likeliest first.

        There is always one. Each lies within the frame, but need not hold the click, which may have missed.
        Some viewers report the far edge as x = width, so that counts as on it.
        """
        frame = as_frame(frame)
        if not (0 <= x <= frame.width and 0 <= y <= frame.height):
            raise UserError(f"click {x:g},{y:g} lies outside the {frame.width}x{frame.height} image")
        size = np.array([frame.width, frame.height])
        click = np.minimum((x, y), size - 1) + 0.5
        steps = np.geomspace(SMALLEST_VIEW, max(math.sqrt(size.prod()), SMALLEST_VIEW), SCALES) / CROP
        looks = [self._look(frame, click, step) for step in steps]
        near, far = next(_votes(looks, size)).reshape(2, 2)
        # The network is surest of an object in the middle of its crop.
        looks += [self._look(frame, (near + far) / 2, (far - near).max() / side) for side in SECOND_SIDES]
        return [_without_limbs(each) for each in itertools.islice(_votes(looks, size), MOST_READINGS)]

    def _look(self, frame: Frame, middle: np.ndarray, step: float) -> np.ndarray:
        """A box's edges in the frame and its expected IoU, from a crop with `step` frame pixels to a pixel."""
        x, y = (middle - 0.5).tolist()
        row = self._network(_crop(frame, x, y, step)[None, :CROP, :CROP])[0]
        margin = MARGIN * (row[2:4] - row[:2])
        return np.r_[middle + step * (row[:2] - margin), middle + step * (row[2:4] + margin), row[4]]


def _within(boxes: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Each box with a part of the frame in it, and nothing else."""
    least = np.minimum(SMALLEST_BOX, size)
    near = boxes[:, :2].clip(0, size - least)
    return np.hstack([near, boxes[:, 2:].clip(near + least, size)])


def _overlaps(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    common = (np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])).clip(0).prod(axis=1)
    return common / ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) + (box[2:] - box[:2]).prod() - common)


def _votes(looks: list[np.ndarray], size: np.ndarray) -> Iterator[np.ndarray]:
    """The box that overlaps the trusted ones most, averaged with those like it; and so on for those unlike it."""
    boxes, expected = _within(np.array(looks)[:, :4], size), np.array(looks)[:, 4]
    while len(boxes):
        overlaps, trust = np.array([_overlaps(boxes, box) for box in boxes]), expected**2 + 1e-9
        like_winner = overlaps[(overlaps @ trust).argmax()]
        mean = np.average(boxes, axis=0, weights=trust * like_winner**2)
        yield mean
        others = (np.maximum(like_winner, _overlaps(boxes, mean)) < SAME_READING) & (expected > LEAST_EXPECTED)
        boxes, expected = boxes[others], expected[others]


def _without_limbs(edges: np.ndarray) -> Box:
    """An upright target is mostly a walker, whose box at mid-stride would bring much background into the template."""
    left, top, right, bottom = edges.tolist()
    width = (right - left) * float(np.interp((bottom - top) / (right - left), UPRIGHT, (1, BODY_WIDTH)))
    return Box((left + right - width) / 2, top, width, bottom - top)


def _crop(frame: Frame, x: float, y: float, step: float) -> np.ndarray:
    """A square with the click at its middle pixel. A wide view is sampled finer and averaged, against aliasing."""
    side, fineness = 2 * CLICK + 1, 2 if step > 1.5 else 1
    reach = (side * fineness - 1) / 2 * step / fineness
    fine = frame.exact().sample(x - reach, y - reach, step / fineness, (side * fineness,) * 2, (OUTSIDE,) * 3)
    return cv2.resize(fine, (side, side), interpolation=cv2.INTER_AREA)
