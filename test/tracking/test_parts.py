"""The long-term tracker's geometry and decisions, without a network."""

import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from siamfcpp_ros import Settings, State, UserError
from siamfcpp_ros.evaluation.metrics import overlaps
from siamfcpp_ros.geometry.vector import ZERO, Vector
from siamfcpp_ros.tracking.candidates import Candidate, find_candidates
from siamfcpp_ros.tracking.hypotheses import Hypothesis, Motion, associate
from siamfcpp_ros.tracking.matcher import Response, context_side
from siamfcpp_ros.tracking.state import TRANSITIONS, Finding, next_state
from siamfcpp_ros.tracking.sweep import Sweep

SIZE = Vector(20, 40)
PERIOD = 1 / 30
PLAIN_VIEW = Vector(320, 240), Vector(1, 1)  # the image, with boxes as the network gives them


def at(x, score):
    return Candidate(Vector(x, 100), SIZE, score, 0.8)


def test_the_sweep_begins_where_the_target_vanished_and_covers_the_image():
    rng = np.random.default_rng(0)
    for _ in range(20):
        image, size, ratio = rng.uniform(200, 1000, 2), Vector(*rng.uniform(30, 150, 2)), rng.uniform(1.35, 2)
        start = Vector(*rng.random(2) * (image - 1))
        sweep = Sweep(SimpleNamespace(size=Vector(*image)), start, size, ratio)
        tiles = [sweep.next_tile(start, count * PERIOD) for count in range(1, 600)]
        assert [*tiles[0][0]] == pytest.approx([*start])
        crops = np.unique(
            [(*at, ratio * context_side(*each)) for at, each in tiles if 0.7 < each.x / size.x < 1.5], axis=0
        )
        points = rng.random((100, 1, 2)) * image
        assert (np.abs(points - crops[:, :2]).max(axis=2) < crops[:, 2] / 2).any(axis=1).all()


def test_cells_that_agree_become_one_candidate():
    cells = [(score, 1, x - 5, 40, x + 5, 60) for score, x in [(0.9, 20), (0.9, 21), (0.5, 55), (0.7, 195), (0.05, 90)]]
    found = find_candidates(Response(np.transpose(cells), origin=(10, 0), step=2), *PLAIN_VIEW)
    assert [(*each.centre, *each.size, each.score) for each in found] == [
        pytest.approx((51, 100, 22, 42, 0.9)),
        pytest.approx((120, 100, 22, 42, 0.5)),
    ]


def test_the_first_candidate_is_the_weighted_mean_of_the_cells_that_overlap_the_best():
    rng = np.random.default_rng(0)
    for _ in range(50):
        boxes = rng.normal((100, 90, 40, 60), 6, (30, 4))
        score, quality = rng.uniform(0.1, 1, (2, 30))
        cells = np.vstack([score, quality, boxes.T[:2], boxes.T[:2] + boxes.T[2:] - 1])
        best = (score * quality).argmax()
        votes = (score * quality) ** 3 * (overlaps(boxes, boxes[[best] * 30]) > 0.6)
        first, *others = find_candidates(Response(cells, origin=(0, 0), step=1), *PLAIN_VIEW)
        assert first.box == pytest.approx(np.average(boxes, axis=0, weights=votes))
        assert first.score == score[best] and len(others) < 4


def still_scene():
    return SimpleNamespace(time=0, elapsed=PERIOD, drift=ZERO, velocity=ZERO, error=1)


def test_two_objects_that_pass_each_other_keep_their_own_hypotheses():
    scene, hypotheses = still_scene(), []
    for step in range(30):
        scene.time += PERIOD
        for each in hypotheses:
            each.seen = False
        associate(hypotheses, [at(100 + 4 * step, 0.8), at(205 - 4 * step, 0.7)], scene)
        for each in hypotheses:
            each.advance(scene, usual_score=0.8)
    assert [each.candidate.centre.x for each in hypotheses] == [216, 89]


def test_a_part_of_an_object_gets_no_hypothesis_of_its_own():
    hypotheses, head = [], Candidate(Vector(100, 88), Vector(12, 12), 0.5, 0.8)
    associate(hypotheses, [at(100, 0.8), head], still_scene())
    assert [each.candidate.size for each in hypotheses] == [SIZE]


def test_a_following_camera_predicts_no_move_until_it_jolts():
    scene, centre = still_scene(), Vector(100, 100)
    scene.velocity, motion = Vector(-300, 0), Motion(centre, 0, ZERO)
    for _ in range(60):
        scene.time, scene.drift = scene.time + PERIOD, scene.drift + scene.velocity * PERIOD
        expected, motion = motion.expected(scene), motion.seen(centre, scene)
    assert [*expected] == pytest.approx([100, 100], abs=0.1)
    scene.time, scene.drift = scene.time + PERIOD, scene.drift + Vector(-10, 50)
    assert [*motion.expected(scene)] == pytest.approx([100, 150], abs=0.3)


def test_no_state_outlasts_its_evidence_or_its_time():
    states, settings = (State.TRACKING, State.COASTING, State.LOST), Settings()
    assert set(TRANSITIONS) == set(itertools.product(states, Finding))
    for state, probability, unseen in itertools.product(states, np.linspace(0, 1, 21), (0.03, 0.9, 1.1, 500)):
        best = Hypothesis(None, None, probability=probability, continuity=1)
        after, stranger = next_state(state, best, False, unseen, settings), replace(best, continuity=0)
        assert next_state(state, best, True, unseen, settings) is not State.TRACKING  # until it is checked
        assert next_state(state, stranger, False, unseen, settings) is not State.TRACKING
        if after is State.TRACKING:
            assert probability >= (0.5 if state is State.TRACKING else settings.least_confidence)
        else:
            assert probability < settings.least_confidence
            assert (after is State.COASTING) == (unseen <= settings.coast_seconds and state is not State.LOST)


@pytest.mark.parametrize(
    "change", [{"coast_seconds": -1}, {"resize_rate": float("nan")}, {"keep_score": 0.3}, {"coast": 1}]
)
def test_a_bad_setting_is_named(change):
    with pytest.raises(UserError, match=next(iter(change))):
        Settings().changed(change)
