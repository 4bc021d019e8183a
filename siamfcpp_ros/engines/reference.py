"""Inputs and the outputs that torch gave for them at export, by which any engine can be checked anywhere."""

import io
import zipfile
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.model import REFERENCE, Model

COMPARED_BOXES = 5


class Deviation(NamedTuple):
    score: float  # the largest difference in score or quality over all cells
    pixels: float  # the largest difference of a box's edge in the crop, over the best cells

    def within(self, limit: "Deviation") -> bool:
        return self.score <= limit.score and self.pixels <= limit.pixels

    def __str__(self) -> str:
        return f"{self.score:.2g} in score and {self.pixels:.2g} px"


LIMITS = {
    "FP32": Deviation(0.002, 0.1),
    "TF32": Deviation(0.05, 2),
    "FP16": Deviation(0.05, 2),
    "INT8": Deviation(0.2, 8),
}


@dataclass(frozen=True)
class Reference:
    template: np.ndarray
    search: np.ndarray
    cells: np.ndarray

    @classmethod
    def of(cls, model: Model) -> "Reference":
        content = model.read(REFERENCE)
        try:
            with np.load(io.BytesIO(content)) as arrays:
                reference = cls(arrays["template"], arrays["search"], arrays["cells"])
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise model.damaged(f"{REFERENCE} cannot be read ({error})") from error
        crops = {"template": reference.template[None].shape, "search": reference.search[None].shape}
        model.check_shapes(crops | {"cells": reference.cells.shape})
        return reference

    def content(self) -> bytes:
        content = io.BytesIO()
        np.savez_compressed(content, template=self.template, search=self.search, cells=self.cells)
        return content.getvalue()

    def deviation(self, engine: Engine) -> Deviation:
        """NaN, which is within no limit, if the engine returns one anywhere."""
        cells = engine.search(self.search, engine.embed(self.template))
        if not np.isfinite(cells).all():
            return Deviation(np.nan, np.nan)
        # Rounding grows with an edge's distance, and one far outside the crop is of no use anyway.
        bounds = -len(self.search), 2 * len(self.search)
        difference = np.abs(cells.clip(*bounds) - self.cells.clip(*bounds))
        # Boxes away from the target are never trained and never used, and rounding moves them freely.
        best = np.argsort(self.cells[0] * self.cells[1])[-COMPARED_BOXES:]
        return Deviation(float(difference[:2].max()), float(difference[2:, best].max()))


def scene(template_size: int, search_size: int) -> tuple[np.ndarray, np.ndarray]:
    """A template and a search crop that show one tiled object on tiled ground, a little off centre in the crop."""
    random = np.random.default_rng(0)

    def tiles(height: int, width: int, tile: int, low: int, high: int) -> np.ndarray:
        colours = random.integers(low, high, (height // tile + 1, width // tile + 1, 3), np.uint8)
        return colours.repeat(tile, axis=0).repeat(tile, axis=1)[:height, :width]

    height, width = 56, 72
    target = tiles(height, width, 12, 50, 190)
    template = np.dstack([tiles(template_size, template_size, 9, 95, 125), np.zeros((template_size,) * 2, np.uint8)])
    top, left = (template_size - height) // 2, (template_size - width) // 2
    template[top : top + height, left : left + width] = np.dstack([target, np.full((height, width), 255, np.uint8)])
    search = tiles(search_size, search_size, 9, 95, 125).copy()
    top, left = (search_size - height) // 2 - 7, (search_size - width) // 2 + 11
    search[top : top + height, left : left + width] = target
    template[..., :3] = cv2.GaussianBlur(template[..., :3].copy(), (7, 7), 0)
    return template, cv2.GaussianBlur(search, (7, 7), 0)
