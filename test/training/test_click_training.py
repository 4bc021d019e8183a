import json

import cv2
import numpy as np
import pytest
import torch
from benchmark_support import siamfcpp

from siamfcpp_ros import UserError
from siamfcpp_ros.datasets.indexed import Sighting
from siamfcpp_ros.datasets.objects import find_datasets
from siamfcpp_ros.evaluation.metrics import overlaps
from siamfcpp_ros.model.click_model import CLICK
from siamfcpp_ros.synthetic import Footage
from siamfcpp_ros.tracking.click import ClickToBox
from siamfcpp_ros.training.click_run import ClickRun
from siamfcpp_ros.training.click_samples import ClickSampleMaker, head_of
from siamfcpp_ros.training.sampler import Sampler


@pytest.fixture
def data(tmp_path):
    """White slabs on black, half of them outlined."""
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


def test_a_samples_label_is_its_objects_box_whether_the_click_hits_or_misses(data):
    maker, scores = ClickSampleMaker(Sampler(find_datasets([data]), {}, {}, 1 << 24), [0]), {True: [], False: []}
    for crop, box in (maker.make() for _ in range(200)):
        if 20 < np.abs(box).max() < 60:
            grey, (x, y) = crop.mean(axis=2), (CLICK + (box[:2] + box[2:]) / 2).astype(int)
            regions = cv2.connectedComponentsWithStats(np.uint8(grey > 0.7 * grey[y, x]))
            seen = regions[2][regions[1][y, x], :4].astype(float)
            overlap = overlaps(seen[None], np.hstack([box[:2] + CLICK + 0.5, box[2:] - box[:2]])[None])[0]
            scores[bool((box[:2] < 0).all() and (box[2:] > 0).all())].append(overlap)
    for each in scores.values():
        assert len(each) > 15
        assert np.median(each) > 0.8


def test_a_head_is_found_only_over_a_neck_and_shoulders():
    def head(half):
        outline = np.array([*((100 + x, y) for x, y in half), *((100 - x, y) for x, y in half[::-1])], float)
        return head_of(Sighting(b"", (60, 50, 80, 150), outline=outline))

    bust = [(6, 50), (15, 58), (15, 78), (8, 88), (8, 91), (40, 100), (40, 200)]
    assert head(bust).box == pytest.approx((85, 50, 31, 40), abs=1.5)
    assert head([(6, 50), (40, 200)]) is None, "a cone"
    assert head([*bust[:5], (8, 200)]) is None, "a lamp post"


def test_an_interrupted_run_ends_as_an_unbroken_one_and_exports(data, tmp_path, monkeypatch):
    def begin(name):
        return ClickRun(tmp_path / name, ["slabs"], 192, None)

    def until_interrupted(run, sampler, stage, number, samples=ClickRun.samples):
        if number == 2:
            raise KeyboardInterrupt
        return samples(run, sampler, stage, number)

    untrained, unbroken = begin("unbroken"), begin("unbroken")
    unbroken.train(find_datasets([data]))
    assert not torch.equal(untrained.network.cells.weight, unbroken.network.cells.weight)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ClickRun, "samples", until_interrupted)
        begin("broken").train(find_datasets([data]), save_seconds=0)
    # Stored runs have these keys.
    saved = torch.load(tmp_path / "broken/checkpoint.pt")
    assert set(saved) == {"backbone", "datasets", "states", "samples", "seconds"}
    assert (saved["samples"], len(saved["states"])) == (128, 3)

    command = ["train-click", data, "--out", tmp_path / "broken", "--samples", 192]
    siamfcpp(*command)
    torch.testing.assert_close(begin("broken").network.state_dict(), unbroken.network.state_dict())
    box = ClickToBox(model=tmp_path / "broken/model").box(Footage().picture(0), 300, 200)
    assert abs(box.centre[0] - 300) < box.width
    assert "exists already" in siamfcpp(*command, fails=True)
    with pytest.raises(UserError, match="other data"):
        ClickRun(tmp_path / "broken", ["other"], 192, None)
