"""The crosshairs, brackets and text that a camera burns into its picture, and that a tracker must look past."""

import string
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from siamfcpp_ros.training.sampler import pick

WHITE, BLACK = (255, 255, 255), (0, 0, 0)
COLOURS = [*[WHITE] * 8, BLACK, BLACK, (0, 255, 0), (0, 255, 0), (0, 0, 255), (0, 255, 255), (255, 255, 0)]
FONTS = cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_PLAIN, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_TRIPLEX
LETTERS = list(string.ascii_uppercase + 3 * string.digits + "   ..::-+/%xm")
QUARTER_TURNS = [np.linalg.matrix_power([[0, -1], [1, 0]], count) for count in range(4)]
SUBPIXEL_BITS = 3


def _fourfold(*strokes: list[Any]) -> list[np.ndarray]:
    return [np.array(stroke) @ turn for stroke in strokes for turn in QUARTER_TURNS]


def _ring(radius: float, start: float = 0, end: float = 2 * np.pi) -> np.ndarray:
    angles = np.linspace(start, end, 24)
    return radius * np.column_stack([np.cos(angles), np.sin(angles)])


def _figure(rng: np.random.Generator) -> list[np.ndarray]:
    """The strokes of one figure, which reaches about 1 from its middle."""
    gap, arm = rng.uniform(0.15, 0.6), rng.uniform(0.2, 0.7)
    cross, open_cross = _fourfold([(0, 0), (1, 0)]), _fourfold([(gap, 0), (1, 0)])
    figures = [
        *[cross] * 6,
        *[open_cross] * 2,
        *[_fourfold([(1 - arm, 1), (1, 1), (1, 1 - arm)])] * 2,  # brackets
        *[[_ring(1)]] * 2,
        open_cross[:3],
        _fourfold([(1, -1), (1, 1)]),  # a frame
        _fourfold([(0, 0), (1, 0)], *([(along, -arm / 5), (along, arm / 5)] for along in (1 / 3, 2 / 3, 1))),  # a scale
        _fourfold(*([(along, 0), (along + gap / 5, 0)] for along in np.arange(0.1, 1, 0.22))),  # dashes
        [_ring(1, turn + gap, turn + np.pi / 2 - gap) for turn in np.arange(4) * np.pi / 2],
        [np.array([(-1, 0), (-gap, 0), (-gap / 2, arm), (0, 0), (gap / 2, arm), (gap, 0), (1, 0)])],  # an aircraft
        [np.array([(-1, 1), (0, 0), (1, 1)])],
        [_ring(1)[::8][[0, 1, 2, 0], ::-1]],  # a triangle
        [np.array([(side * gap, rung), (side, rung)]) for side in (-1, 1) for rung in (-arm, 0, arm)],  # a ladder
    ]
    strokes = pick(figures, rng)
    if rng.random() < 0.15:
        strokes = [stroke @ np.array([[1, 1], [-1, 1]]) / np.sqrt(2) for stroke in strokes]
    return strokes


@dataclass(frozen=True)
class Marker:
    """Lengths are in a template's pixels."""

    strokes: list[np.ndarray]
    texts: list[tuple[str, np.ndarray]]  # each with its bottom left corner
    font: int
    text_height: float
    pixel: float  # the camera's, which is large where the target is small
    thickness: float
    colour: tuple[int, ...] | None  # None inverts what lies under it
    edge: tuple[int, ...] | None
    opacity: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Marker":
        pixel = rng.triangular(1, 4, 6)
        reach = np.clip(rng.lognormal(np.log(48), 0.45), 14, 140)
        shape = reach * np.array([1, rng.uniform(0.55, 1) if rng.random() < 0.2 else 1])
        sizes = [1, rng.uniform(0.3, 1.6)][: rng.choice(3, p=[0.08, 0.62, 0.3])]
        strokes = [stroke * shape * size for size in sizes for stroke in _figure(rng)]
        if sizes and rng.random() < 0.25:
            strokes.append(_ring(pixel * rng.uniform(0.2, 1.2)))
        texts = [
            ("".join(rng.choice(LETTERS, rng.integers(2, 12))), rng.normal((-30, 8), reach if sizes else (30, 18)))
            for _ in range(rng.integers(1, 4) if not sizes or rng.random() < 0.25 else 0)
        ]
        text_height = rng.uniform(10, 48)
        thickness = min(pixel * rng.uniform(1, 3.8), reach / 3 if sizes else text_height / 5)
        colour = pick([*COLOURS, None, *rng.integers(256, size=(3, 3)).tolist()], rng)
        edge = (WHITE if colour == BLACK else BLACK) if rng.random() < 0.3 else None
        opacity = rng.uniform(0.45, 1) if rng.random() < 0.15 else 1
        return cls(strokes, texts, pick(FONTS, rng), text_height, pixel, thickness, colour, edge, opacity)

    def burnt_into(self, view: np.ndarray, middle: np.ndarray, zoom: float = 1) -> np.ndarray:
        layers = [(self.edge, self.thickness + 2 * self.pixel)] if self.edge else []
        for colour, thickness in [*layers, (self.colour, self.thickness)]:
            alpha = self._coverage(view.shape[:2], middle, zoom, max(round(thickness * zoom), 1))
            paint = ~view if colour is None else cv2.rectangle(view.copy(), (0, 0, *alpha.shape), colour, -1)
            view = cv2.blendLinear(paint, view, alpha, 1 - alpha)
        return view

    def _coverage(self, shape: tuple[int, ...], middle: np.ndarray, zoom: float, thickness: int) -> np.ndarray:
        mask = np.zeros(shape, np.uint8)
        lines = [((middle + zoom * stroke) * 2**SUBPIXEL_BITS).astype(np.int32) for stroke in self.strokes]
        cv2.polylines(mask, lines, False, (255,), thickness, shift=SUBPIXEL_BITS)
        scale = cv2.getFontScaleFromHeight(self.font, round(self.text_height * zoom))
        for text, corner in self.texts:
            place = (middle + zoom * corner).astype(int).tolist()
            cv2.putText(mask, text, place, self.font, scale, (255,), min(thickness, round(self.text_height / 3)))
        soft = cv2.GaussianBlur(mask, (7, 7), 0.2 * self.pixel * zoom)
        return soft * np.float32(self.opacity / 255)
