"""A click becomes a box: the shipped model, its files and its trainer."""

import json
import math
import shutil

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from siamfcpp_ros import UserError
from siamfcpp_ros.cli.main import main
from siamfcpp_ros.evaluation.metrics import overlaps
from siamfcpp_ros.models.click_model import CLICK, GRAPH, MANIFEST, SHIPPED_CLICK_MODEL
from siamfcpp_ros.sources import open_source
from siamfcpp_ros.synthetic import Footage
from siamfcpp_ros.tracking.click import ClickToBox


@pytest.fixture(scope="module")
def clicks():
    return ClickToBox()


def iou_of_a_click(clicks, frame, truth, rng):
    truth = np.array(truth)
    box = clicks.box(frame, *(truth[:2] + truth[2:] * rng.uniform(0.35, 0.65, 2)))
    return overlaps(np.array([box]), truth[None])[0]


@pytest.mark.parametrize("size", [(320, 240), (1280, 720), (3840, 2160)])
def test_the_box_fits_the_vehicle_at_any_resolution(clicks, size):
    footage, rng = Footage(size), np.random.default_rng(0)
    for index in 0, 70, 140:
        assert iou_of_a_click(clicks, footage.picture(index), footage.box(index), rng) > 0.65


def test_median_iou_on_real_footage(clicks, shared):
    rng, scores = np.random.default_rng(0), []
    for folder in sorted(shared.glob("sequences/*/*")):
        truth = np.loadtxt(folder / "groundtruth.txt", delimiter=",")[0]
        _, frame = next(iter(open_source(str(folder / "video.mp4"))))
        scores += [iou_of_a_click(clicks, frame, truth, rng) for _ in range(2)]
    assert np.median(scores) >= 0.55


def test_any_click_on_any_image_gives_a_box_round_it_and_within_the_image(clicks):
    rng = np.random.default_rng(0)
    for width, height in (1, 1), (5, 300), (300, 5), (200, 100):
        for frame in np.zeros((height, width, 3), np.uint8), rng.integers(256, size=(height, width, 3), dtype=np.uint8):
            for x, y in (0, 0), (width, height), rng.random(2) * (width, height):
                box = clicks.box(frame, x, y)
                assert min(box.width, box.height) >= 1
                assert 0 <= box.x <= x <= box.x + box.width + 1e-9 <= width + 1e-6
                assert 0 <= box.y <= y <= box.y + box.height + 1e-9 <= height + 1e-6


