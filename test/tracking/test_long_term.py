"""The default tracker with the shipped model, on generated footage."""

import itertools
import math

import cv2
import numpy as np
import pytest

from siamfcpp_ros import State, Tracker, UserError
from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.engines.selection import open_engine
from siamfcpp_ros.evaluation.metrics import overlaps
from siamfcpp_ros.model import load_model
from siamfcpp_ros.synthetic import Footage, ground
from siamfcpp_ros.tracking.matcher import EngineFault

FPS = 30


class Watched(Engine):
    """The real engine, with its calls counted."""

    name = "watched"

    def __init__(self):
        super().__init__(load_model())
        self.real = open_engine(self.model, "onnxruntime")
        self.embeds = self.searches = 0
        self.gain = 1

    def embed(self, template):
        self.embeds += 1
        return self.real.embed(template)

    def search(self, crop, kernel):
        self.searches += 1
        return self.real.search(crop, kernel) * self.gain


class Flight:
    def __init__(self, footage=None, **settings):
        self.footage = footage or Footage()
        self.engine = Watched()
        self.tracker = Tracker(engine=self.engine, settings=settings)
        self.clock = 0.0
        self.tracker.init(self.footage.picture(0), self.footage.box(0), self.clock)

    def show(self, picture, period=1 / FPS):
        self.clock += period
        return self.tracker.update(picture, self.clock)

    def fly(self, frames):
        return [self.show(self.footage.picture(index)) for index in frames]


def iou(estimate, box, right=0):
    return overlaps(np.array([estimate.box]), np.add([box], (right, 0, 0, 0)))[0]


def moved(picture, right):
    return cv2.warpAffine(picture, np.array([[1.0, 0, right], [0, 1, 0]]), picture.shape[1::-1])


def empty_field():
    return cv2.resize(ground(5)[:360, :480, :3], (640, 480))


def phases(estimates):
    return [state for state, _ in itertools.groupby(each.state for each in estimates)]


def test_a_visible_target_is_tracked_with_one_pass_a_frame():
    flight = Flight()
    before = flight.engine.searches
    estimates = flight.fly(range(1, 60))
    assert phases(estimates) == [State.TRACKING]
    assert min(iou(each, flight.footage.box(index)) for index, each in enumerate(estimates, 1)) > 0.6
    assert min(each.confidence for each in estimates) > 0.8
    assert flight.engine.searches - before == len(estimates)


def test_the_size_anchor_holds_back_a_little_of_real_growth():
    def growth(**settings):
        flight = Flight(**settings)
        picture, box = flight.footage.picture(0), flight.footage.box(0)
        for zoom in np.minimum(1.03 ** np.arange(1, 40), 2):
            closer = cv2.getRotationMatrix2D((box[0] + box[2] / 2, box[1] + box[3] / 2), 0, zoom)
            estimate = flight.show(cv2.warpAffine(picture, closer, picture.shape[1::-1]))
        return math.sqrt(estimate.box.width * estimate.box.height / (box[2] * box[3]))

    free, anchored = growth(size_anchor=0), growth()
    assert free == pytest.approx(2, rel=0.1)
    assert 0.9 < anchored / free < 0.99


def test_a_cut_to_another_place_does_not_carry_the_track_over_to_a_distractor():
    flight = Flight()
    flight.fly(range(1, 10))
    picture, (x, y, width, height) = flight.footage.picture(10), map(int, flight.footage.box(10))
    elsewhere = cv2.resize(np.random.default_rng(0).integers(0, 90, (30, 40, 3), np.uint8), picture.shape[1::-1])
    elsewhere[..., 0] += 160
    elsewhere[y : y + height, x : x + width] = cv2.blur(picture, (9, 9))[y : y + height, x : x + width] // 2
    assert State.TRACKING not in phases([flight.show(elsewhere) for _ in range(45)])
    assert iou(flight.fly(range(10, 40))[-1], flight.footage.box(39)) > 0.6


def test_a_hidden_target_is_not_called_seen_and_is_picked_up_afterwards():
    footage = Footage(occluder=True)
    estimates = dict(enumerate(Flight(footage).fly(range(1, footage.length)), 1))
    hidden = [each for index, each in estimates.items() if footage.visible(index) == 0]
    assert len(hidden) > 5
    assert State.TRACKING not in phases(hidden)
    assert iou(estimates[footage.length - 1], footage.box(footage.length - 1)) > 0.6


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


def test_a_lost_target_is_found_across_the_frame_within_the_budget_and_not_at_first_sight():
    flight = Flight()
    flight.fly(range(1, 10))
    for _ in range(40):
        before = flight.engine.searches, flight.engine.embeds
        estimate = flight.show(empty_field())
        assert flight.engine.searches <= before[0] + 3
        assert flight.engine.embeds == before[1]
    assert estimate.state == State.LOST
    estimates = [flight.show(moved(flight.footage.picture(index), -200)) for index in range(10, 50)]
    assert phases(estimates) == [State.LOST, State.TRACKING]
    assert estimates[2].state == State.LOST
    assert iou(estimates[-1], flight.footage.box(49), -200) > 0.6


