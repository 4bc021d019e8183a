"""Groups the network's cells into the few objects that they point at."""

import math
from dataclasses import dataclass, field

import numpy as np

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.tracking.matcher import Response

LEAST_SCORE = 0.1
NEAR = 0.5  # in sizes: boxes this close are on one object
MOST_CANDIDATES = 4
SAME_OBJECT_IOU = 0.4
VOTING_IOU = 0.6

Cell = list[float]  # score, quality, x0, y0, x1, y1, and its number


@dataclass(frozen=True)
class Candidate:
    centre: Vector
    size: Vector
    score: float
    quality: float
    identity: np.ndarray | None = field(default=None, compare=False)  # a unit vector, where the network gives one

    @property
    def box(self) -> Box:
        return Box.around(*self.centre, *self.size)


def separation(a: Vector, b: Vector, size: Vector) -> float:
    """In widths and heights of `size`."""
    return math.hypot((a.x - b.x) / size.x, (a.y - b.y) / size.y)


def is_same_object(a: Box, b: Box) -> bool:
    across = min(a.x + a.width, b.x + b.width) - max(a.x, b.x)
    down = min(a.y + a.height, b.y + b.height) - max(a.y, b.y)
    both = max(across, 0) * max(down, 0)
    return both > SAME_OBJECT_IOU * (a.width * a.height + b.width * b.height - both)


def find_candidates(response: Response, image: Vector, style: Vector) -> list[Candidate]:
    """Strongest first, and only those centred in the image. Each box is the mean of the cells that agree on it."""
    strong = response.cells.compress(response.cells[0] >= LEAST_SCORE, axis=1)
    cells = [[*cell, index] for index, cell in enumerate(strong[:6].T.tolist())]
    cells.sort(key=lambda cell: -cell[0] * cell[1])
    found: list[Candidate] = []
    while cells and len(found) < MOST_CANDIDATES:
        score, quality = cells[0][:2]
        shares = [0.0] * strong.shape[1]
        edges, cells = _vote(cells, shares)
        centre, size = response.in_frame(*edges)
        if 0 <= centre.x < image.x and 0 <= centre.y < image.y:
            identity = _unit(strong[6:] @ np.array(shares, np.float32)) if len(strong) > 6 else None
            found.append(Candidate(centre, size * style, score, quality, identity))
    return found


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (math.sqrt(vector @ vector) or 1)


def _vote(cells: list[Cell], shares: list[float]) -> tuple[list[float], list[Cell]]:
    """The mean box of the cells that agree with the first, and the cells that point at other objects.

    For a few dozen cells on a cold cache, NumPy is slower than this loop, and so are `min` and `max`.
    """
    score, quality, left, top, right, bottom, index = cells[0]
    area = (right - left + 1) * (bottom - top + 1)
    votes = (score * quality) ** 3 or 1  # a quality may round to 0
    sum_x0, sum_y0, sum_x1, sum_y1 = votes * left, votes * top, votes * right, votes * bottom
    others, shares[int(index)] = [], score**2
    for cell in cells[1:]:
        score, quality, x0, y0, x1, y1, index = cell
        across = (x1 if x1 < right else right) - (x0 if x0 > left else left) + 1
        down = (y1 if y1 < bottom else bottom) - (y0 if y0 > top else top) + 1
        both = across * down if across > 0 and down > 0 else 0
        either = area + (x1 - x0 + 1) * (y1 - y0 + 1) - both
        if both > VOTING_IOU * either:
            vote = (score * quality) ** 3
            sum_x0 += vote * x0
            sum_y0 += vote * y0
            sum_x1 += vote * x1
            sum_y1 += vote * y1
            votes += vote
            shares[int(index)] = score**2
        elif both <= SAME_OBJECT_IOU * either:
            others.append(cell)
    return [sum_x0 / votes, sum_y0 / votes, sum_x1 / votes, sum_y1 / votes], others
