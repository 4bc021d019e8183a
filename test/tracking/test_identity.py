"""The tracker follows its own target or nothing, however it came to doubt."""

import math
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from tracking_support import MODELS, CarPark, Flight, is_on, phases

from siamfcpp_ros import State
from siamfcpp_ros.synthetic import Footage
from siamfcpp_ros.tracking.evidence import CUES
from siamfcpp_ros.tracking.matcher import EngineFault
from siamfcpp_ros.tracking.scorer import Scorer

PARK = CarPark()
BOTH, HIDDEN = PARK.picture(), PARK.picture(target=None)
REPLACED = PARK.picture(target=None, distractor=PARK.TARGET)


def settled(model="fast", park=PARK, **settings):
    flight = Flight(park, model, **settings)
    assert is_on(flight.fly(range(20))[-1], park.box())
    return flight


def until_tracking(flight, picture, frames, **known):
    """The first estimate that is TRACKING, or else the last."""
    for _ in range(frames):
        if (estimate := flight.show(picture, **known)).state == State.TRACKING:
            break
    return estimate


@pytest.mark.parametrize("model", MODELS)
def test_a_hidden_target_is_not_replaced_by_its_neighbour_and_is_found_again(model):
    flight = settled(model)
    assert phases([flight.show(HIDDEN) for _ in range(45)]) == [State.COASTING, State.LOST]
    assert is_on(until_tracking(flight, BOTH, 30), PARK.box())


@pytest.mark.parametrize("model", MODELS)
def test_the_neighbour_would_be_taken_on_its_score_alone(model):
    flight = Flight(PARK, model)
    on_score = {"score": [40, 40], "bias": [-6, -6], "quality": [1, 0]}
    flight.tracker.scorer = Scorer(dict.fromkeys(CUES, (0, 0)) | on_score)
    flight.tracker.init(BOTH, PARK.box(), 0)
    assert is_on([flight.show(HIDDEN) for _ in range(45)][-1], PARK.box(target=PARK.DISTRACTOR))


@pytest.mark.parametrize("model", MODELS)
def test_a_distractor_in_the_targets_place_after_an_outage_is_not_taken(model):
    flight = settled(model)
    estimates = [flight.show(REPLACED, 3, after_gap=True), *(flight.show(REPLACED) for _ in range(10))]
    assert State.TRACKING not in phases(estimates)


@pytest.mark.parametrize("model", MODELS)
def test_a_bag_that_is_stepped_through_keeps_its_target_in_every_frame(model):
    flight = settled(model)
    assert all(is_on(flight.show(BOTH, after_gap=True), PARK.box()) for _ in range(10))


@pytest.mark.parametrize("model", MODELS)
def test_a_camera_so_slow_that_each_frame_follows_an_outage_is_tracked(model):
    flight = settled(model)
    assert all(is_on(each, PARK.box()) for each in [flight.show(BOTH, 0.8, after_gap=True) for _ in range(12)][6:])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("outage", [0, 3, 3600])
def test_the_target_is_taken_up_again_after_an_outage(model, outage):
    flight = settled(model)
    flight.show(BOTH, outage, after_gap=True)
    assert is_on(until_tracking(flight, BOTH, 6), PARK.box())


@pytest.mark.parametrize("model", MODELS)
def test_an_outage_that_only_the_stamps_show_does_not_lead_to_a_distractor(model):
    flight, beside = settled(model), PARK.picture(target=None, distractor=(330, 190))
    assert State.TRACKING not in phases([flight.show(beside, 3), *(flight.show(beside) for _ in range(10))])


@pytest.mark.parametrize("step", [2, 1e9])
def test_a_forward_step_of_the_clock_does_not_lose_the_target(step):
    flight = Flight()
    flight.fly(range(1, 10))
    estimates = [flight.show(flight.footage.picture(10), step), *flight.fly(range(11, 15))]
    assert all(is_on(each, flight.footage.box(index)) for index, each in enumerate(estimates, 10))


def test_a_forward_step_of_the_clock_does_not_end_the_search_for_a_hidden_target():
    flight = settled()
    flight.show(HIDDEN)
    flight.show(HIDDEN, 1e9)
    assert is_on(until_tracking(flight, BOTH, 30), PARK.box())


def test_a_target_behind_trees_is_not_called_seen_and_no_doubtful_frame_is_tracking():
    footage = Footage(occluder=True)
    estimates = dict(enumerate(Flight(footage).fly(range(1, footage.length)), 1))
    hidden = [each for index, each in estimates.items() if footage.visible(index) == 0]
    assert len(hidden) > 5 and State.TRACKING not in phases(hidden)
    assert min(each.confidence for each in estimates.values() if each.state == State.TRACKING) >= 0.5
    assert is_on(estimates[footage.length - 1], footage.box(footage.length - 1))


def lost_with_no_sweep():
    flight = settled(redetect_seconds=0)
    assert until_tracking(flight, HIDDEN, 40).state == State.LOST
    return flight


def lost():
    flight, empty = settled(), PARK.picture(target=None, distractor=None)
    assert [flight.show(empty) for _ in range(40)][-1].state == State.LOST
    return flight


