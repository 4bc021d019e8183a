"""Tracking metrics. Boxes are (frames, 4) arrays of x, y, width, height, with NaN rows for "absent"."""

import math

import numpy as np

OVERLAP_THRESHOLDS = np.linspace(0, 1, 21)
PIXEL_THRESHOLDS = np.arange(51.0)
NORMALISED_THRESHOLDS = np.arange(51) / 100
CONFIDENCE_THRESHOLDS = np.linspace(0, 1, 101)
HEADLINE = 20  # the index of 20 pixels, and of 0.2 of the box


def present(boxes: np.ndarray) -> np.ndarray:
    return ~np.isnan(boxes[:, 0])


def overlaps(boxes: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Intersection over union; 0 where either box is absent."""
    far = np.minimum(boxes[:, :2] + boxes[:, 2:], truth[:, :2] + truth[:, 2:])
    common = (far - np.maximum(boxes[:, :2], truth[:, :2])).clip(0).prod(axis=1)
    union = boxes[:, 2:].prod(axis=1) + truth[:, 2:].prod(axis=1) - common
    return np.divide(common, union, out=np.zeros(len(boxes)), where=union > 0).clip(0, 1)


def centre_errors(boxes: np.ndarray, truth: np.ndarray, normalised: bool = False) -> np.ndarray:
    """In pixels, or `normalised` by the true width and height; infinite where either box is absent."""
    offset = (boxes[:, :2] + (boxes[:, 2:] - 1) / 2) - (truth[:, :2] + (truth[:, 2:] - 1) / 2)
    errors = np.linalg.norm(offset / truth[:, 2:] if normalised else offset, axis=1)
    return np.where(np.isnan(errors), np.inf, errors)


def clipped(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Kept inside an image of `size` as GOT-10k does it: the corner moves in, then the size is cut."""
    corner = boxes[:, :2].clip(0, size)
    return np.hstack([corner, np.minimum(boxes[:, 2:], np.subtract(size, corner))])


def success_curve(overlap: np.ndarray) -> np.ndarray:
    """The share of frames strictly above each of OVERLAP_THRESHOLDS. Its mean is the success AUC."""
    return (overlap[:, None] > OVERLAP_THRESHOLDS).mean(axis=0)


def precision_curve(errors: np.ndarray, thresholds: np.ndarray = PIXEL_THRESHOLDS) -> np.ndarray:
    """The share of frames within each threshold. Element HEADLINE is the figure that tables quote."""
    return (errors[:, None] <= thresholds).mean(axis=0)


def long_term_curves(
    overlap: np.ndarray, confidence: np.ndarray, target_frames: int, thresholds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """VOT-LT's precision and recall, when only boxes of at least each threshold's confidence count as reported.

    `overlap` covers every frame, absent ones too. `confidence` is NaN where no box was reported.
    """
    order = np.argsort(-confidence)  # NaN comes last
    count = np.searchsorted(-confidence[order], -thresholds, "right")
    total = np.append(0, overlap[order].cumsum())[count]
    return np.where(count > 0, total / np.maximum(count, 1), 1.0), total / target_frames


def max_gm(true_positive_rate: float, true_negative_rate: float) -> float:
    """OxUvA's score: the most of sqrt((1-p) TPR ((1-p) TNR + p)), for boxes withheld at random with chance p."""
    if math.isnan(true_positive_rate + true_negative_rate):
        return math.nan
    kept = 1.0 if true_negative_rate >= 0.5 else 1 / (2 * (1 - true_negative_rate))
    return math.sqrt(kept * true_positive_rate * (kept * true_negative_rate + 1 - kept))


def held(boxes: np.ndarray) -> np.ndarray:
    """Each absent box replaced by the last one before it."""
    return boxes[np.maximum.accumulate(np.where(present(boxes), np.arange(len(boxes)), 0))]


def auroc(high: np.ndarray, low: np.ndarray) -> float:
    """The chance that a value from `high` is above one from `low`; a tie counts half."""
    if not len(high) or not len(low):
        return math.nan
    low = np.sort(low)
    return float((np.searchsorted(low, high, "left") + np.searchsorted(low, high, "right")).mean() / (2 * len(low)))
