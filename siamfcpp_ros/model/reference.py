"""Inputs and the outputs that torch gave for them at export, by which any engine can be checked anywhere."""

import io
from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class Reference:
    template: np.ndarray
    search: np.ndarray
    cells: np.ndarray
    narrow_cells: np.ndarray | None = None  # for the middle of `search`

    def content(self) -> bytes:
        content = io.BytesIO()
        np.savez_compressed(content, **{name: array for name, array in vars(self).items() if array is not None})
        return content.getvalue()

    def cells_at(self, size: int) -> np.ndarray:
        return self.cells if size == len(self.search) or self.narrow_cells is None else self.narrow_cells


def centre_crop(crop: np.ndarray, size: int) -> np.ndarray:
    start = (len(crop) - size) // 2
    return np.ascontiguousarray(crop[start : start + size, start : start + size])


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
