"""Holds what a tracker claimed against the truth, and fits the curves that make its claims come true."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from siamfcpp_ros.datasets.sequence import Clip
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Estimate, State
from siamfcpp_ros.evaluation.hiding import COVERS, HIDDEN, SEEN, hide, trial_parts
from siamfcpp_ros.evaluation.metrics import overlaps, present
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.tracking.calibration import CONFIDENCE_CURVES, QUALITY_CURVE
from siamfcpp_ros.tracking.tracker import Tracker

ON_TARGET_IOU = 0.1
GRACE_FRAMES = 3  # after the target is hidden
# A target is found again if it is TRACKING, with this overlap, in most of a trial's last frames.
FOUND_IOU, FOUND_FRAMES = 0.3, 15
FEWEST_FRAMES = 200
# Pulls a curve that few frames support towards one that leaves the raw number about as it is.
PRIOR_CURVE = np.array([5, -2.5])
PRIOR_WEIGHT = 0.5


@dataclass(frozen=True)
class Claims:
    """One entry a frame."""

    boxes: np.ndarray
    state: np.ndarray
    confidence: np.ndarray
    quality: np.ndarray
    iou: np.ndarray  # 0 where there is no box or no target
    visible: np.ndarray

    @classmethod
    def of(cls, estimates: Sequence[Estimate], truth: np.ndarray) -> "Claims":
        boxes = np.array([each.box for each in estimates])
        state, confidence, quality = np.array([(each.state, each.confidence, each.quality) for each in estimates]).T
        return cls(boxes, state, confidence, quality, np.nan_to_num(overlaps(boxes, truth)), present(truth))

    @classmethod
    def pooled(cls, runs: Sequence["Claims"]) -> "Claims":
        """Without first frames, whose box was given."""
        return cls(**{name: np.concatenate([vars(run)[name][1:] for run in runs]) for name in vars(runs[0])})

    @property
    def on_target(self) -> np.ndarray:
        return self.iou >= ON_TARGET_IOU

    @property
    def tracking(self) -> np.ndarray:
        return self.state == State.TRACKING


def collect_claims(trackers: Sequence[Tracker], clip: Clip, raw: bool = False) -> list[Claims]:
    """Each tracker's run over the clip, which is decoded once."""
    if clip.withheld:
        raise UserError(f"{clip.name} is from a test set, whose truth is not public")
    return claims_over(trackers, clip.open(), clip, raw)


def claims_over(
    trackers: Sequence[Tracker], played: Iterable[tuple[float, Frame]], clip: Clip, raw: bool = False
) -> list[Claims]:
    """`played` gives the stamp and frame for each row of the clip's truth. `raw` claims are from before calibration."""

    def claim(tracker: Tracker, stamp: float, frame: Frame) -> Estimate:
        estimate = tracker.update(frame, stamp)
        return tracker.raw if raw else estimate

    frames = iter(played)
    stamp, frame = next(frames)
    estimates = [[tracker.init(frame, clip.truth[0].tolist(), stamp) for tracker in trackers]]
    estimates += ([claim(tracker, stamp, frame) for tracker in trackers] for stamp, frame in frames)
    clip.check_length(len(estimates))
    rows = clip.scored_rows
    return [Claims.of([run[row] for row in rows], clip.truth[rows]) for run in zip(*estimates, strict=True)]


def fitting_runs(tracker: Tracker, clip: Clip) -> list[Claims]:
    """Raw claims over the clip as it is, and with its target hidden: plain footage has too few wrong boxes to fit."""
    runs = collect_claims([tracker], clip, raw=True)
    for part, cover in zip(trial_parts(clip), itertools.cycle(COVERS.values())):
        runs += claims_over([tracker], *hide(part.open(), part, cover), raw=True)
    return runs


def hidden_outcome(trial: Claims) -> tuple[float, bool]:
    """The share of a trial's hidden frames that are TRACKING, and whether the target was found again."""
    found = (trial.tracking & (trial.iou > FOUND_IOU))[-FOUND_FRAMES:]
    return float(trial.tracking[SEEN + GRACE_FRAMES : SEEN + HIDDEN].mean()), bool(found.mean() > 0.5)


def fit_curves(raw: Claims) -> dict[str, list[float]]:
    """A model's calibration, from its raw claims."""
    held = raw.tracking & raw.on_target
    if held.sum() < FEWEST_FRAMES:
        raise UserError(f"only {held.sum()} frames were tracked on target, and calibration needs {FEWEST_FRAMES}")
    curves = {QUALITY_CURVE: fit_logistic(raw.quality[held], raw.iou[held])}
    for state, name in CONFIDENCE_CURVES.items():
        curves[name] = fit_logistic(raw.confidence[raw.state == state], raw.on_target[raw.state == state])
    return curves


def fit_logistic(raw: np.ndarray, outcome: np.ndarray) -> list[float]:
    """[slope, offset] of the likeliest curve. The steps use a bound on the curvature, so they cannot overshoot."""
    inputs = np.column_stack([raw, np.ones(len(raw))])
    curvature = inputs.T @ inputs / 4 + PRIOR_WEIGHT * np.eye(2)
    curve = PRIOR_CURVE
    for _ in range(300):
        surprise = outcome - (1 + np.tanh(inputs @ curve / 2)) / 2
        curve = curve + np.linalg.solve(curvature, inputs.T @ surprise + PRIOR_WEIGHT * (PRIOR_CURVE - curve))
    return curve.round(3).tolist()
