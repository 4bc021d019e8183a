"""Several targets in one tracker, and a target that the operator resumes."""

import pytest
from tracking_support import MODELS, CarPark, Flight, is_on

from siamfcpp_ros import State, UserError

PARK = CarPark()
BOTH, FIRST, SECOND = PARK.picture(), PARK.box(), PARK.box(target=PARK.DISTRACTOR)


def pair(model="fast"):
    flight = Flight(PARK, model)
    assert flight.tracker.add(BOTH, SECOND, 0) == 2
    return flight.tracker


def play(tracker, picture, frames):
    return [(tracker.update(picture), dict(tracker.estimates)) for _ in range(frames)]


def test_switching_the_selection_starts_no_new_track():
    tracker, unswitched = pair(), pair()
    assert all(is_on(selected, FIRST) for selected, _ in play(tracker, BOTH, 5))
    tracker.select(2)
    selected, estimates = play(tracker, BOTH, 5)[-1]
    assert is_on(selected, SECOND) and repr(estimates) == repr(play(unswitched, BOTH, 10)[-1][1])


@pytest.mark.parametrize("model", MODELS)
def test_a_target_whose_object_is_hidden_does_not_settle_on_its_twin_which_another_follows(model):
    twins = PARK.picture(distractor=None)
    twins[215:255, 265:335] = twins[160:200, 225:295]
    hidden = PARK.picture(target=None, distractor=None)
    hidden[215:255, 265:335] = twins[215:255, 265:335]
    tracker = Flight(PARK, model, least_confidence=0.5).tracker
    first = tracker.init(twins, FIRST) and tracker.selected
    second = tracker.add(twins, SECOND)
    for _, estimates in play(tracker, hidden, 50):
        assert estimates[first].state != State.TRACKING and is_on(estimates[second], SECOND)


def test_a_followed_object_is_not_added_again_and_a_new_choice_of_it_replaces_its_follower():
    tracker = pair()
    with pytest.raises(UserError, match="followed already, as target 2"):
        tracker.add(BOTH, SECOND)
    tracker.init(BOTH, SECOND)
    assert list(tracker.estimates) == [tracker.selected] == [3]


def test_dropping_the_selected_target_selects_no_other():
    tracker = pair()
    tracker.drop(1)
    assert tracker.update(BOTH).state == State.IDLE and is_on(tracker.estimates[2], SECOND)
    with pytest.raises(UserError, match="no target 1: the targets are 2"):
        tracker.select(1)


@pytest.mark.parametrize("model", MODELS)
def test_a_lost_target_has_suspects_and_resumes_on_the_one_that_the_operator_names(model):
    tracker, repainted = Flight(PARK, model).tracker, PARK.picture(target=None, distractor=(420, 120))
    play(tracker, BOTH, 10)
    lost = [selected for selected, _ in play(tracker, repainted, 150)][35:]
    assert {each.state for each in lost} == {State.LOST}
    assert lost[-1].last_seen.seconds == pytest.approx(5, abs=0.05)
    assert lost[-1].last_seen.box.centre == pytest.approx(PARK.TARGET, abs=5)
    suspects = [suspect for each in lost for suspect in each.suspects]
    assert any(suspect.box.centre == pytest.approx((420, 120), abs=8) for suspect in suspects)
    tracker.resume(repainted, box := PARK.box(target=(420, 120)))
    assert tracker.selected == 1 and all(is_on(selected, box) for selected, _ in play(tracker, repainted, 10))
