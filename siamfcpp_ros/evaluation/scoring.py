"""From boxes and their truth to the figures and curves of a benchmark."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from siamfcpp_ros.datasets.boxfiles import Results
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.evaluation import metrics

GOOD_OVERLAP = 0.5
FAILED_OVERLAP = 0.1
LABELS = {
    "success": "Success",
    "precision": "Precision",
    "normalised_precision": "Norm. prec.",
    "ao": "AO",
    "sr50": "SR 0.5",
    "sr75": "SR 0.75",
    "long_term_precision": "LT prec.",
    "long_term_recall": "LT recall",
    "f_score": "F",
    "max_gm": "MaxGM",
    "milliseconds": "ms",
}


@dataclass(frozen=True)
class Comparison:
    """One run over one sequence."""

    curves: dict[str, np.ndarray]  # success, precision and normalised_precision
    frames: dict[str, np.ndarray]  # values that are pooled over sequences, each from the frames that it counts
    overlap: np.ndarray  # on every frame
    target_frames: int


@dataclass(frozen=True)
class Summary:
    figures: dict[str, float]  # NaN where the data cannot give one
    curves: dict[str, tuple[np.ndarray, np.ndarray]]  # thresholds and values
    good_confidence: np.ndarray
    failed_confidence: np.ndarray


def compare(
    name: str, truth: np.ndarray, results: Results, rules: str = "standard", size: tuple[int, int] | None = None
) -> Comparison:
    """The first frame is the given one. With the image's `size`, AO and SR clip boxes to it."""
    present = metrics.present(truth)
    if not present.any():
        raise UserError(f"{name}: the ground truth never shows the target")
    boxes = results.boxes.copy()
    if present[0]:
        boxes[0] = truth[0]
    reported, overlap = metrics.present(boxes), metrics.overlaps(boxes, truth)
    inside = overlap if size is None else metrics.overlaps(metrics.clipped(boxes, size), metrics.clipped(truth, size))
    confidence = np.where(reported, 1.0 if results.confidence is None else results.confidence, np.nan)
    seconds = np.full(len(truth), np.nan) if results.seconds is None else results.seconds
    later = np.arange(len(truth)) > 0
    rated = later & ~np.isnan(confidence) & (results.confidence is not None)
    frames = {
        "confidence": confidence,
        "good": confidence[rated & (overlap >= GOOD_OVERLAP)],
        "failed": confidence[rated & (overlap < FAILED_OVERLAP)],
        "tracked": inside[later & present],
        "rightly_absent": ~reported[~present],
        "seconds": seconds[later & ~np.isnan(seconds)],
    }
    return Comparison(_short_term_curves(boxes, truth, rules), frames, overlap, int(present.sum()))


def _short_term_curves(boxes: np.ndarray, truth: np.ndarray, rules: str) -> dict[str, np.ndarray]:
    present = metrics.present(truth)
    if rules != "standard":
        boxes = metrics.held(boxes)
    overlap = metrics.overlaps(boxes, truth)
    pixels, parts = metrics.centre_errors(boxes, truth), metrics.centre_errors(boxes, truth, normalised=True)
    if rules == "standard":
        overlap, pixels, parts = overlap[present], pixels[present], parts[present]
    else:
        # The MATLAB toolkits give -1 to a frame whose truth is not all positive: a failed overlap but a perfect
        # distance. LaSOT's first takes out the absent frames, yet still divides by the whole length.
        marked = ~(truth > 0).all(axis=1) & (present | (rules == "otb"))
        overlap[marked] = pixels[marked] = parts[marked] = -1
    return {
        "success": metrics.success_curve(overlap),
        "precision": metrics.precision_curve(pixels),
        "normalised_precision": metrics.precision_curve(parts, metrics.NORMALISED_THRESHOLDS),
    }


def summarise(runs: Sequence[Comparison]) -> Summary:
    """Curves are means over sequences. AO, SR and MaxGM pool the frames, as their benchmarks do."""
    success, precision, normalised = (np.mean([run.curves[name] for run in runs], axis=0) for name in runs[0].curves)
    pooled = {name: np.concatenate([run.frames[name] for run in runs]) for name in runs[0].frames}
    known, thresholds = pooled["confidence"][~np.isnan(pooled["confidence"])], metrics.CONFIDENCE_THRESHOLDS
    if ((known < 0) | (known > 1)).any():  # as some trackers' scores are
        thresholds = np.quantile(known, thresholds)
    each_run = [metrics.long_term_curves(r.overlap, r.frames["confidence"], r.target_frames, thresholds) for r in runs]
    long_precision, recall = np.mean(each_run, axis=0)
    f_score = 2 * long_precision * recall / np.maximum(long_precision + recall, 1e-12)
    best, tracked, seconds = f_score.argmax(), pooled["tracked"], pooled["seconds"]
    true_positives, true_negatives = _mean(tracked >= GOOD_OVERLAP), _mean(pooled["rightly_absent"])
    figures = {
        "success": success.mean(),
        "precision": precision[metrics.HEADLINE],
        "normalised_precision": normalised[metrics.HEADLINE],
        "normalised_precision_auc": normalised.mean(),
        "ao": _mean(tracked),
        "sr50": _mean(tracked > 0.5),
        "sr75": _mean(tracked > 0.75),
        "long_term_precision": long_precision[best],
        "long_term_recall": recall[best],
        "f_score": f_score[best],
        "f_threshold": thresholds[best],
        "true_positive_rate": true_positives,
        "true_negative_rate": true_negatives,
        "max_gm": metrics.max_gm(true_positives, true_negatives),
        "confidence_auroc": metrics.auroc(pooled["good"], pooled["failed"]),
        "milliseconds": 1000 * np.median(seconds) if len(seconds) else math.nan,
    }
    curves = {
        "success": (metrics.OVERLAP_THRESHOLDS, success),
        "precision": (metrics.PIXEL_THRESHOLDS, precision),
        "normalised_precision": (metrics.NORMALISED_THRESHOLDS, normalised),
        "f_score": (thresholds, f_score),
    }
    return Summary({name: float(value) for name, value in figures.items()}, curves, pooled["good"], pooled["failed"])


def cell_text(value: object) -> str:
    """Floats have three decimals, and a dash if unknown."""
    if isinstance(value, float | np.floating):
        return "-" if math.isnan(value) else f"{value:.3f}"
    return value if isinstance(value, str) else str(value)


def text_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [[cell_text(cell) for cell in row] for row in (columns, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) for line in lines)


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else math.nan
