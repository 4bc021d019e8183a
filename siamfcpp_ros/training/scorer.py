"""Fits the tracker's scorer on staged trials. Needs no torch."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from siamfcpp_ros.estimate import State
from siamfcpp_ros.evaluation.metrics import overlaps, present
from siamfcpp_ros.evaluation.staging import StagedFrame
from siamfcpp_ros.tracking.evidence import CUES, Evidence
from siamfcpp_ros.tracking.hypotheses import Hypothesis
from siamfcpp_ros.tracking.scorer import Scorer, Table
from siamfcpp_ros.tracking.tracker import Tracker

RIGHT_IOU = 0.2
# A trial ends this many frames after a suspect would have been taken up, and is void unless as many begin it well.
DECISIVE_FRAMES = 7
# A little footage can suggest anything, so each cue may only speak the way that it is meant to.
FOR = "score", "tightness", "identity", "mean_tightness", "colours", "persistence", "pace", "searched", "relit"
SIGNS = np.repeat([0 if cue in ("seen", "bias") else 1 if cue in FOR else -1 for cue in CUES], 2)
SIGNS[2 * CUES.index("persistence")] = -1  # just after the target was seen, a track of its own speaks against it
SHRINKAGE = 40  # towards the weights that the model has, so that a little footage moves them little
FOLDS = 5
THOROUGH = {"search_budget": 2.0, "patch_seconds": 0.0}  # which meets more distractors, and judges every frame


class Record(NamedTuple):
    """A row for each hypothesis in each judgement."""

    inputs: np.ndarray  # each cue twice, as the scorer's two weights get it
    iou: np.ndarray
    judgement: np.ndarray  # equal in the rows that were judged together
    sequence: np.ndarray

    def only(self, rows: np.ndarray) -> "Record":
        return Record(*(each[rows] for each in self))

    @property
    def starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.judgement, prepend=-1))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each row, the sum over its judgement."""
        return np.bincount(self.judgement, values)[self.judgement]

    @property
    def right(self) -> np.ndarray:
        """Each row's share of being the target."""
        fit = np.where(self.iou >= RIGHT_IOU, self.iou**2, 0)
        return fit / np.maximum(self.totals(fit), 1e-9)

    def probabilities(self, weights: np.ndarray) -> np.ndarray:
        odds = np.exp(np.minimum(self.inputs @ weights, 30))
        return odds / (1 + self.totals(odds))

    def loss(self, weights: np.ndarray) -> float:
        """The sum of the cross entropy over the judgements."""
        right, said = self.right, self.probabilities(weights)
        absent = ((1 - self.totals(right)) * np.log(1 - self.totals(said) + 1e-12))[self.starts]
        return -float(right @ np.log(said + 1e-12) + absent.sum())


