"""The long-term tracker's geometry and decisions, without a network."""

from types import SimpleNamespace

import numpy as np
import pytest

from siamfcpp_ros import Estimate, Settings, State, UserError
from siamfcpp_ros.evaluation.metrics import overlaps
from siamfcpp_ros.evaluation.reliability import fit_logistic
from siamfcpp_ros.geometry.vector import ZERO, Vector
from siamfcpp_ros.tracking.calibration import calibrated
from siamfcpp_ros.tracking.longterm.association import associate
from siamfcpp_ros.tracking.longterm.candidates import Candidate, find_candidates
from siamfcpp_ros.tracking.longterm.cuts import Cuts
from siamfcpp_ros.tracking.longterm.distractors import Distractors
from siamfcpp_ros.tracking.longterm.motion import Motion
from siamfcpp_ros.tracking.longterm.verify.id_switch import IdSwitchCheck
from siamfcpp_ros.tracking.longterm.verify.sweep import Sweep
from siamfcpp_ros.tracking.matcher import Response, context_side

SIZE = Vector(20, 40)
PERIOD = 1 / 30
PLAIN_VIEW = Vector(320, 240), Vector(1, 1), 1  # the image, with boxes and scores as the network gives them


def at(x, score):
    return Candidate(Vector(x, 100), SIZE, score, 0.8)


def test_the_sweep_begins_where_the_target_vanished_and_covers_the_image():
    rng = np.random.default_rng(0)
    for _ in range(20):
        image, size, ratio = rng.uniform(200, 1000, 2), Vector(*rng.uniform(30, 150, 2)), rng.uniform(1.35, 2)
        start = Vector(*rng.random(2) * (image - 1))
        sweep = Sweep(start, size, ratio, Vector(*image))
        tiles = [sweep.next_tile(start, count * PERIOD) for count in range(600)]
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


@pytest.mark.parametrize(("penalty", "followed"), [(1, 100), (0, 118)])
def test_a_distractor_that_walks_up_to_the_target_is_not_taken_for_it(penalty, followed):
    distractors, target = Distractors(), at(100, 0.8)
    for x in range(160, 119, -2):
        distractors.advance(ZERO, PERIOD)
        distractors.observe([at(x, 0.7)], target, SIZE, PERIOD)
    distractors.advance(ZERO, PERIOD)
    half_hidden = [at(118, 0.8), at(100, 0.45)]
    known = SimpleNamespace(size=SIZE, distractors=distractors, strength=lambda each, _: each.score)
    choice = associate(half_hidden, target.centre, known, Settings(lookalike_penalty=penalty))
    assert choice.candidate.centre.x == followed


@pytest.mark.parametrize(
    ("others", "wins"),
    [
        ([at(125, 0.9)] * 3, True),
        ([at(125, 0.6)] * 3, False),  # too small a lead
        ([at(125, 0.9), at(125, 0.9), at(125, 0.3), at(125, 0.9)], False),
        ([at(125, 0.9), at(75, 0.9), at(125, 0.9)], False),  # not the same one
        ([at(104, 0.9)] * 3, False),  # the target itself
        ([at(190, 0.9)] * 3, False),  # too far for the track to have slid
    ],
)
def test_another_object_takes_over_only_by_leading_three_times_running(others, wins):
    check, held = IdSwitchCheck(), at(100, 0.5)
    winners = [check.judge(held, [(other, other.score), (held, held.score)], 0.2) for other in others]
    assert [each is not None for each in winners] == [False] * (len(others) - 1) + [wins]


def test_only_a_jump_of_the_scene_counts_as_elsewhere_and_only_until_it_returns():
    rng = np.random.default_rng(0)

    def view(water):
        return np.where(rng.random((48, 96, 1)) < water, (160, 110, 40), (60, 140, 90)).astype(np.uint8)

    def elsewhere(shares):
        scene, answers = Cuts(view(0)), []
        for water in shares:
            scene.observe(view(water), lined_up=False)
            answers.append(scene.elsewhere)
        return answers

    assert not any(elsewhere(np.linspace(0, 1, 20)))
    assert elsewhere([0, 1, 1, 0.2]) == [False, True, True, False]


def test_a_following_camera_predicts_no_move_until_it_jolts():
    motion, settings = Motion(shift_error=1), Settings()
    for _ in range(60):
        step = motion.expected_step(Vector(-10, 0), PERIOD, settings)
        motion.seen(ZERO, PERIOD)
    assert [*step] == pytest.approx([0, 0], abs=0.1)
    assert [*motion.expected_step(Vector(-10, 50), PERIOD, settings)] == pytest.approx([0, 50], abs=0.1)


def test_a_fitted_curve_gives_back_the_true_chances():
    rng = np.random.default_rng(0)
    raw = rng.random(20_000)
    curve = fit_logistic(raw, rng.random(len(raw)) < 1 / (1 + np.exp(2 - 8 * raw)))
    assert curve == pytest.approx([8, -2], rel=0.08)
    estimate = calibrated(Estimate(State.TRACKING, confidence=0.5, quality=0.7), {"tracking": curve})
    assert (estimate.confidence, estimate.quality) == pytest.approx((0.88, 0.7), abs=0.02)


@pytest.mark.parametrize("change", [{"coast_seconds": -1}, {"keep_score": float("nan")}, {"coast": 1}])
def test_a_bad_setting_is_named(change):
    with pytest.raises(UserError, match=next(iter(change))):
        Settings().changed(change)
