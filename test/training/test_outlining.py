import json

import cv2
import numpy as np
import pytest
from benchmark_support import siamfcpp
from training_support import write_indexed

from siamfcpp_ros.datasets.objects import find_datasets

outlining = pytest.importorskip("siamfcpp_ros.training.outlining", reason="needs the outline extra")


def test_every_box_lies_in_one_view_and_is_large_there():
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 500, (60, 2))
    boxes = np.hstack([corners, corners + rng.lognormal(3.5, 0.7, (60, 2))])
    views = list(outlining.views(boxes, 600))
    assert sorted(np.concatenate([members for members, _, _ in views])) == list(range(60))
    assert len(views) < 30
    for members, corner, side in views:
        assert (boxes[members, :2] > corner).all() and (boxes[members, 2:] < corner + side).all()
        assert (boxes[members, 2:] - boxes[members, :2]).max(axis=1).min() > side / 5.5


def test_a_mask_that_is_empty_or_a_part_or_in_pieces_gives_no_outline():
    mask, box = np.zeros((100, 100), np.uint8), np.array([20, 20, 80, 80])
    assert outlining.outline_of(mask, box) is None
    mask[20:45, 20:80] = 1
    assert outlining.outline_of(mask, box) is None
    mask[50:80, 20:80] = 1
    assert outlining.outline_of(mask, box) is None
    mask[45:50, 40:60] = 1
    assert cv2.boundingRect(outlining.outline_of(mask, box)) == (20, 20, 60, 60)


def test_a_stopped_run_resumes_and_leaves_its_data_alone(tmp_path):
    try:
        outlining.Sam2Config.from_pretrained(outlining.SAM)
    except OSError:
        pytest.skip("SAM cannot be downloaded")
    data = write_indexed(tmp_path / "tiles", 1)
    picture = cv2.circle(np.full((120, 160, 3), 40, np.uint8), (90, 60), 25, (40, 200, 240), -1)
    cv2.imwrite(str(data / "disc.png"), picture)
    first = (data / "index.jsonl").read_text()
    index = first + json.dumps({"file": "disc.png", "objects": [{"box": [65, 35, 51, 51]}, {"box": [0, 0, 9, 9]}]})
    (data / "index.jsonl").write_text(index)
    copy = write_indexed(tmp_path / "out/tiles", 1)
    (copy / "index.jsonl").write_text(first + '{"file": "di')

    siamfcpp("outline", data, "--out", copy.parent)
    (tile,), (disc,), (speck,) = find_datasets([copy])[0].tracks
    assert len(tile.outline) == 4 and speck.outline is None
    assert np.linalg.norm(disc.outline - (90, 60), axis=1) == pytest.approx(25, abs=2.5)
    assert "would replace it" in siamfcpp("outline", data, "--out", tmp_path, fails=True)
    assert (data / "index.jsonl").read_text() == index