def test_black_frames_change_neither_the_size_nor_the_memory():
    flight = Flight()
    seen = flight.fly(range(1, 20))[-1]
    memory = flight.tracker._tracking.target.memory
    kernel, size = memory.kernel.copy(), [*memory.size]
    estimates = [flight.show(np.zeros((480, 640, 3), np.uint8)) for _ in range(300)]
    assert phases(estimates) == [State.COASTING, State.LOST]
    assert np.array_equal(memory.kernel, kernel) and [*memory.size] == size
    again = flight.fly([19] * 30)[-1]
    assert again.state == State.TRACKING
    assert again.box[2:] == pytest.approx(seen.box[2:], rel=0.1)


@pytest.mark.parametrize(("camera_motion", "held"), [(1, True), (0, False)])
def test_a_jolt_of_the_camera_does_not_lose_the_target(camera_motion, held):
    flight = Flight(camera_motion=camera_motion)
    flight.fly(range(1, 10))
    estimate = flight.show(moved(flight.footage.picture(10), 150))
    assert (estimate.state == State.TRACKING and iou(estimate, flight.footage.box(10), 150) > 0.6) == held


@pytest.mark.parametrize("clear_frames", range(7, 13))
def test_a_jolt_is_followed_within_the_budget_whenever_the_camera_was_last_measured(clear_frames):
    flight = Flight()
    pan = [-((index - 4) ** 2) * (index > 4) for index in range(clear_frames + 1)]
    for index in range(1, clear_frames):
        flight.show(moved(flight.footage.picture(index), pan[index]))
    before = flight.engine.searches
    estimate = flight.show(moved(flight.footage.picture(clear_frames), pan[-1] + 170))
    assert estimate.state == State.TRACKING
    assert iou(estimate, flight.footage.box(clear_frames), pan[-1] + 170) > 0.6
    assert flight.engine.searches - before <= 3


@pytest.mark.parametrize(("error", "state"), [(0, State.TRACKING), (-30, State.COASTING)])
def test_a_jolt_that_lines_up_poorly_is_believed_only_if_the_target_is_there(error, state, monkeypatch):
    flight, correlate = Flight(), cv2.phaseCorrelate
    flight.fly(range(1, 10))
    monkeypatch.setattr(cv2, "phaseCorrelate", lambda *pair: (np.add(correlate(*pair)[0], (error, 0)).tolist(), 0.1))
    before, last = flight.engine.searches, flight.footage.box(10)
    estimate = flight.show(moved(flight.footage.picture(10), 170))
    assert estimate.state == state and flight.engine.searches - before <= 3
    assert iou(estimate, last, 170 if state == State.TRACKING else 0) > 0.6


def test_only_a_strong_distractor_has_the_camera_measured_in_every_frame(monkeypatch):
    def measurements(score):
        flight, calls, correlate = Flight(), [], cv2.phaseCorrelate
        search = flight.engine.search

        def with_a_distractor(crop, kernel):
            cells = search(crop, kernel)
            cells[:, 0] = score, 0.8, 5, 5, 65, 55
            return cells

        with monkeypatch.context() as patch:
            patch.setattr(flight.engine, "search", with_a_distractor)
            patch.setattr(cv2, "phaseCorrelate", lambda *pair: calls.append(1) or correlate(*pair))
            flight.fly(range(1, 31))
        return len(calls)

    assert measurements(0.3) < 10 and measurements(0.5) == 30


@pytest.mark.parametrize(("period", "measurements"), [(1 / 30, range(9, 20)), (1 / 10, [60])])
def test_a_clear_target_in_quick_frames_saves_measuring_the_camera(period, measurements, monkeypatch):
    flight, calls, correlate = Flight(), [], cv2.phaseCorrelate
    monkeypatch.setattr(cv2, "phaseCorrelate", lambda *pair: calls.append(1) or correlate(*pair))
    for index in range(1, 61):
        flight.show(flight.footage.picture(index), period)
    assert len(calls) in measurements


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
    footage, tracker = Footage(), Tracker(engine="onnxruntime", plain=plain)
    tracker.init(footage.picture(0), box)
    for index in range(1, 10):
        estimate = tracker.update(footage.picture(index))
        assert 1 <= estimate.box.width <= 640 and 1 <= estimate.box.height <= 480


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
    flight.engine.gain = math.nan
    with pytest.raises(EngineFault):
        flight.fly([1])
    flight.engine.gain = 1
    assert iou(flight.fly([2])[0], flight.footage.box(2)) > 0.6
