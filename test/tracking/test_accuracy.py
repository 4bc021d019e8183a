"""Guards the shipped models on real footage, by a scorer that is not the project's own."""

import runpy

import numpy as np
import pytest

from benchmarks.claims import Claims
from siamfcpp_ros import Tracker
from siamfcpp_ros.datasets.discovery import open_dataset

# Floors for AUC, not aims: another processor's rounding can lose a sequence, and that costs a mean 0.03.
FLOORS = {
    "default": {"aerial": 0.60, "ground": 0.64},
    "fast": {"aerial": 0.52, "ground": 0.61},
    "open": {"aerial": 0.47, "ground": 0.52},
    "plain": {"aerial": 0.50, "ground": 0.63},
}


@pytest.mark.parametrize("name", FLOORS)
def test_accuracy_and_honest_states(name, shared, tmp_path):
    figures = runpy.run_path(shared / "score.py")["figures"]
    tracker = Tracker(None if name == "plain" else name, "onnxruntime", plain=name == "plain")
    runs = []
    for group, floor in FLOORS[name].items():
        for clip in open_dataset(shared / "sequences" / group):
            runs.append(Claims.over(tracker, clip.open(), clip.truth))
            rows = np.column_stack([runs[-1].boxes, runs[-1].confidence])
            np.savetxt(tmp_path / f"{clip.name}.txt", rows, delimiter=",")
        assert figures(shared / "sequences" / group, tmp_path)["AUC"] >= floor
    if name != "plain":
        claims = Claims.pooled(runs)
        assert claims.on_target[claims.tracking].mean() >= 0.9
        assert claims.tracking[claims.visible].mean() >= 0.8
        held = claims.tracking & claims.on_target
        thirds = np.array_split(claims.iou[held][np.argsort(claims.quality[held])], 3)
        assert thirds[0].mean() < thirds[1].mean() < thirds[2].mean()
