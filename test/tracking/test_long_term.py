"""The long-term tracker with the shipped models, on generated footage. test_identity.py has the distractors."""

import math

import cv2
import numpy as np
import pytest
from tracking_support import FPS, MODELS, CarPark, Flight, iou, is_on, moved, phases, real_engine

from siamfcpp_ros import Box, State, Tracker, UserError
from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.synthetic import VEHICLE, Footage, ground, paste, vehicle
from siamfcpp_ros.tracking.evidence import CUES
from siamfcpp_ros.tracking.hypotheses import LINGERING_SECONDS
from siamfcpp_ros.tracking.matcher import EngineFault
from siamfcpp_ros.tracking.scorer import Scorer


def templates(flight):
    [(target, _)] = flight.tracker._targets.values()
    return target._search.templates


def empty_field():
    return cv2.resize(ground(5)[:360, :480, :3], (640, 480))


@pytest.mark.parametrize("model", MODELS)
def test_a_sure_target_is_searched_for_narrowly_and_now_and_then_widely(model):
    flight, searches = Flight(model=model), []
    for index in range(1, 5 * FPS):
        assert is_on(flight.show(flight.footage.picture(index)), flight.footage.box(index))
        searches.append(flight.engine.searches)
    narrow, wide = flight.engine.search_sizes
    assert sum(narrow in each for each in searches) > 2 * sum(wide in each for each in searches)
    wide_at = [0, *(index for index, each in enumerate(searches) if wide in each), len(searches)]
    assert max(np.diff(wide_at)) / FPS < 0.6 * LINGERING_SECONDS, (
        "a distractor must be seen again before it is forgotten"
    )
    assert [] in searches and sum(map(len, searches)) < len(searches)


def test_without_patch_following_the_network_sees_every_frame():
    flight = Flight(patch_seconds=0)
    for index in range(1, 15):
        flight.fly([index])
        assert flight.engine.searches


@pytest.mark.parametrize("zoom", [0.5, 2])
def test_a_known_zoom_moves_and_scales_the_box_at_once(zoom):
    flight = Flight()
    flight.fly(range(1, 10))
    for index in range(10, 14):
        closer = cv2.getRotationMatrix2D((320, 240), 0, zoom)
        picture, box = cv2.warpAffine(flight.footage.picture(index), closer, (640, 480)), flight.footage.box(index)
        estimate = flight.show(picture, zoom=zoom if index == 10 else 1)
        assert is_on(estimate, (*closer @ (box.x, box.y, 1), zoom * box.width, zoom * box.height))


@pytest.mark.parametrize("zoom", [0, -1, math.nan, math.inf])
def test_an_impossible_zoom_is_refused(zoom):
    with pytest.raises(UserError, match="zoom"):
        Flight().show(empty_field(), zoom=zoom)


def test_a_users_own_engine_with_only_the_two_required_methods_tracks():
    real = real_engine("fast")

    class Own(Engine):
        name = "own"

        def embed(self, template):
            return real.embed(template)

        def search(self, crop, kernel):
            assert len(crop) == self.model.spec.search_size
            return real.search(crop, kernel)

    footage, tracker = Footage(), Tracker(engine=Own(real.model))
    tracker.init(footage.picture(0), footage.box(0))
    assert all(is_on(tracker.update(footage.picture(index)), footage.box(index)) for index in range(1, 20))
    assert tracker.update(empty_field()).state == State.COASTING
    assert is_on([tracker.update(footage.picture(index)) for index in range(20, 35)][-1], footage.box(34))


def test_a_box_that_the_scorer_calls_unlikely_is_not_tracking_nor_learnt_from_and_times_out():
    flight = Flight()
    flight.fly(range(1, 10))
    flight.tracker.scorer = Scorer({**flight.tracker.scorer.table, **dict.fromkeys(CUES, (0, 0)), "bias": [-0.3, -0.3]})
    flight.tracker.init(flight.footage.picture(10), flight.footage.box(10), flight.clock)
    kernel = templates(flight).kernel
    estimates = flight.fly(range(11, 50))
    assert phases(estimates) == [State.COASTING, State.LOST]
    assert all(math.isnan(each.quality) for each in estimates)
    assert np.array_equal(templates(flight).kernel, kernel)