@pytest.mark.parametrize("place", [(-1, 5), (5, 100.5), (201, 5), (math.nan, 5), (5, math.inf)])
def test_a_click_off_the_image_is_refused(clicks, place):
    with pytest.raises(UserError, match="outside the 200x100 image"):
        clicks.box(np.zeros((100, 200, 3), np.uint8), *place)


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        (GRAPH, lambda content: content[:-1], "checksum"),
        (MANIFEST, lambda content: content[:40], "damaged"),
        (MANIFEST, lambda content: content.replace(b'"version": 1', b'"version": 2'), "newer"),
        (MANIFEST, lambda content: content.replace(b"click model", b"other"), "not a click model"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(tmp_path, name, change, reason):
    folder = shutil.copytree(SHIPPED_CLICK_MODEL, tmp_path / "model")
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    with pytest.raises(UserError, match=reason):
        ClickToBox(model=folder)


@pytest.fixture
def data(tmp_path):
    """White slabs on black, half of them outlined."""
    pytest.importorskip("torch")
    folder, lines = tmp_path / "slabs", []
    folder.mkdir()
    for number, (width, height) in enumerate([(30, 60), (50, 40), (40, 40), (60, 30)]):
        image = np.zeros((400, 400, 3), np.uint8)
        image[180 : 180 + height, 170 : 170 + width] = 255
        cv2.imwrite(str(folder / f"{number}.png"), image)
        corners = [(170 + i * (width - 1), 180 + j * (height - 1)) for i, j in ((0, 0), (1, 0), (1, 1), (0, 1))]
        slab = {"box": [170, 180, width, height], "polygon": corners if number % 2 else []}
        lines.append(json.dumps({"file": f"{number}.png", "objects": [slab]}))
    (folder / "index.jsonl").write_text("\n".join(lines))
    return folder


def test_a_samples_label_is_its_objects_box(data):
    from siamfcpp_ros.datasets.objects import find_datasets
    from siamfcpp_ros.training.click_samples import ClickSampleMaker
    from siamfcpp_ros.training.sampler import Sampler

    maker, scores = ClickSampleMaker(Sampler(find_datasets([data]), {}, {}, 1 << 24), [0]), []
    for crop, box in (maker.make() for _ in range(120)):
        assert (box[:2] < 0).all() and (box[2:] > 0).all()
        if 20 < np.abs(box).max() < 60:
            grey = crop.mean(axis=2)
            regions = cv2.connectedComponentsWithStats(np.uint8(grey > 0.7 * grey[CLICK, CLICK]))
            seen = regions[2][regions[1][CLICK, CLICK], :4].astype(float)
            scores.append(overlaps(seen[None], np.hstack([box[:2] + CLICK + 0.5, box[2:] - box[:2]])[None])[0])
    assert len(scores) > 30
    assert np.median(scores) > 0.8


def test_a_head_is_found_only_over_a_neck_and_shoulders():
    from siamfcpp_ros.datasets.objects import Sighting
    from siamfcpp_ros.training.heads import head_of

    def head(half):
        outline = np.array([*((100 + x, y) for x, y in half), *((100 - x, y) for x, y in half[::-1])], float)
        return head_of(Sighting(b"", (60, 50, 80, 150), outline=outline))

    bust = [(6, 50), (15, 58), (15, 78), (8, 88), (8, 91), (40, 100), (40, 200)]
    assert head(bust).box == pytest.approx((85, 50, 31, 40), abs=1.5)
    assert head([(6, 50), (40, 200)]) is None, "a cone"
    assert head([*bust[:5], (8, 200)]) is None, "a lamp post"


def test_a_run_of_the_first_release_resumes_on_its_own_backbone(data, tmp_path, monkeypatch):
    import torch

    from siamfcpp_ros.datasets.objects import find_datasets
    from siamfcpp_ros.training import click_run

    with monkeypatch.context() as patch:
        patch.setattr(click_run, "BACKBONE", "mobilenet")
        old = click_run.ClickRun(tmp_path, find_datasets([data]), 64, None)
        old.train()
    saved = torch.load(tmp_path / "checkpoint.pt")
    del saved["backbone"]
    torch.save(saved, tmp_path / "checkpoint.pt")
    resumed = click_run.ClickRun(tmp_path, find_datasets([data]), 128, None)
    torch.testing.assert_close(resumed.network.state_dict(), old.network.state_dict())


def test_an_interrupted_run_ends_as_an_unbroken_one_and_exports(data, tmp_path, monkeypatch):
    import torch

    from siamfcpp_ros.datasets.objects import find_datasets
    from siamfcpp_ros.training.click_run import ClickRun

    def begin(name):
        return ClickRun(tmp_path / name, find_datasets([data]), 192, None)

    def interrupt(run, progress, step=ClickRun._step):
        if run.samples == 128:
            raise KeyboardInterrupt
        return step(run, progress)

    untrained, unbroken = begin("unbroken"), begin("unbroken")
    unbroken.train()
    assert not torch.equal(untrained.network.cells.weight, unbroken.network.cells.weight)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ClickRun, "_step", interrupt)
        begin("broken").train(save_seconds=0)
    assert begin("broken").samples == 128

    command = ["train-click", str(data), "--out", str(tmp_path / "broken"), "--samples", "192"]
    assert (result := CliRunner().invoke(main, command)).exit_code == 0, result.output
    torch.testing.assert_close(begin("broken").network.state_dict(), unbroken.network.state_dict())
    box = ClickToBox(model=tmp_path / "broken/model").box(Footage().picture(0), 300, 200)
    assert box.x < 300 < box.x + box.width
    assert "exists already" in CliRunner().invoke(main, command).output
    with pytest.raises(UserError, match="other data"):
        ClickRun(tmp_path / "broken", find_datasets([data, data]), 192, None)
