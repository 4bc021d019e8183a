"""The measured motion of the background."""

import cv2
import numpy as np
import pytest
from tracking_support import Flight

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.imaging.frame import BgrFrame
from siamfcpp_ros.synthetic import ground
from siamfcpp_ros.tracking.scene import Scene, SharedFrame

SIZE = 640, 360


def view(seed, corner, target=None):
    """The ground from `corner`, with a busy target that keeps its place in the picture."""
    to_ground = np.column_stack([np.eye(2), corner])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    picture = cv2.warpAffine(ground(seed), to_ground, SIZE, flags=flags, borderMode=cv2.BORDER_WRAP)
    if target:
        x, y, width, height = target
        pattern = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
        picture[y : y + height, x : x + width] = cv2.resize(pattern, (width, height), interpolation=cv2.INTER_NEAREST)
    return BgrFrame(picture)


def shift_to(scene, frame, target):
    """None unless the frame lines up with the scene's last."""
    scene.begin(SharedFrame(frame), 0.1)
    scene.measure(target)
    return scene.background and scene.background[:2]


@pytest.mark.parametrize("target", [Box(300, 160, 30, 30), Box(210, 90, 220, 180)], ids=["small", "large"])
@pytest.mark.parametrize("reach", [3, 40])
def test_a_shift_is_measured_within_the_stated_error(target, reach):
    random, true, measured = np.random.default_rng(0), [], []
    for trial in range(40):
        corner, shift = random.uniform(0, 1000, 2), random.uniform(-reach, reach, 2)
        camera = Scene(SharedFrame(view(trial % 2, corner, target)), target)
        if found := shift_to(camera, view(trial % 2, corner - shift, target), target):
            true.append(shift)
            measured.append(found)
    true, measured = np.array(true), np.array(measured)
    assert len(true) >= 36
    assert np.quantile(np.abs(measured - true), 0.95) < camera.error
    # A shift of under half a thumbnail pixel is pulled towards 0, as the thumbnail skips the pixels between its own.
    least_gain = 0.98 if reach > camera.error else 0.6
    assert least_gain < (measured * true).sum() / (true**2).sum() < 1.02


def test_unrelated_and_blank_pictures_do_not_line_up():
    random, target = np.random.default_rng(0), Box(300, 160, 30, 30)
    scene = Scene(SharedFrame(view(0, (0, 0))), target)
    assert sum(bool(shift_to(scene, view(n % 2, random.uniform(0, 1000, 2)), target)) for n in range(1, 41)) <= 4
    assert not scene.landmark.inverted
    blank = BgrFrame(np.full((*SIZE[::-1], 3), 90, np.uint8))
    assert not any(shift_to(scene, blank, target) for _ in range(2))


def test_a_scene_that_returns_after_a_cut_is_lined_up_with_where_it_left():
    target = Box(300, 160, 30, 30)
    scene = Scene(SharedFrame(view(0, (500, 500))), target)
    for _ in range(3):
        shift_to(scene, view(1, (0, 0)), target)
    assert scene.departure
    shift_to(scene, view(0, (400, 530)), target)
    assert not scene.departure and [*scene.drift] == pytest.approx([100, -30], abs=scene.error)


def test_the_estimates_account_for_the_whole_of_a_pan():
    flight = Flight()
    picture = flight.footage.picture(0)
    estimates = [flight.show(np.roll(picture, 3 * index, axis=1)) for index in range(1, 41)]
    motions = np.array([each.background for each in estimates if each.background])
    right, down, seconds = motions.sum(axis=0)
    assert motions[:, 2].max() < 0.25 and seconds > 1
    assert (right / seconds, down / seconds) == pytest.approx((90, 0), abs=5)
