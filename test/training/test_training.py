import json
import math
import os
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import save_file
from training_support import write_indexed

from siamfcpp_ros import Tracker
from siamfcpp_ros.datasets.objects import find_datasets
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.network.architectures import build_network
from siamfcpp_ros.network.siamfcpp import cell_points
from siamfcpp_ros.training import objective, pretrained, tracker_run
from siamfcpp_ros.training.optimizers import rate_factor
from siamfcpp_ros.training.recipe import Recipe, load_recipe
from siamfcpp_ros.training.sampler import Sampler
from siamfcpp_ros.training.tracker_run import TrackerRun

TINY = {
    "architecture": "mobilenet",
    "search_size": 159,
    "total_pairs": 24,
    "batch_size": 2,
    "optimizer": "muon",
    "learning_rate": 0.004,
    "warm_up": 0.1,
    "mismatched": 1,
}


@pytest.fixture
def data(tmp_path):
    torch.set_num_threads(1)
    return write_indexed(tmp_path / "tiles")


def train(recipe, datasets, folder, **options):
    TrackerRun.open(folder, recipe, datasets).train(datasets, **options)


def logged(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


def arguments(tmp_path, data, **changes):
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(TINY | changes))
    options = ["--recipe", tmp_path / "recipe.yaml", "--out", tmp_path / "run", "--threads", "1", "--save-every", "0"]
    return ["-m", "siamfcpp_ros", "train", data, *options]


def random_weights(tmp_path, architecture):
    weights = build_network(architecture).basemodel.state_dict()
    save_file(weights, tmp_path / "backbone.safetensors")
    return weights, str(tmp_path / "backbone.safetensors")


def test_losses_have_the_papers_values():
    focal = objective.focal_loss(torch.zeros(2), torch.tensor([True, False]))
    assert focal.tolist() == pytest.approx([0.75 * 0.25 * math.log(2), 0.25 * 0.25 * math.log(2)])
    box = torch.tensor([[0.0, 0, 40, 40]]).repeat(3, 1)
    points = torch.tensor([[20.0, 20], [10, 20], [0, 20]])
    assert objective.prior_spatial_score(points, box).tolist() == pytest.approx([1, math.sqrt(1 / 3), 0])
    overlap = objective.iou(torch.tensor([0.0, 0, 9, 9]), torch.tensor([5.0, 0, 14, 9]), inclusive=True)
    assert overlap.item() == pytest.approx(1 / 3)


def test_every_box_has_a_positive_cell_and_a_negative_pair_none():
    rng = np.random.default_rng(0)
    corner = rng.uniform(10, 200, (200, 2))
    boxes = torch.tensor(np.hstack([corner, corner + rng.uniform(1, 50, (200, 2))]), dtype=torch.float32)
    boxes[0] = math.nan
    counts = objective.positive_cells(cell_points(255, 16, 16), boxes, 0.75, 16).sum(dim=1)
    assert counts[0] == 0
    assert counts[1:].min() >= 1


def test_the_schedule_warms_up_then_follows_a_cosine():
    assert [rate_factor(p, 0.2) for p in (0, 0.1, 0.2, 0.6, 1)] == pytest.approx([0, 0.5, 1, 0.5, 0])


def test_training_learns_to_find_the_object(tmp_path, data):
    recipe = Recipe(**TINY | {"total_pairs": 240, "batch_size": 4, "mismatched": 0, "pairs": {"negative": 0}})
    train(recipe, find_datasets([data]), tmp_path / "run", save_seconds=1e9)
    run = TrackerRun.resume(tmp_path / "run")
    run.recipe = recipe.model_copy(update={"batch_size": 16})
    batch = run.batch(Sampler(find_datasets([data]), {}, {}), recipe.stage(0), 999)
    before = objective.Objective(build_network("mobilenet", 159).eval(), recipe)(*batch)
    assert objective.Objective(run.average, recipe)(*batch)["iou"] > 0.6 > before["iou"]


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(tmp_path, data):
    command = [sys.executable, *arguments(tmp_path, data)]
    with subprocess.Popen(command) as process:
        while not (tmp_path / "run/log.jsonl").exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    assert TrackerRun.resume(tmp_path / "run").seen < TINY["total_pairs"]
    subprocess.run(command, check=True)
    train(Recipe(**TINY), find_datasets([data]), tmp_path / "unbroken")
    resumed, unbroken = (TrackerRun.resume(tmp_path / name).average.state_dict() for name in ("run", "unbroken"))
    torch.testing.assert_close(resumed, unbroken)
    assert Tracker(tmp_path / "run/model", "onnxruntime").engine.model.spec.provenance["pairs"] == 24


