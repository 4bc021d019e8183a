"""Adapts a finished model to new footage without undoing what it knows, and scores that on footage held back."""

import tempfile
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
import torch
from tqdm import tqdm

from siamfcpp_ros.datasets.boxfiles import Results
from siamfcpp_ros.datasets.indexed import Sighting
from siamfcpp_ros.datasets.objects import Dataset
from siamfcpp_ros.datasets.sequence import Clip
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.evaluation import metrics, scoring
from siamfcpp_ros.evaluation.running import track_clip
from siamfcpp_ros.model.folder import graph_file
from siamfcpp_ros.model.tracker_model import SEARCH_GRAPH, Model, save_model
from siamfcpp_ros.network.export import load_network
from siamfcpp_ros.tracking.tracker import Tracker
from siamfcpp_ros.training.objective import Objective
from siamfcpp_ros.training.pretrained import starting_model
from siamfcpp_ros.training.recipe import Recipe, Stage, included_recipes, load_recipe
from siamfcpp_ros.training.run import CHECKPOINT, Run, read_checkpoint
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

# These keep the scoring to a few minutes on any data set.
MOST_VIDEOS, MOST_STILLS, MOST_CLIPS, MOST_FRAMES = 40, 500, 60, 1000
SCORED_BATCHES = 16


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


def hold_back(datasets: Sequence[Dataset], share: float, seed: int) -> tuple[list[Dataset], list[Dataset]]:
    """What is trained on, and what is not: whole videos, or the end of the only one, or else whole still images."""
    if not share:
        return list(datasets), []
    sightings = [(data.name, each) for data in datasets for track in data.tracks for each in track]
    videos = list(dict.fromkeys((name, each.video) for name, each in sightings if each.video))
    units: Sequence[Hashable] = videos or list(dict.fromkeys((name, each.image) for name, each in sightings))
    count = int(np.clip(round(share * len(units)), 1, MOST_VIDEOS if videos else MOST_STILLS))
    chosen = {units[index] for index in np.random.default_rng(seed).permutation(len(units))[:count]}
    cut = np.quantile([each.frame for _, each in sightings if each.video], 1 - share) if len(videos) == 1 else 0

    def is_held(data: Dataset, each: Sighting) -> bool:
        return (data.name, each.video or each.image) in chosen and each.frame >= cut

    def side(data: Dataset, held: bool) -> Dataset:
        tracks = [kept for track in data.tracks if (kept := [each for each in track if is_held(data, each) == held])]
        clips = [_from(clip, cut) for clip in data.clips if held and (data.name, clip.video or clip.name) in chosen]
        return replace(data, tracks=tracks, clips=[clip for clip in clips if clip])

    trained, held = ([part for data in datasets if (part := side(data, each)).tracks] for each in (False, True))
    if not trained:
        raise UserError("this is too little data to hold some back and train on the rest: label more frames")
    return trained, held


def _from(clip: Clip, frame: float) -> Clip | None:
    """From its first box on or after `frame`, if another follows."""
    shown = np.flatnonzero(metrics.present(clip.truth) & (np.array(clip.frame_numbers) >= frame))
    return clip.part(shown[0], shown[0] + MOST_FRAMES) if len(shown) > 1 else None


@torch.no_grad()
def compare(run: Run, models: Sequence[Model], held: Sequence[Dataset]) -> tuple[dict[str, Any], float]:
    """The figures of two models, and the standard error of the change, which is NaN from one sequence."""
    if clips := [clip for data in held for clip in data.clips][:MOST_CLIPS]:
        measure, footage = "Success", f"footage ({len(clips)} sequences, {sum(len(c.truth) for c in clips)} frames)"
        trackers = [Tracker(model.folder, "onnxruntime") for model in models]
        progress = tqdm(clips, desc="scoring", unit=" sequences", delay=2, leave=False)
        scores = [[_success(tracker, clip) for tracker in trackers] for clip in progress]
    else:  # still images cannot be tracked, so each model boxes the same pairs that are made from them
        measure, footage = "Overlap", f"images ({sum(len(data.tracks) for data in held)} objects)"
        sampler, objectives = Sampler(held, {}, {}), [Objective(load_network(each), run.recipe) for each in models]
        batches = (run.batch(sampler, Stage(start=0, frozen=0), number) for number in range(SCORED_BATCHES))
        scores = [[float(each(*batch)["iou"]) for each in objectives] for batch in batches]
    before, after = np.mean(scores, axis=0).round(4).tolist()
    error = np.diff(scores).std(ddof=1) / np.sqrt(len(scores)) if len(scores) > 1 else np.nan
    return {"measure": measure, "footage": footage, "before": before, "after": after}, float(error)


def _success(tracker: Tracker, clip: Clip) -> float:
    """As `siamfcpp eval` would give it."""
    boxes = Results(track_clip(tracker, clip)[clip.scored_rows, :4])
    return float(scoring.compare(clip.name, clip.truth[clip.scored_rows], boxes).curves["success"].mean())


def verdict(measure: str, footage: str, before: float, after: float, error: float) -> str:
    if abs(after - before) > 2 * error:
        words = f"The new model is {'better' if after > before else 'worse'} there."
    else:
        words = "This footage cannot tell the change from chance."
    words += " Keep the model that you started from." * (after <= before)
    return f"{measure} on held-back {footage}: {before:.3f} before, {after:.3f} after. {words}"