class Recorder(Scorer):
    """Takes the place of a tracker's scorer, and notes each judgement beside the truth.

    It keeps the tracker off wrong objects. After an ID switch, every cue that is sound would speak for the wrong one.
    """

    def __init__(self, tracker: Tracker) -> None:
        super().__init__(tracker.scorer.table)
        self._tracker, tracker.scorer = tracker, self
        self._rows: list[tuple[Evidence, float, int, int]] = []
        self._truth: np.ndarray | None = None
        self._judgements = itertools.count()
        self._sequence, self._likeliest = 0, 0.0

    def judge(self, hypotheses: Sequence[Hypothesis], evidence: Sequence[Evidence]) -> None:
        super().judge(hypotheses, evidence)
        self._likeliest = max((each.probability for each in hypotheses), default=0)
        if hypotheses and self._truth is not None:
            boxes, number = np.array([each.candidate.box for each in hypotheses]), next(self._judgements)
            ious = np.nan_to_num(overlaps(boxes, np.tile(self._truth, (len(boxes), 1)))).tolist()
            for each, cues, iou in zip(hypotheses, evidence, ious, strict=True):
                self._rows.append((cues, iou, number, self._sequence))
                each.probability = min(each.probability, 1 if iou > RIGHT_IOU / 2 else 0.49)

    def run(self, trial: Iterator[StagedFrame], sequence: int, patient: bool) -> None:
        """A `patient` run takes no suspect up, so that true ones are seen to persist just as false ones are."""
        tracker, first, before, settings = self._tracker, next(trial), len(self._rows), self._tracker.settings
        if first.truth is None or not present(first.truth[None])[0]:
            return
        tracker.settings = settings.changed(THOROUGH | ({"least_confidence": 1} if patient else {}))
        tracker.init(first.picture, first.truth.tolist(), first.stamp)
        self._sequence, overdue = sequence, 0
        for number, (stamp, picture, self._truth, after_gap) in enumerate(trial):
            if tracker.update(picture, stamp, after_gap=after_gap).state is not State.TRACKING:
                overdue += self._likeliest >= settings.least_confidence
                if number < DECISIVE_FRAMES:  # the first box was of a target that was mostly hidden
                    del self._rows[before:]
                if number < DECISIVE_FRAMES or overdue > DECISIVE_FRAMES:
                    break
        tracker.settings = settings

    def record(self) -> Record:
        evidence, *rest = (np.array([row[column] for row in self._rows]) for column in range(4))
        *cues, fresh = evidence.reshape(-1, len(CUES) + 1).T
        return Record(np.column_stack([cue * share for cue in cues for share in (fresh, 1 - fresh)]), *rest)


def weights_of(table: Table) -> np.ndarray:
    return np.ravel([table[name] for name in CUES])


def fit(record: Record, prior: np.ndarray) -> np.ndarray:
    """The likeliest weights that have the signs of `SIGNS`, by Newton's method."""
    inputs, right, starts = record.inputs, record.right, record.starts
    weights, shrinkage = prior, SHRINKAGE * np.eye(len(SIGNS))
    for _ in range(30):
        said = record.probabilities(weights)
        weighted = said[:, None] * inputs
        means = np.add.reduceat(weighted, starts)
        curvature = weighted.T @ inputs - means.T @ means + shrinkage
        pull = curvature @ weights - inputs.T @ (said - right) - shrinkage @ (weights - prior)
        free, best = np.ones(len(SIGNS), bool), -SIGNS.astype(float)
        while (best * SIGNS).min() < 0:
            best = np.zeros(len(SIGNS))
            best[free] = np.linalg.solve(curvature[np.ix_(free, free)], pull[free])
            free[np.argmin(best * SIGNS * np.sqrt(np.diag(curvature)))] = False
        step = np.abs(best - weights).max()
        weights = weights + (best - weights) / max(step / 3, 1)
        if step < 0.01:
            break
    return weights


def folds(record: Record, prior: np.ndarray) -> Iterator[tuple[Record, np.ndarray]]:
    """Each fifth of the sequences, with the weights that the rest give."""
    for fold in np.unique(record.sequence % FOLDS):
        held = record.sequence % FOLDS == fold
        yield record.only(held), fit(record.only(~held), prior)


def fitted_table(record: Record, prior: np.ndarray) -> dict[str, list[float]]:
    table = dict(zip(CUES, fit(record, prior).round(2).reshape(-1, 2).tolist(), strict=True))
    cues = dict(zip(CUES, (record.inputs[:, ::2] + record.inputs[:, 1::2]).T, strict=True))
    held = (record.iou >= RIGHT_IOU) & (cues["seen"] > 0) & (cues["persistence"] + cues["searched"] == 0)
    # The IoU is a straight line in the network's quality, once both are spread over the whole axis.
    iou = record.iou[held].clip(0.02, 0.98)
    slope, offset = np.polyfit(cues["tightness"][held], np.log(iou / (1 - iou)), 1, w=np.sqrt(iou * (1 - iou)))
    return table | {"quality": [round(float(slope), 2), round(float(offset), 2)]}