@pytest.mark.parametrize("outage", [True, False])
def test_a_check_that_began_before_a_gap_does_not_vouch_for_what_comes_after_it(outage):
    flight = lost()
    flight.tracker.settings = (usual := flight.tracker.settings).changed({"least_confidence": 1})
    checked = until_tracking(flight, BOTH, 8)
    assert checked.state == State.LOST and checked.suspects[0].probability > usual.least_confidence
    flight.tracker.settings = usual
    gap = [flight.show(REPLACED, 30, after_gap=True)] if outage else [flight.show(BOTH * 0) for _ in range(150)]
    assert State.TRACKING not in phases([*gap, *(flight.show(REPLACED) for _ in range(15))])


@pytest.mark.parametrize("count", [1, 12])
def test_a_detector_that_misses_the_target_does_not_stop_the_sweep(count):
    stray = [(20 + 45 * index, 20, 40, 30) for index in range(count)]
    assert is_on(until_tracking(lost(), BOTH, 30, candidates=stray), PARK.box())


def test_the_sweep_follows_a_zoom():
    flight = lost()
    flight.show(PARK.picture(target=None, distractor=None), zoom=5)
    closer = cv2.getRotationMatrix2D(PARK.TARGET, 0, 5) + np.array([[0, 0, 60], [0, 0, 0]])
    estimate = until_tracking(flight, cv2.warpAffine(BOTH, closer, BOTH.shape[1::-1]), 10)
    assert is_on(estimate, (170, 105, 300, 150))


def test_a_speck_in_an_empty_sky_is_found_again():
    sky = np.full((1080, 1920, 3), 255, np.uint8)
    picture, box = sky.copy(), (952, 532, 16, 8)
    picture[532:540, 952:968] = cv2.resize(BOTH[165:195, 230:290], box[2:], interpolation=cv2.INTER_AREA)
    flight = Flight(SimpleNamespace(picture=lambda _: picture, box=lambda _: box))
    assert [flight.show(each).state for each in [picture] * 10 + [sky] * 3][-1] == State.COASTING
    assert is_on(until_tracking(flight, picture, 10), box)


@pytest.mark.parametrize("steps_before", [[0.5], [0.5, 3]])
def test_an_outage_that_is_shorter_than_the_step_before_it_ends_in_a_loss_as_usual(steps_before):
    flight = settled()
    for step in steps_before:
        flight.show(BOTH, step)
    estimates = [flight.show(HIDDEN, 0.2, after_gap=True), *(flight.show(HIDDEN, 0.2) for _ in range(5))]
    assert phases(estimates) == [State.COASTING, State.LOST]


def test_a_detectors_box_finds_a_target_that_is_not_searched_for():
    flight, place = lost_with_no_sweep(), (420, 120)
    picture, box = PARK.picture(target=place), PARK.box(target=place)
    assert until_tracking(flight, picture, 10).state == State.LOST
    boxes = [(math.nan, 0, 9, 9), (9000, 0, 9, 9), (20, 20, 60, 30), PARK.box(target=PARK.DISTRACTOR), box]
    assert is_on(until_tracking(flight, picture, 15, candidates=boxes), box)


def test_a_detectors_box_on_a_distractor_is_refused():
    flight = lost_with_no_sweep()
    assert until_tracking(flight, HIDDEN, 20, candidates=[PARK.box(target=PARK.DISTRACTOR)]).state == State.LOST
    assert flight.engine.searches


def test_a_detectors_box_finds_a_far_target_sooner_than_the_sweep():
    place = 560, 60
    picture, box = PARK.picture(target=place, distractor=None), PARK.box(target=place)
    grey = cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)  # so that colours do not lead

    def suspected_at_once(wait, **known):  # the wait decides where the sweep has got to
        flight, empty = lost(), PARK.picture(target=None, distractor=None)
        for _ in range(wait):
            flight.show(empty)
        return pytest.approx(place, abs=8) in [each.box.centre for each in flight.show(grey, **known).suspects]

    helped, alone = (
        sum(suspected_at_once(wait, **known) for wait in range(8)) for known in ({"candidates": [box]}, {})
    )
    assert helped >= alone + 2


@pytest.mark.parametrize("failing", range(2))
def test_a_fault_of_the_engine_does_not_excuse_a_candidate_from_its_check(failing):
    flight = settled("default")
    flight.engine.failing_search = failing
    with pytest.raises(EngineFault):
        flight.show(BOTH, 0.1, after_gap=True)
    flight.engine.failing_search = None
    assert until_tracking(flight, REPLACED, 5).state != State.TRACKING
    assert is_on(until_tracking(flight, BOTH, 30), PARK.box())


def test_a_frame_buffer_that_the_caller_uses_again_changes_nothing():
    pictures = [BOTH] * 20 + [HIDDEN] * 12 + [BOTH] * 8
    fresh, reusing, buffer = Flight(PARK), Flight(PARK), BOTH.copy()
    reusing.tracker.init(buffer, PARK.box(), 0)
    for picture in pictures:
        np.copyto(buffer, picture)
        estimate = reusing.show(buffer)
        buffer[:] = 0
        assert repr(estimate) == repr(fresh.show(picture))
    assert is_on(estimate, PARK.box())