def test_two_processes_share_a_run_across_a_change_of_stage(tmp_path, data):
    _, pretrained = random_weights(tmp_path, "mobilenet")
    stages = [{"start": 0, "frozen": 5}, {"start": 0.5, "frozen": 2}]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    command = [*launcher, *arguments(tmp_path, data, total_pairs=16, stages=stages, pretrained=pretrained)]
    subprocess.run(command, check=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    assert [line["pairs"] for line in logged(tmp_path / "run")] == [4, 8, 12, 16]
    recipe = json.loads((tmp_path / "run/model/model.json").read_text())["spec"]["provenance"]["recipe"]
    assert recipe["pretrained"] == "backbone.safetensors"


@pytest.mark.parametrize(("name", "frozen"), [("alexnet", 3), ("googlenet", 2), ("default", 1), ("further-fast", 2)])
def test_each_recipe_trains_only_the_stages_that_it_unfreezes(tmp_path, data, name, frozen):
    recipe = load_recipe(name)
    weights, pretrained = random_weights(tmp_path, recipe.architecture)
    small = {"pretrained": pretrained, "total_pairs": 4, "batch_size": 2, "search_size": 191}
    train(recipe.model_copy(update=small), find_datasets([data]), tmp_path / "run")
    backbone = TrackerRun.resume(tmp_path / "run").network.basemodel
    changed = {value for key, value in backbone.named_parameters() if not torch.equal(value, weights[key])}
    moved = [any(each in changed for part in stage for each in part.parameters()) for stage in backbone.stages()]
    assert moved == [number >= frozen for number in range(len(moved))]


def test_the_fast_architecture_starts_from_a_backbone_that_has_another_stem(tmp_path, data, monkeypatch):
    monkeypatch.setattr(pretrained, "STEM_STEPS", 30)
    monkeypatch.setattr(tracker_run, "STEM_CROPS", 16)
    source = build_network("mobilenet", 127).basemodel
    crops = torch.rand(4, 3, 4, 4).repeat_interleave(32, 2).repeat_interleave(32, 3)[..., :127, :127] * 255
    for _ in range(20):
        source(crops)  # so that its batch statistics are those of images
    save_file(source.eval().state_dict(), tmp_path / "backbone.safetensors")
    recipe = load_recipe("fast").model_copy(update={"pretrained": str(tmp_path / "backbone.safetensors")})
    run = TrackerRun.open(tmp_path / "run", recipe, find_datasets([data]))
    searches = run.batch(Sampler(find_datasets([data]), {}, {}), recipe.stage(0), 0).search.permute(0, 3, 1, 2).float()

    def error(network):
        return (network.eval().basemodel.fine(searches) - source.fine(searches)).square().mean()

    assert error(run.average) < error(build_network("mobilenet-id")) / 2
    torch.testing.assert_close(run.average.basemodel.blocks[2].state_dict(), source.blocks[2].state_dict())


def test_a_teacher_adds_a_loss_that_its_own_copy_does_not_have(tmp_path, data):
    def imitation(**changes):
        taught = {"architecture": "mobilenet-id", "teacher": "fast", "total_pairs": 2, "fixed_statistics": True}
        folder = tmp_path / str(len(changes))
        train(Recipe(**TINY | taught | changes), find_datasets([data]), folder)
        return logged(folder)[0]["imitation"]

    assert imitation(pretrained="fast") < 0.001 and imitation() > 0.5
    with pytest.raises(UserError, match="light architecture"):
        imitation(architecture="alexnet", search_size=303)


def test_a_stages_search_sizes_are_taken_in_turn(tmp_path, data):
    recipe = Recipe(**TINY | {"stages": [{"start": 0, "frozen": 0, "search_size": [127, 175]}]})
    run, sampler = TrackerRun.open(tmp_path, recipe, []), Sampler(find_datasets([data]), {}, {})
    assert [run.batch(sampler, recipe.stage(0), number).search.shape[1] for number in range(3)] == [127, 175, 127]


def test_a_recipe_extends_an_included_one(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: fast\nseed: 3\npairs: {markers: 0}")
    fast = load_recipe("fast")
    changes = {"seed": 3, "pairs": fast.pairs.model_copy(update={"markers": 0})}
    assert load_recipe(str(tmp_path / "mine.yaml")) == fast.model_copy(update=changes)
    (tmp_path / "mine.yaml").write_text("extends: mine.yaml")
    with pytest.raises(UserError, match="is not one of"):
        load_recipe(str(tmp_path / "mine.yaml"))


def test_a_time_budget_ends_the_run(tmp_path, data):
    train(Recipe(**TINY | {"total_pairs": 10**9}), find_datasets([data]), tmp_path / "run", minutes=0.005)
    assert TrackerRun.resume(tmp_path / "run").progress(0.005) == 1


def test_a_run_of_an_earlier_release_opens(tmp_path, data):
    train(Recipe(**TINY | {"total_pairs": 2}), find_datasets([data]), tmp_path / "run")
    saved = torch.load(tmp_path / "run/checkpoint.pt")
    stages = [{"start": 0, "frozen": 0, "search_size": 191}]
    saved["recipe"] = TINY | {"stages": stages, "tracking": {"a_former_setting": 1, "size_rate": 0.5}}
    torch.save(saved, tmp_path / "run/checkpoint.pt")
    run = TrackerRun.resume(tmp_path / "run")
    assert (run.seen, run.recipe.tracking, run.recipe.stage(0).search_sizes) == (2, {"size_rate": 0.5}, [191])


def test_a_run_is_not_continued_with_another_recipe(tmp_path, data):
    train(Recipe(**TINY | {"total_pairs": 2}), find_datasets([data]), tmp_path / "run")
    with pytest.raises(UserError, match="differs in total_pairs"):
        train(Recipe(**TINY), find_datasets([data]), tmp_path / "run")


@pytest.mark.parametrize(
    "change",
    [{"search_size": 200}, {"stages": [{"start": 0.9, "frozen": 0, "search_size": 200}]}, {"architecture": "alexnet"}],
)
def test_a_search_size_that_does_not_fit_is_refused_before_training(tmp_path, data, change):
    with pytest.raises(UserError, match="does not fit"):
        train(Recipe(**TINY | change), find_datasets([data]), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_export_refuses_a_size_that_does_not_fit_and_another_kind_of_run(tmp_path, data):
    train(Recipe(**TINY | {"total_pairs": 2}), find_datasets([data]), tmp_path / "run")
    with pytest.raises(UserError, match="200 does not fit mobilenet"):
        TrackerRun.resume(tmp_path / "run").export(tmp_path / "model", 200)
    torch.save({"samples": 1}, tmp_path / "run/checkpoint.pt")
    with pytest.raises(UserError, match="is not a run of"):
        TrackerRun.resume(tmp_path / "run")


def test_random_stages_are_not_frozen(tmp_path, data):
    with pytest.raises(UserError, match="--pretrained"):
        train(load_recipe("alexnet"), find_datasets([data]), tmp_path / "run")


@pytest.mark.parametrize(
    ("change", "named"),
    [({"learning_rat": 1}, "learning_rat"), ({"warm_up": 2}, "warm_up"), ({"tracking": {"size_rate": 9}}, "size_rate")],
)
def test_a_wrong_recipe_names_its_fault(tmp_path, change, named):
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(TINY | change))
    with pytest.raises(UserError, match=named):
        load_recipe(str(tmp_path / "recipe.yaml"))
