"""Adapts a finished model to new footage without undoing what it knows."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pydantic

from siamfcpp_ros.datasets.objects import Dataset
from siamfcpp_ros.model.folder import graph_file
from siamfcpp_ros.model.tracker_model import SEARCH_GRAPH, Model, save_model
from siamfcpp_ros.network.export import load_network
from siamfcpp_ros.training.held_back import compare, verdict
from siamfcpp_ros.training.pretrained import starting_model
from siamfcpp_ros.training.recipe import Recipe, Stage, included_recipes, load_recipe
from siamfcpp_ros.training.run import CHECKPOINT, read_checkpoint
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


def choose_recipe(name: str | None, pretrained: str | None, folder: Path) -> Recipe:
    """A recipe in the user's own file is followed as it is written. Otherwise a finished model is tuned gently."""
    recipe, stored = load_recipe(name or "default"), None
    recipe = recipe.model_copy(update={"pretrained": pretrained or recipe.pretrained})
    if (folder / CHECKPOINT).exists():
        stored = Recipe.stored(read_checkpoint(folder, "recipe", "train")["recipe"])
        # The included recipes change between releases, and a run goes on as it began.
        if name is None or (name in included_recipes() and recipe.architecture.startswith(stored.architecture)):
            return stored.model_copy(update={"pretrained": pretrained or stored.pretrained})
    if not recipe.pretrained or not (model := starting_model(recipe.pretrained)):
        return recipe
    if name in (None, "default", "fast"):
        return gentle_recipe(model, recipe.pretrained)
    if "held_back" in recipe.model_fields_set:
        return recipe
    return recipe.model_copy(update={"held_back": stored.held_back if stored else HELD_BACK})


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


def finish(run: TrackerRun, start: Model, trained: Sequence[Dataset], held: Sequence[Dataset], folder: Path) -> str:
    """Writes a model with the search sizes, precision and calibration of `start`, and says whether it is better."""
    int8 = graph_file(SEARCH_GRAPH, int8=True) in start.checksums
    narrow = bool(start.spec.narrow_size) or run.average.search_size != start.spec.search_size
    with tempfile.TemporaryDirectory() as scratch:
        raw = run.export(Path(scratch) / "raw", None, trained if int8 else (), narrow)
        spec = replace(raw.spec, calibration=start.spec.calibration)
        figures, error = compare(run, [start, save_model(Path(scratch) / "model", spec, raw.files())], held)
        save_model(folder, replace(spec, provenance=spec.provenance | {"held_back": figures}), raw.files())
    return verdict(error=error, **figures)
