"""`siamfcpp import`, against what the authors' code gives for checkpoints of their layout."""

import json
import runpy
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from engines_support import siamfcpp

from siamfcpp_ros.model.tracker_model import load_model
from siamfcpp_ros.network.architectures import build_network
from siamfcpp_ros.network.export import load_network
from siamfcpp_ros.tracking.tracker import Tracker


@pytest.fixture(scope="module", params=["alexnet", "googlenet"])
def imported(request, shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("import")
    weights = runpy.run_path(str(shared / "reference/make_checkpoint.py"))["state_dict"](request.param)
    torch.save({"epoch": 19, "model_state_dict": weights}, folder / "a.pkl", _use_new_zipfile_serialization=False)
    assert siamfcpp("import", folder / "a.pkl", folder / "model").exit_code == 0
    tracker = Tracker(folder / "model", "onnxruntime", plain=True)
    assert tracker.engine.model.spec.architecture == request.param
    return request.param, tracker


def test_outputs_match_the_authors(imported, shared):
    architecture, tracker = imported
    wanted = np.load(shared / f"reference/{architecture}_outputs.npz")
    mask = np.random.default_rng(0).integers(0, 256, (127, 127), np.uint8)
    cells = tracker.engine.search(wanted["search"], tracker.engine.embed(np.dstack([wanted["template"], mask])))
    np.testing.assert_allclose(cells[:2], [wanted["cls"], wanted["quality"]], rtol=0, atol=1e-3)
    # Processors round FP32 differently, by about 1e-5 of a coordinate.
    np.testing.assert_allclose(cells[2:].T, wanted["boxes"], rtol=1e-5, atol=1e-3)


def test_plain_tracking_matches_the_authors(imported, shared):
    architecture, tracker = imported
    steps = json.loads((shared / f"reference/{architecture}_steps.json").read_text())
    steps["settings"]["size_rate"] = steps["settings"].pop("test_lr")
    assert {name: getattr(tracker.settings, name) for name in steps["settings"]} == steps["settings"]
    first, *later = (cv2.imread(str(shared / f"reference/frame{index}.png")) for index in range(3))
    # GoogLeNet's made-up weights are chaotic: a processor's rounding of the first box can move the second by 80 px.
    frames = later if architecture == "alexnet" else later[:1]
    for case in steps["cases"]:
        tracker.init(first, case["init"])
        boxes = [tracker.update(frame).box for frame in frames]
        np.testing.assert_allclose(boxes, case["boxes"][: len(frames)], rtol=0, atol=0.5)


@pytest.fixture(scope="module")
def alexnet():
    return build_network("alexnet").state_dict()


def refusal(tmp_path, saved=None):
    if saved is not None:
        torch.save(saved, tmp_path / "theirs.pkl", _use_new_zipfile_serialization=False)
    result = siamfcpp("import", tmp_path / "theirs.pkl", tmp_path / "model")
    assert result.exit_code == 1 and "theirs.pkl" in result.output and not (tmp_path / "model").exists()
    return result.output


def test_bare_weights_from_several_gpus_import(alexnet, tmp_path):
    weights = {f"module.{key}": value for key, value in alexnet.items() if "num_batches" not in key}
    torch.save(weights | {"module.loss.cls.alpha": torch.tensor(0.75)}, tmp_path / "theirs.pkl")
    assert siamfcpp("import", tmp_path / "theirs.pkl", tmp_path / "model").exit_code == 0
    loaded = load_network(load_model(tmp_path / "model")).state_dict()
    assert all(torch.equal(loaded[key], value) for key, value in alexnet.items())
    assert "exists already" in siamfcpp("import", tmp_path / "theirs.pkl", tmp_path / "model").output


def test_pickled_code_is_not_run(tmp_path):
    class Code:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    assert "nothing in it was run" in refusal(tmp_path, {"model_state_dict": {}, "extra": Code()})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"head.si": None}, "lacks head.si"),
        ({"c_x.conv.bias": torch.zeros(3)}, "has shape [3], not [256]"),
        ({"head.bi": torch.tensor(torch.nan)}, "not finite"),
        ({"head.cls_p5_conv1.bn.weight": torch.ones(256)}, "also has head.cls_p5_conv1.bn.weight"),
        ({"basemodel.conv5.conv.weight": None}, "holds neither"),
    ],
)
def test_another_network_is_refused(change, message, alexnet, tmp_path):
    assert message in refusal(tmp_path, {"model_state_dict": alexnet | change})


def test_what_is_no_checkpoint_is_refused(tmp_path):
    assert "no model_state_dict" in refusal(tmp_path, [torch.zeros(1000)])
    whole = (tmp_path / "theirs.pkl").read_bytes()
    for content in (b"", whole[:30], whole[:-100], b"<!DOCTYPE html><title>Download quota exceeded</title>"):
        (tmp_path / "theirs.pkl").write_bytes(content)
        assert "not a checkpoint" in refusal(tmp_path)


@pytest.mark.parametrize(("architecture", "stages", "cells"), [("alexnet", 5, 17), ("googlenet", 4, 19)])
def test_the_papers_networks_start_as_the_paper_says(architecture, stages, cells):
    network = build_network(architecture)
    assert len(network.basemodel.stages()) == stages
    assert network.c_x.conv.weight.std().item() == pytest.approx(0.01, rel=0.02)
    network.to("meta")
    search, template = (torch.empty(2, 3, side, side, device="meta") for side in (303, 127))
    assert network(search, network.embed(template)).boxes.shape == (2, cells**2, 4)
