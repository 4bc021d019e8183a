"""Adapts a finished model to new footage without undoing what it knows, and says whether that helped."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pydantic
import torch

from siamfcpp_ros.datasets.objects import Dataset
from siamfcpp_ros.model.folder import graph_file
from siamfcpp_ros.model.tracker_model import SEARCH_GRAPH, Model, save_model
from siamfcpp_ros.network.export import load_network
from siamfcpp_ros.training.exporting import export_run
from siamfcpp_ros.training.held_back import MOST_CLIPS, success_on
from siamfcpp_ros.training.loop import Batches
from siamfcpp_ros.training.objective import Objective
from siamfcpp_ros.training.recipe import Recipe, Stage, load_recipe
from siamfcpp_ros.training.sampler import Sampler
from siamfcpp_ros.training.tracker_run import TrackerRun

HELD_BACK = 0.25
# A little footage would soon overwrite what the backbone and the batch statistics learned from many scenes.
GENTLE: dict[str, Any] = {
    "total_pairs": 4000,
    "batch_size": 16,
    "optimizer": "adamw",
    "learning_rate": 2e-4,
    "weight_decay": 0,
    "warm_up": 0.05,
    "averaging": 0.98,
    "fixed_statistics": True,
    "held_back": HELD_BACK,
    "teacher": None,
    "shares": {},
    "category_weights": {},
}
SCORED_BATCHES = 16


def gentle_recipe(model: Model, pretrained: str) -> Recipe:
    """The model's own loss and pairs, so that only the footage is new to it."""
    spec = model.spec
    try:
        own = Recipe.model_validate(spec.provenance.get("recipe"))
    except pydantic.ValidationError:  # an imported model has none
        own = load_recipe(spec.architecture if spec.architecture in ("alexnet", "googlenet") else "default")
    sizes = [min(size, spec.search_size) for stage in own.stages for size in stage.search_sizes]
    frozen = Stage(start=0, frozen=len(load_network(model).basemodel.stages()), search_size=sizes)
    inherited = {"architecture": spec.architecture, "search_size": spec.search_size, "tracking": spec.settings}
    return own.model_copy(update=GENTLE | inherited | {"pretrained": pretrained, "stages": [frozen]})


@dataclass(frozen=True)
class HeldBackScore:
    measure: str
    footage: str
    before: float
    after: float
    error: float  # the standard error of the change; NaN from one sequence

    def __str__(self) -> str:
        change = self.after - self.before
        if not abs(change) > 2 * self.error:  # also where the error is unknown
            verdict = "This footage cannot tell the change from chance."
        else:
            verdict = f"The new model is {'better' if change > 0 else 'worse'} there."
        verdict += " Keep the model that you started from." * (change <= 0)
        return (
            f"{self.measure} on held-back {self.footage}: {self.before:.3f} before, {self.after:.3f} after. {verdict}"
        )


def finish(
    run: TrackerRun, start: Model, trained: Sequence[Dataset], held: Sequence[Dataset], destination: Path
) -> HeldBackScore:
    """Writes a model that can take the place of `start`: with its search sizes, precision and calibration."""
    int8 = graph_file(SEARCH_GRAPH, int8=True) in start.checksums
    same_size = run.average.search_size == start.spec.search_size
    narrow_size: int | Literal["auto"] | None = start.spec.narrow_size if same_size else "auto"
    with tempfile.TemporaryDirectory() as scratch:
        raw = export_run(run.folder, Path(scratch) / "raw", None, trained if int8 else (), narrow_size)
        spec = replace(raw.spec, calibration=start.spec.calibration)
        score = _score(run, start, save_model(Path(scratch) / "model", spec, raw.files()), held)
        figures = {"measure": score.measure, "footage": score.footage, "before": score.before, "after": score.after}
        save_model(destination, replace(spec, provenance=spec.provenance | {"held_back": figures}), raw.files())
    return score


def _score(run: TrackerRun, start: Model, tuned: Model, held: Sequence[Dataset]) -> HeldBackScore:
    if clips := [clip for data in held for clip in data.clips][:MOST_CLIPS]:
        measure, scores = "Success", success_on(clips, [start, tuned])
        footage = f"footage ({len(clips)} sequences, {sum(len(clip.truth) for clip in clips)} frames)"
    else:
        measure, scores = "Overlap", _overlap_on_pairs(run, [start, tuned], held)
        footage = f"images ({sum(len(data.tracks) for data in held)} objects)"
    before, after = scores.mean(axis=0).round(4).tolist()
    error = np.diff(scores).std(ddof=1) / np.sqrt(len(scores)) if len(scores) > 1 else np.nan
    return HeldBackScore(measure, footage, before, after, float(error))


@torch.no_grad()
def _overlap_on_pairs(run: TrackerRun, models: Sequence[Model], held: Sequence[Dataset]) -> np.ndarray:
    """Still images cannot be tracked, so each model boxes the same pairs that are made from them."""
    stage = Stage(start=0, frozen=0)
    batches, networks = Batches(run, Sampler(held, {}, {}), stage), list(map(load_network, models))
    objectives = [Objective(network, run.recipe) for network in networks]
    return np.array([[float(each(*batches[number]).iou) for each in objectives] for number in range(SCORED_BATCHES)])