@pytest.mark.parametrize("final", [0.5, 2])
def test_the_box_grows_and_shrinks_with_the_target(final):
    flight = Flight(model="default")
    picture, box = flight.footage.picture(0), flight.footage.box(0)
    for zoom in final ** np.minimum(np.arange(1, 50) / 25, 1):
        closer = cv2.getRotationMatrix2D(box.centre, 0, zoom)
        estimate = flight.show(cv2.warpAffine(picture, closer, picture.shape[1::-1]))
    assert math.sqrt(estimate.box.width * estimate.box.height / (box[2] * box[3])) == pytest.approx(final, rel=0.1)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "change",
    [
        cv2.bitwise_not,
        lambda picture: picture // 3,
        lambda picture: cv2.imdecode(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 8])[1], 1),
        lambda picture: np.random.default_rng(picture[0, 0]).normal(picture, 20).clip(0, 255).astype(np.uint8),
    ],
    ids=["polarity", "dark", "compressed", "noisy"],
)
def test_a_target_is_kept_when_the_picture_changes_as_a_whole(model, change):
    flight = Flight(model=model)
    flight.fly(range(1, 10))
    estimates = [flight.show(change(flight.footage.picture(index))) for index in range(10, 30)]
    assert all(is_on(each, flight.footage.box(index)) for index, each in enumerate(estimates[10:], 20))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("look", [1, 2, 3])
def test_a_cut_to_another_place_does_not_carry_the_track_over_to_a_distractor(model, look):
    flight = Flight(model=model)
    flight.fly(range(1, 10))
    box, size = Box(*flight.footage.box(10)), flight.footage.picture(10).shape[1::-1]
    elsewhere = cv2.resize(np.random.default_rng(0).integers(0, 90, (30, 40, 3), np.uint8), size)
    elsewhere[..., 0] += 160
    (x, y), scale = box.centre, box.width / VEHICLE[0]
    paste(elsewhere, vehicle(look), np.array([[scale, 0, x], [0, scale, y], [0, 0, 1]]))
    # While a target is sure, the rest of the picture is looked at only five times a second.
    assert State.TRACKING not in phases([flight.show(elsewhere) for _ in range(45)][5:])
    assert iou(flight.fly(range(10, 40))[-1], flight.footage.box(39)) > 0.6


@pytest.mark.parametrize("period", [1 / 60, 1 / 10])
def test_coasting_lasts_for_seconds_not_frames_and_keeps_the_size(period):
    flight = Flight(coast_seconds=0.45)
    seen = flight.fly(range(1, 10))[-1]
    estimates = [flight.show(empty_field(), period) for _ in range(round(0.7 / period))]
    assert phases(estimates) == [State.COASTING, State.LOST]
    coasting = [each for each in estimates if each.state == State.COASTING]
    assert len(coasting) * period == pytest.approx(0.45, abs=1.01 * period)
    assert {each.box[2:] for each in coasting} == {seen.box[2:]}
    assert all(math.isnan(each.quality) and each.confidence < seen.confidence for each in coasting)
    assert np.isnan([*estimates[-1].box, *estimates[-1].velocity]).all()


@pytest.mark.parametrize("model", MODELS)
def test_a_lost_target_is_found_across_the_frame_and_not_at_first_sight(model):
    flight = Flight(model=model)
    flight.fly(range(1, 10))
    assert [flight.show(empty_field()) for _ in range(40)][-1].state == State.LOST
    estimates = [flight.show(moved(flight.footage.picture(index), -200)) for index in range(10, 60)]
    assert phases(estimates)[0] == State.LOST
    assert is_on(estimates[-1], flight.footage.box(59), -200)


def test_black_frames_change_neither_the_size_nor_the_memory():
    flight = Flight()
    seen = flight.fly(range(1, 20))[-1]
    flight.show(np.zeros((480, 640, 3), np.uint8), 2, after_gap=True)
    kernel = templates(flight).kernel.copy()
    estimates = [flight.show(np.zeros((480, 640, 3), np.uint8)) for _ in range(300)]
    assert phases(estimates) == [State.LOST]
    assert np.array_equal(templates(flight).kernel, kernel) and estimates[-1].last_seen.box[2:] == seen.box[2:]
    again = flight.fly([19] * 30)[-1]
    assert again.state == State.TRACKING
    assert again.box[2:] == pytest.approx(seen.box[2:], rel=0.1)


def test_a_jolt_of_the_camera_does_not_lose_the_target():
    flight = Flight()
    flight.fly(range(1, 10))
    assert is_on(flight.show(moved(flight.footage.picture(10), 150)), flight.footage.box(10), 150)


@pytest.mark.parametrize("there", [True, False])
def test_a_jolt_after_which_the_frames_line_up_poorly_is_believed_only_if_the_target_is_there(monkeypatch, there):
    flight = Flight(CarPark())
    flight.fly(range(1, 10))
    monkeypatch.setattr("siamfcpp_ros.tracking.scene.LEAST_PEAK", 2)
    estimate = flight.show(moved(flight.footage.picture(target=CarPark.TARGET if there else None), 150))
    assert is_on(estimate, flight.footage.box(), 150) if there else iou(estimate, flight.footage.box()) > 0.5


