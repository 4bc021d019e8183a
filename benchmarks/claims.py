"""What a tracker claimed in each frame, beside the truth."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from siamfcpp_ros.estimate import Estimate, State
from siamfcpp_ros.evaluation.metrics import overlaps, present
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.tracking.tracker import Tracker

ON_TARGET_IOU, FOUND_IOU = 0.1, 0.3


@dataclass(frozen=True)
class Claims:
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
    def over(cls, tracker: Tracker, played: Iterable[tuple[float, Frame]], truth: np.ndarray) -> "Claims":
        frames = iter(played)
        stamp, frame = next(frames)
        first = tracker.init(frame, truth[0].tolist(), stamp)
        return cls.of([first, *(tracker.update(frame, stamp) for stamp, frame in frames)], truth)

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

    def calibration(self) -> str:
        """Each tenth of the confidence's range that holds 100 frames: what was said, and the share on target."""
        boxed = np.isfinite(self.boxes[:, 0])
        said, true = self.confidence[boxed], self.on_target[boxed]
        bins = [rows for number in range(10) if (rows := np.minimum(said * 10, 9).astype(int) == number).sum() >= 100]
        return ", ".join(f"{said[rows].mean():.2f} for {true[rows].mean():.2f} ({rows.sum()})" for rows in bins)
