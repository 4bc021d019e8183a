"""Turns a click into the box of the object under it.

Nobody knows how large that object is, so a network looks at crops of many sizes around the click. Each look gives a
box and the IoU that it expects, and the looks then vote.
"""

import math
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
# Between these ratios of height to width, a box goes from its full width to this share of it.
UPRIGHT = 1.2, 1.8
BODY_WIDTH = 0.8


class ClickToBox:
    def __init__(self, threads: int = 1, model: str | Path | None = None, engine: str = "onnxruntime") -> None:
        """`model` is a folder that `siamfcpp train-click` wrote; by default the shipped one."""
        folder = Path(model or SHIPPED_CLICK_MODEL).expanduser()
        self._network = open_graph(load_click_model(folder), CLICK_GRAPH, engine, threads)

    def box(self, frame: Frame | np.ndarray, x: float, y: float) -> Box:
        """The box lies within the frame. Some viewers report the far edge as x = width, so that counts as on it."""
        frame = as_frame(frame)
        if not (0 <= x <= frame.width and 0 <= y <= frame.height):
            raise UserError(f"click {x:g},{y:g} lies outside the {frame.width}x{frame.height} image")
        x, y = min(x, frame.width - 1), min(y, frame.height - 1)
        steps = np.geomspace(SMALLEST_VIEW, max(math.sqrt(frame.width * frame.height), SMALLEST_VIEW), SCALES) / CROP
        looks = np.array([self._look(frame, x, y, step) for step in steps])
        edges = _without_limbs(_consensus(looks[:, :4], looks[:, 4]))
        left, top, right, bottom = (edges + np.tile((x + 0.5, y + 0.5), 2)).clip(0, (frame.width, frame.height) * 2)
        return Box(float(left), float(top), float(right - left), float(bottom - top))

    def _look(self, frame: Frame, x: float, y: float, step: float) -> np.ndarray:
        """The network's row for a crop with `step` frame pixels to a pixel, its box in frame pixels from the click."""
        row = self._network(_crop(frame, x, y, step)[None, :CROP, :CROP])[0].copy()
        row[:4] *= step
        return row


def _consensus(boxes: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The box that overlaps the trusted ones most, averaged with those like it. A part and its whole stay apart."""
    # Growing each to hold the click gives it an area, and something in common with every other.
    near, far = np.minimum(boxes[:, :2], -SMALLEST_BOX / 2), np.maximum(boxes[:, 2:], SMALLEST_BOX / 2)
    areas = (far - near).prod(axis=1)
    common = (np.minimum(far[:, None], far) - np.maximum(near[:, None], near)).prod(axis=2)
    overlaps = common / (areas[:, None] + areas - common)
    trust = expected**2 + 1e-9
    winner = (overlaps @ trust).argmax()
    return np.average(np.hstack([near, far]), axis=0, weights=trust * overlaps[winner] ** 2)


def _without_limbs(edges: np.ndarray) -> np.ndarray:
    """An upright target is mostly a walker, whose box at mid-stride would bring much background into the template."""
    left, top, right, bottom = edges
    trim = (right - left) * (1 - np.interp((bottom - top) / (right - left), UPRIGHT, (1, BODY_WIDTH))) / 2
    return np.array([min(left + trim, -SMALLEST_BOX / 2), top, max(right - trim, SMALLEST_BOX / 2), bottom])


def _crop(frame: Frame, x: float, y: float, step: float) -> np.ndarray:
    """A square with the click at its middle pixel. A wide view is sampled finer and averaged, against aliasing."""
    side, fineness = 2 * CLICK + 1, 2 if step > 1.5 else 1
    reach = (side * fineness - 1) / 2 * step / fineness
    fine = frame.exact().sample(x - reach, y - reach, step / fineness, (side * fineness,) * 2, (OUTSIDE,) * 3)
    return cv2.resize(fine, (side, side), interpolation=cv2.INTER_AREA)
