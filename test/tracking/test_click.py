"""A click becomes a box: the shipped model and its files."""

import math
import shutil

import numpy as np
import pytest

from siamfcpp_ros import UserError
from siamfcpp_ros.evaluation.metrics import overlaps
from siamfcpp_ros.model.click_model import MANIFEST, SHIPPED_CLICK_MODEL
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


def test_a_click_beside_the_vehicle_boxes_the_vehicle_and_not_the_click(clicks):
    footage = Footage((1280, 720))
    for index in 0, 70, 140:
        truth = footage.box(index)
        x, y = truth.centre[0], truth.y - 10
        box = clicks.box(footage.picture(index), x, y)
        assert overlaps(np.array([box]), np.array([truth]))[0] > 0.6
        assert box.y > y


def test_the_readings_of_a_click_are_distinct_and_begin_with_its_box(clicks):
    picture, point = Footage().picture(0), Footage().box(0).centre
    first, *others = clicks.readings(picture, *point)
    assert first == clicks.box(picture, *point)
    assert others
    assert overlaps(np.array(others), np.array([first])).max() < 0.55


def test_median_iou_on_real_footage(clicks, shared):
    rng, scores = np.random.default_rng(0), []
    for folder in sorted(shared.glob("sequences/*/*")):
        truth = np.loadtxt(folder / "groundtruth.txt", delimiter=",")[0]
        _, frame = next(iter(open_source(str(folder / "video.mp4"))))
        scores += [iou_of_a_click(clicks, frame, truth, rng) for _ in range(2)]
    assert np.median(scores) >= 0.55


def test_any_click_on_any_image_gives_boxes_within_the_image(clicks):
    rng = np.random.default_rng(0)
    for width, height in (1, 1), (5, 300), (300, 5), (200, 100):
        for frame in np.zeros((height, width, 3), np.uint8), rng.integers(256, size=(height, width, 3), dtype=np.uint8):
            for x, y in (0, 0), (width, height), rng.random(2) * (width, height):
                readings = clicks.readings(frame, x, y)
                assert readings
                for box in readings:
                    assert min(box.width, box.height) >= 0.8
                    assert -1e-9 <= box.x < box.x + box.width <= width + 1e-6
                    assert -1e-9 <= box.y < box.y + box.height <= height + 1e-6


@pytest.mark.parametrize("place", [(-1, 5), (5, 100.5), (201, 5), (math.nan, 5), (5, math.inf)])
def test_a_click_off_the_image_is_refused(clicks, place):
    with pytest.raises(UserError, match="outside the 200x100 image"):
        clicks.box(np.zeros((100, 200, 3), np.uint8), *place)


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("click.onnx", lambda content: content[:-1], "checksum"),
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
