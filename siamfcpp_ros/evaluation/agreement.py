"""Notices when ground truth and results give their boxes in different layouts, which neither file shows alone."""

from collections.abc import Callable

import numpy as np

from siamfcpp_ros.datasets.boxes import NAME_THEM
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.evaluation import metrics

OTHER_READINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "two corners": lambda rows: np.hstack([rows[:, :2], (rows[:, 2:] - rows[:, :2]).clip(0)]),
    "a centre and a size": lambda rows: np.hstack([rows[:, :2] - rows[:, 2:] / 2, rows[:, 2:]]),
    "y,x,height,width": lambda rows: rows[:, [1, 0, 3, 2]],
    "x,y,height,width": lambda rows: rows[:, [0, 1, 3, 2]],
    "y1,x1,y2,x2": lambda rows: np.hstack([rows[:, 1::-1], (rows[:, :1:-1] - rows[:, 1::-1]).clip(0)]),
    "x1,x2,y1,y2": lambda rows: np.hstack([rows[:, ::2], (rows[:, 1::2] - rows[:, ::2]).clip(0)]),
}
SAME_BOX, SAME_TRACK = 0.9, 0.5  # in overlap


def check_same_layout(truth_name: str, truth: np.ndarray, results_name: str, boxes: np.ndarray) -> None:
    """A tracker begins on the true box and tends to stay near it. Refuses files that show so only in another layout."""
    both = metrics.present(truth) & metrics.present(boxes)
    truth, boxes = truth[both], boxes[both]
    overlap = metrics.overlaps(boxes, truth)
    if not both.any() or overlap[0] >= SAME_BOX:
        return
    for rows, least in (slice(1), SAME_BOX), (slice(None), SAME_TRACK):
        needed = max(least, overlap[rows].mean() + 0.1, (1 + overlap[rows].mean()) / 2 - 0.05)
        for layout, read in OTHER_READINGS.items():
            for name, doubted, other in (truth_name, truth, boxes), (results_name, boxes, truth):
                if metrics.overlaps(read(doubted[rows]), other[rows]).mean() >= needed:
                    raise UserError(
                        f"{truth_name} and {results_name} agree only if {name} gives {layout}, "
                        f"not a corner and a size: {NAME_THEM}"
                    )
