"""Runs the network on a part of a frame, and reads its cells in the frame's pixels.

Pixels are inclusive, as in the paper's code: a box's centre is x + (width - 1) / 2.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.estimate import Box
from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.imaging.frame import Colour, Frame
from siamfcpp_ros.tracking.settings import Settings


class EngineFault(RuntimeError):
    """The network's output is not usable."""


@dataclass(frozen=True)
class Response:
    """The network's cells for one crop, valid until the engine's next call."""

    cells: np.ndarray  # (6, cells): score, quality, and x0, y0, x1, y1 in the crop
    origin: tuple[float, float]  # the crop's first pixel in the frame
    step: float  # the frame's pixels for one of the crop's

    def in_frame(self, x0: float, y0: float, x1: float, y1: float) -> tuple[Vector, Vector]:
        """The centre and size of a box in the crop."""
        (left, top), step = self.origin, self.step
        centre = Vector(left + step * (x0 + x1) / 2, top + step * (y0 + y1) / 2)
        return centre, Vector(step * (x1 - x0 + 1), step * (y1 - y0 + 1))


def context_side(width: float, height: float) -> float:
    """The side of the square that a template of this box covers."""
    margin = (width + height) / 2
    return math.sqrt((width + margin) * (height + margin))


def shape_penalty(sizes: np.ndarray, box: Box, penalty_k: float) -> np.ndarray:
    """1 for a cell whose box has the size and shape of `box`, and less for any other."""
    width, height = sizes
    margin = (width + height) / 2
    growth = np.sqrt((width + margin) * (height + margin)) / context_side(box.width, box.height)
    reshaping = (box.width / box.height) / (width / height)
    return np.exp(-(np.maximum(growth, 1 / growth) * np.maximum(reshaping, 1 / reshaping) - 1) * penalty_k)


class Matcher:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._spec = engine.model.spec
        self.template_size, self.wide_size = self._spec.template_size, self._spec.search_size
        self.narrow_size = engine.search_sizes[0]
        self.box_channels = slice(*self._spec.box_channels)
        hann = np.hanning(self._spec.cells)
        self._window = np.outer(hann, hann).ravel().astype(np.float32)

    def embed(self, frame: Frame, box: Box, fill: Colour) -> np.ndarray:
        size = self._spec.template_size
        scale = size / context_side(box.width, box.height)
        template = np.zeros((size, size, 4), np.uint8)
        template[..., :3] = _crop(frame, box.centre, size, scale, fill)
        left, top = (max(round((size - side * scale) / 2), 0) for side in (box.width, box.height))
        template[top : size - top, left : size - left, 3] = 255
        return _finite(self.engine.embed(template))

    def search(self, frame: Frame, around: Box, kernel: np.ndarray, fill: Colour, narrow: bool = False) -> Response:
        """Look for an object of about the size of `around`, about its centre."""
        size = self.narrow_size if narrow else self.wide_size
        scale = self._spec.template_size / context_side(around.width, around.height)
        crop = _crop(frame, around.centre, size, scale, fill)
        cells = _finite(self.engine.look(crop, kernel))
        x, y = around.centre
        return Response(cells, (x - size // 2 / scale, y - size // 2 / scale), 1 / scale)

    def ranking(self, response: Response, penalty: np.ndarray, settings: Settings) -> np.ndarray:
        """The paper's order of preference among cells. It stays high with no target, so it is no confidence."""
        influence = settings.window_influence
        return penalty * response.cells[0] * response.cells[1] * (1 - influence) + self._window * influence


def _crop(frame: Frame, centre: tuple[float, float], size: int, scale: float, fill: Colour) -> np.ndarray:
    span = max(round(size / scale), 2) - 1
    step = float(np.float32(span / (size - 1)))  # rounded as in the authors' code, so that crops match theirs
    return frame.sample(centre[0] - span / 2, centre[1] - span / 2, step, (size, size), fill)


def _finite(output: np.ndarray) -> np.ndarray:
    if not math.isfinite(cv2.sumElems(output.ravel())[0]):
        raise EngineFault("the engine returned numbers that are not finite")
    return output
