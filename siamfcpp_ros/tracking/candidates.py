"""Groups the network's cells into the few objects that they point at."""

from dataclasses import dataclass

import numpy as np

from siamfcpp_ros.tracking.estimate import Box
from siamfcpp_ros.tracking.matcher import Response
from siamfcpp_ros.tracking.vector import Vector

LEAST_SCORE = 0.1
MOST_CANDIDATES = 4
SAME_OBJECT_IOU = 0.4
VOTING_IOU = 0.6


@dataclass(frozen=True)
class Candidate:
    centre: Vector
    size: Vector
    score: float
    quality: float

    @property
    def box(self) -> Box:
        return Box.around(*self.centre, *self.size)


def find_candidates(response: Response, width: int, height: int) -> list[Candidate]:
    """Strongest first, and only those centred in the image. Each box is the mean of the cells that agree on it."""
    cells = response.cells.compress(response.cells[0] >= LEAST_SCORE, axis=1)
    starts, ends = cells[2:4], cells[4:] + 1
    sizes = ends - starts
    areas, strength = sizes[0] * sizes[1], cells[0] * cells[1]
    found: list[Candidate] = []
    while len(found) < MOST_CANDIDATES and np.count_nonzero(strength):
        best = int(strength.argmax())
        sides = np.maximum(np.minimum(ends, ends[:, best, None]) - np.maximum(starts, starts[:, best, None]), 0)
        both = sides[0] * sides[1]
        iou = both / (areas + areas[best] - both)
        share = strength / strength[best] * (iou > VOTING_IOU)
        votes = share * share * share
        centre, size = response.in_frame(*(cells[2:] @ votes / votes.sum()).tolist())
        if 0 <= centre.x < width and 0 <= centre.y < height:
            found.append(Candidate(centre, size, *cells[:2, best].tolist()))
        strength[iou > SAME_OBJECT_IOU] = 0
    return found