@pytest.mark.parametrize("clear_frames", range(7, 13))
def test_a_jolt_is_followed_within_the_budget_whenever_the_camera_was_last_measured(clear_frames):
    flight = Flight()
    pan = [-((index - 4) ** 2) * (index > 4) for index in range(clear_frames + 1)]
    for index in range(1, clear_frames):
        flight.show(moved(flight.footage.picture(index), pan[index]))
    estimate = flight.show(moved(flight.footage.picture(clear_frames), pan[-1] + 170))
    assert estimate.state == State.TRACKING
    assert iou(estimate, flight.footage.box(clear_frames), pan[-1] + 170) > 0.6


def test_dropped_frames_do_not_lose_the_target():
    flight = Flight()
    flight.fly(range(1, 10))
    for index in range(19, 100, 10):
        estimate = flight.show(flight.footage.picture(index), 10 / FPS)
        assert estimate.state == State.TRACKING and iou(estimate, flight.footage.box(index)) > 0.5


@pytest.mark.parametrize("stamps", [[None] * 9, [0] * 9, [5, 4, 3, 3, 9e9, 1, math.nan, math.inf, 2]])
def test_odd_stamps_give_finite_estimates(stamps):
    flight = Flight()
    for index, stamp in enumerate(stamps, 1):
        estimate = flight.tracker.update(flight.footage.picture(index), stamp)
        assert np.isfinite([*estimate.box, *estimate.velocity]).all()
    assert iou(estimate, flight.footage.box(len(stamps))) > 0.6


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("box", [(300, 200, 2, 2), (140, 470, 500, 10), (-40, 100, 80, 60), (0, 0, 640, 480)])
def test_extreme_boxes_stay_finite_and_bounded(box, plain):
    footage, tracker = Footage(), Tracker(engine=real_engine("fast"), plain=plain)
    tracker.init(footage.picture(0), box)
    for index in range(1, 10):
        estimate = tracker.update(footage.picture(index))
        assert 1 <= estimate.box.width <= 640 and 1 <= estimate.box.height <= 480


@pytest.mark.parametrize("size", [(1, 1), (2, 3), (16, 16), (2000, 4), (5, 900), (320, 240)])
def test_any_frames_boxes_and_steps_give_finite_estimates_within_the_budget(size):
    random = np.random.default_rng(size)

    def picture():
        return cv2.resize(random.integers(0, 256, (6, 6, 3), np.uint8), size)

    def box():
        return (*random.random(2) * np.subtract(size, 1), *np.multiply(size, 2.0) ** random.random(2))

    flight = Flight()
    for _ in range(3):
        flight.tracker.init(shown := picture(), box(), flight.clock)
        for _ in range(12):
            shown = picture() if random.random() < 0.3 else shown
            period, zoom = random.choice([0.001, 0.03, 0.03, 0.9]), random.choice([1, 1, 1, 1, 0.01, 100])
            estimate = flight.show(shown, period, after_gap=random.random() < 0.1, zoom=zoom, candidates=[box()])
            assert 0 <= estimate.confidence <= 1
            if estimate.state != State.LOST:
                assert np.isfinite([*estimate.box, *estimate.velocity]).all() and min(estimate.box[2:]) >= 1


@pytest.mark.parametrize(
    ("box", "reason"),
    [((1, 1, math.nan, 9), "finite"), ((1, 1, -5, 9), "at least 1"), ((640, 1, 9, 9), "outside"), ((1, 2, 3), "four")],
)
def test_a_bad_box_is_refused_and_the_target_kept(box, reason):
    flight = Flight()
    with pytest.raises(UserError, match=reason):
        flight.tracker.init(flight.footage.picture(1), box)
    assert iou(flight.fly([1])[0], flight.footage.box(1)) > 0.6


def test_a_frame_of_another_size_is_refused():
    with pytest.raises(UserError, match="320x240, but the target was chosen at 640x480"):
        Flight().show(np.zeros((240, 320, 3), np.uint8))


def test_nan_from_the_engine_is_raised_and_the_next_frame_works():
    flight = Flight()
    flight.engine.failing_search = 0
    with pytest.raises(EngineFault):
        flight.fly([1])
    flight.engine.failing_search = None
    assert iou(flight.fly([2])[0], flight.footage.box(2)) > 0.6
