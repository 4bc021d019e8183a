import numpy as np
import pytest

from siamfcpp_ros import Box, Estimate, State
from siamfcpp_ros.estimate import LastSeen, Suspect
from siamfcpp_ros.imaging.drawing import STATE_COLOURS, SUSPECT_COLOUR, Overview, annotate, caption

PORTRAIT = np.full((128, 128, 3), (1, 2, 3), np.uint8)


def drawn(estimate, size=(640, 480), **view):
    picture = np.zeros((size[1], size[0], 3), np.uint8)
    annotate(picture, estimate, **view)
    return picture


def lost(last):
    return Estimate(State.LOST, last_seen=LastSeen(last, 12.2), suspects=(Suspect(Box(400, 300, 50, 40), 0.31),))


def test_one_target_is_drawn_without_a_name():
    alone = Estimate(State.TRACKING, Box(100, 100, 50, 40), 0.9, 0.8)
    assert np.array_equal(drawn(Overview.of(3, {3: alone}, portrait=PORTRAIT)), drawn(alone))


def test_a_loss_shows_the_target_its_last_place_the_suspects_and_the_other_targets():
    targets = {1: lost(Box(100, 200, 50, 40)), 2: Estimate(State.TRACKING, Box(250, 400, 50, 40))}
    picture = drawn(Overview.of(1, targets, portrait=PORTRAIT), scale=0.5, corner=(20, 40))
    assert caption(targets[1]) == "LOST  seen 12 s ago" and picture[50, 600].tolist() == [1, 2, 3]
    edges = [tuple(picture[y, x]) for x, y in ((40, 90), (190, 140), (115, 190))]
    assert edges == [STATE_COLOURS[State.LOST], SUSPECT_COLOUR, STATE_COLOURS[State.TRACKING]]


def test_an_arrow_points_to_a_last_place_outside_the_picture():
    assert tuple(drawn(lost(Box(-900, 220, 50, 41)))[240, 20]) == STATE_COLOURS[State.LOST]


@pytest.mark.parametrize("size", [(1, 1), (3, 200), (200, 3)])
def test_a_loss_is_drawn_on_a_picture_of_any_size(size):
    assert drawn(Overview.of(1, {1: lost(Box(1e5, 0, 5, 5))}, portrait=PORTRAIT), size).any()
