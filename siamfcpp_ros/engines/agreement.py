"""How far an engine's outputs are from those that torch gave when the model was exported."""

from typing import NamedTuple

import numpy as np

from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.model.tracker_model import BOX_ROWS, centre_crop

COMPARED_CELLS = 5


class Deviation(NamedTuple):
    score: float  # the largest difference in score or quality over all cells, or in the best cells' unit identities
    pixels: float  # the largest difference of a box's edge in the crop, over the best cells

    def within(self, limit: "Deviation") -> bool:
        return self.score <= limit.score and self.pixels <= limit.pixels

    def __str__(self) -> str:
        return f"{self.score:.2g} in score and {self.pixels:.2g} px"


LIMITS = {"FP32": Deviation(0.002, 0.1), "FP16": Deviation(0.05, 2), "INT8": Deviation(0.2, 8)}


def deviation_of(engine: Engine) -> Deviation:
    """The worst over the engine's search sizes. It is NaN, which is within no limit, if the engine returns one."""
    reference = engine.model.reference()
    kernel = engine.embed(reference.template)
    scores, pixels = [], []
    for size in engine.search_sizes:
        found, wanted = engine.look(centre_crop(reference.search, size), kernel), reference.cells_at(size)
        if not np.isfinite(found).all():
            return Deviation(np.nan, np.nan)
        # Away from the target, only the score and the quality are trained and used, and rounding moves the rest freely.
        best = np.argsort(wanted[0] * wanted[1])[-COMPARED_CELLS:]
        scores.append(np.abs(found[: BOX_ROWS.start] - wanted[: BOX_ROWS.start]).max())
        if len(found) > BOX_ROWS.stop:
            identities = (each[BOX_ROWS.stop :, best] for each in (found, wanted))
            units = [each / np.linalg.norm(each, axis=0).clip(1e-9) for each in identities]
            scores.append(np.abs(units[0] - units[1]).max())
        # Rounding grows with an edge's distance, and one far outside the crop is of no use anyway.
        edges = [each[BOX_ROWS, best].clip(-size, 2 * size) for each in (found, wanted)]
        pixels.append(np.abs(edges[0] - edges[1]).max())
    return Deviation(float(np.max(scores)), float(np.max(pixels)))
