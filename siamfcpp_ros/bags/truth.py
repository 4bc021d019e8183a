"""Ground truth for a bag, from a text file, MOT or CVAT, and scores against it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.datasets.boxfiles import Results
from siamfcpp_ros.datasets.flight_labels import read_flight_labels
from siamfcpp_ros.datasets.labels import label_scale
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import NO_BOX, State
from siamfcpp_ros.evaluation import metrics, scoring
from siamfcpp_ros.evaluation.agreement import check_same_layout
from siamfcpp_ros.imaging.video import video_size

SHOWN_FIGURES = ("success", "precision", "normalised_precision", "ao", "f_score")


@dataclass(frozen=True)
class Truth:
    frames: np.ndarray  # the numbers of the labelled frames; the others are not scored
    boxes: np.ndarray  # NaN where the target is absent


def read_truth(path: Path, flight: Flight, object_id: int | None = None) -> Truth:
    if not flight.image_topic:
        raise UserError(f"{flight.bag.path} holds no camera images for the ground truth to refer to")
    labels = read_flight_labels(path, flight.images["stamp"], flight.fps, object_id)
    frame = next((frame for _, frame in flight.rows() if frame), None) if labels.size else None
    boxes = labels.boxes
    # A video's sides are even, so the labelled one may differ from the frames by a pixel without being scaled.
    if frame is not None and video_size(frame.width, frame.height, math.inf) != labels.size:
        boxes *= label_scale(path, labels.size, (frame.width, frame.height))
    return Truth(labels.frames, boxes)


def score_table(truth: Truth, runs: Mapping[str, np.ndarray]) -> tuple[list[str], list[list[object]]]:
    """Column names, and a row for each run. A run has a row a frame, and is scored where a target was chosen."""
    table: list[list[object]] = []
    for name, rows in runs.items():
        rows = rows[truth.frames]
        chosen = rows["state"] != State.IDLE
        rows, boxes = rows[chosen], truth.boxes[chosen]
        if not metrics.present(boxes).any():
            raise UserError("the ground truth has no box on any frame where a target was chosen")
        check_same_layout("the ground truth", boxes, f"the {name} track", rows["box"].astype(float))
        # A benchmark's first frame is given, and counts as perfect. Here none is, so an empty one takes its place.
        results = Results(np.vstack([NO_BOX, rows["box"]]), np.append(math.nan, rows["confidence"]))
        figures = scoring.summarise([scoring.compare(name, np.vstack([NO_BOX, boxes]), results)]).figures
        wrong = (rows["state"] == State.TRACKING) & (metrics.overlaps(rows["box"], boxes) < scoring.FAILED_OVERLAP)
        table.append([name, len(rows), *(figures[each] for each in SHOWN_FIGURES), int(wrong.sum())])
    return ["Run", "Frames", *(scoring.LABELS[each] for each in SHOWN_FIGURES), "TRACKING, off target"], table
