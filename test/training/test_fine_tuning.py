import re

import numpy as np
import pytest
import torch
import yaml
from benchmark_support import scored, siamfcpp, write, write_sequences
from safetensors.torch import load
from training_support import write_indexed

from siamfcpp_ros.datasets.objects import find_datasets
from siamfcpp_ros.evaluation import benchmark_report
from siamfcpp_ros.model.tracker_model import WEIGHTS, load_model
from siamfcpp_ros.training import fine_tuning, tracker_run
from siamfcpp_ros.training.fine_tuning import choose_recipe, hold_back
from siamfcpp_ros.training.recipe import load_recipe
from siamfcpp_ros.training.tracker_run import TrackerRun


def frames(datasets):
    return {(each.video, each.frame) for data in datasets for track in data.tracks for each in track}


def test_whole_videos_are_held_back(tmp_path):
    trained, held = hold_back(find_datasets([write_sequences(tmp_path, "abcd", length=2)]), 0.25, 0)
    [clip] = held[0].clips
    assert {video for video, _ in frames(held)} == {clip.name} == set("abcd") - {video for video, _ in frames(trained)}


def test_the_end_of_an_only_video_is_held_back(tmp_path):
    [whole] = find_datasets([write_sequences(tmp_path, "a", length=12)])
    trained, held = hold_back([whole], 0.25, 0)
    assert frames(trained) == {("a", frame) for frame in range(9)}
    [clip] = held[0].clips
    np.testing.assert_array_equal(clip.truth, whole.clips[0].truth[9:])
    assert [path.stem for path in clip.open().paths] == ["10", "11", "12"]


def test_still_images_are_held_back_and_scored_as_pairs(tmp_path, monkeypatch):
    trained, held = hold_back(find_datasets([write_indexed(tmp_path / "tiles", count=8)]), 0.25, 0)
    images = [{track[0].image for track in side[0].tracks} for side in (trained, held)]
    assert list(map(len, images)) == [6, 2] and not images[0] & images[1]
    monkeypatch.setattr(fine_tuning, "SCORED_BATCHES", 2)
    run = TrackerRun.open(tmp_path, choose_recipe(None, "fast", tmp_path).model_copy(update={"batch_size": 4}), [])
    figures, _ = fine_tuning.compare(run, [load_model("fast")] * 2, held)
    assert figures["measure"] == "Overlap" and figures["before"] == figures["after"] > 0.3


def test_a_run_that_began_without_identity_vectors_resumes_under_the_default_recipe(tmp_path):
    torch.save(
        {"recipe": load_recipe("default").model_dump() | {"architecture": "efficientnet"}}, tmp_path / "checkpoint.pt"
    )
    assert choose_recipe("default", None, tmp_path).architecture == "efficientnet"
    assert choose_recipe("default", None, tmp_path / "new").architecture == "efficientnet-id"


def test_any_name_of_a_model_is_tuned_gently_but_an_own_recipe_is_followed(tmp_path):
    model = load_model("fast")
    for name, pretrained in (None, "fast"), (None, model.folder), ("fast", model.folder / WEIGHTS):
        recipe = choose_recipe(name, str(pretrained), tmp_path)
        assert (recipe.architecture, recipe.tracking) == (model.spec.architecture, model.spec.settings)
        assert recipe.fixed_statistics and recipe.learning_rate < load_recipe("fast").learning_rate / 10
    own = load_recipe("fast").model_dump(exclude_unset=True) | {"pretrained": "fast"}
    recipe = choose_recipe(str(write(tmp_path / "own.yaml", yaml.safe_dump(own))), None, tmp_path)
    assert (recipe.learning_rate, recipe.held_back) == (own["learning_rate"], 0.25)


def test_a_run_stored_without_the_newer_keys_resumes_as_it_began(tmp_path):
    weights = str(load_model("fast").folder / WEIGHTS)
    stored = load_recipe("fast").model_dump(exclude={"held_back", "fixed_statistics"}) | {"pretrained": weights}
    torch.save({"recipe": stored}, tmp_path / "checkpoint.pt")
    for name in None, "fast":
        recipe = choose_recipe(name, weights, tmp_path)
        assert (recipe.learning_rate, recipe.held_back, recipe.fixed_statistics) == (stored["learning_rate"], 0, False)


@pytest.mark.parametrize(
    ("after", "verdict"), [(0.5, "worse there. Keep"), (0.59, "chance. Keep"), (0.61, "chance"), (0.7, "better")]
)
def test_the_verdict_follows_the_scores(after, verdict):
    assert verdict in fine_tuning.verdict("Success", "footage", 0.6, after, 0.02)


def test_fine_tuning_ends_with_the_scores_that_eval_gives(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tracker_run, "INT8_PAIRS", 8)
    monkeypatch.setattr(benchmark_report, "write_report", lambda *_: None)
    monkeypatch.setattr(fine_tuning, "GENTLE", fine_tuning.GENTLE | {"total_pairs": 12, "batch_size": 4})
    data = write_sequences(tmp_path / "data")
    printed = siamfcpp("train", data, "--out", "run", "--pretrained", "fast", "--threads", 1)
    start, tuned = load_model("fast"), load_model("run/model")
    assert (tuned.spec.calibration, tuned.spec.search_size) == (start.spec.calibration, start.spec.search_size)
    assert tuned.spec.narrow_size == start.spec.narrow_size
    before, after = (load(model.read(WEIGHTS)) for model in (start, tuned))
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert changed and not any("running_" in name or "conv_stem" in name for name in changed)
    [clip] = hold_back(find_datasets([data]), 0.25, 0)[1][0].clips
    figures = re.search(r"(\S+) before, (\S+) after", printed).groups()
    for figure, model, out in zip(figures, ("fast", "run/model"), "ab", strict=True):
        siamfcpp("eval", data, "-s", clip.name, "--model", model, "--engine", "onnxruntime", "--out", out)
        assert float(figure) == pytest.approx(scored(data, out, "-s", clip.name)["success"], abs=0.009)
