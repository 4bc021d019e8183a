"""Groups the network's cells into the few objects that they point at."""

from dataclasses import dataclass

import numpy as np

from siamfcpp_ros.tracking.estimate import Box
from siamfcpp_ros.tracking.matcher import Response

LEAST_SCORE = 0.1
MOST_CANDIDATES = 4
SAME_OBJECT_IOU = 0.4
VOTING_IOU = 0.6


@dataclass(frozen=True)
class Candidate:
    centre: np.ndarray
    size: np.ndarray
    score: float
    quality: float

    @property
    def box(self) -> Box:
        return Box.around(*self.centre, *self.size)


def find_candidates(response: Response, width: int, height: int) -> list[Candidate]:
    """Strongest first, and only those centred in the image. Each box is the mean of the cells that agree on it."""
    cells = np.flatnonzero(response.score >= LEAST_SCORE)
    score, quality = response.score[cells], response.quality[cells]
    centres, sizes = response.centres[:, cells], response.sizes[:, cells]
    starts, ends, areas = centres - sizes / 2, centres + sizes / 2, sizes[0] * sizes[1]
    strength = score * quality
    found: list[Candidate] = []
    while len(found) < MOST_CANDIDATES and strength.any():
        best = int(strength.argmax())
        sides = np.maximum(np.minimum(ends, ends[:, best, None]) - np.maximum(starts, starts[:, best, None]), 0)
        both = sides[0] * sides[1]
        iou = both / (areas + areas[best] - both)
        votes = (iou > VOTING_IOU) * (strength / strength[best]) ** 3
        votes /= votes.sum()
        centre = centres @ votes
        if 0 <= centre[0] < width and 0 <= centre[1] < height:
            found.append(Candidate(centre, sizes @ votes, float(score[best]), float(quality[best])))
        strength[iou > SAME_OBJECT_IOU] = 0
    return found
