"""Keeps some footage out of a training run, and scores models on it."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from siamfcpp_ros.datasets.boxfiles import Results
from siamfcpp_ros.datasets.objects import Dataset, Sighting
from siamfcpp_ros.datasets.sequence import Clip
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.evaluation import metrics, scoring
from siamfcpp_ros.evaluation.running import track_clip
from siamfcpp_ros.model.tracker_model import Model
from siamfcpp_ros.network.export import load_network
from siamfcpp_ros.tracking.tracker import Tracker
from siamfcpp_ros.training.objective import Objective
from siamfcpp_ros.training.recipe import Stage
from siamfcpp_ros.training.run import Run
from siamfcpp_ros.training.sampler import Sampler

# These keep the scoring to a few minutes on any data set.
MOST_VIDEOS, MOST_STILLS, MOST_CLIPS, MOST_FRAMES = 40, 500, 60, 1000
SCORED_BATCHES = 16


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
