"""What clicks mean, and what choices do to several targets."""

import time

import pytest
import traffic_support as traffic

from siamfcpp_ros import Box, Estimate, State, Tracker, UserError
from siamfcpp_ros.estimate import Suspect
from siamfcpp_ros.imaging.drawing import Overview
from siamfcpp_ros.imaging.frame import BgrFrame
from siamfcpp_ros.live.clicks import Clicks
from siamfcpp_ros.live.hints import HintSource
from siamfcpp_ros.live.history import Shot
from siamfcpp_ros.live.targets import Action, Choice, Targets

FRAME, NOTHING = BgrFrame(traffic.picture(0)), Overview(State.IDLE)
BOX = Box(100, 100, 40, 20)


class Operator:
    """Clicks on a model that reads any point as an object, its group and its part."""

    def __init__(self, monkeypatch):
        self.clicks, self.now = Clicks(), 0
        self.clicks.model = self
        monkeypatch.setattr(time, "monotonic", lambda: self.now)

    def readings(self, _frame, x, y):
        return [Box(x - side / 2, y - side / 2, side, side) for side in (30, 90, 10)]

    def click(self, x, y, shown=NOTHING, candidates=(), after=1, action=Action.START):
        self.now += after
        return self.clicks.read(Choice(action, Box(x, y, 0, 0)), FRAME, shown, candidates)


@pytest.fixture
def operator(monkeypatch):
    return Operator(monkeypatch)


def seen(selected, **boxes):
    return Overview.of(selected, {int(name[1:]): Estimate(State.TRACKING, box) for name, box in boxes.items()})


@pytest.mark.parametrize(("x", "y", "taken"), [(120, 110, True), (146, 96, True), (160, 110, False)])
def test_a_click_on_or_beside_a_candidate_or_a_suspect_takes_its_box(operator, x, y, taken):
    assert (operator.click(x, y, candidates=[Box(300, 0, 50, 50), BOX]) == (Action.START, BOX, 0)) == taken
    lost = Overview.of(7, {7: Estimate(State.LOST, suspects=(Suspect(BOX, 0.3),))})
    choice = operator.click(x, y, lost, after=60)
    assert choice == (Action.RESUME, BOX, 7) if taken else choice.action is Action.START


def test_of_nested_candidates_the_smallest_comes_first(operator):
    boxes = [Box(0, 0, 300, 300), BOX]
    assert [operator.click(120, 110, candidates=boxes).box for _ in range(2)] == boxes[::-1]


def test_further_clicks_go_round_the_readings_of_a_moving_object(operator):
    sides, shown = [], NOTHING
    for number, x in enumerate(range(50, 450, 100), 1):
        box = operator.click(x, 200, shown).box
        sides.append(box.width)
        shown = seen(number, **{f"n{number}": box._replace(x=box.x + 100)})
    assert sides == [30, 90, 10, 30]


@pytest.mark.parametrize(("x", "after"), [(200, 0.2), (200, 10), (230, 1)], ids=["double", "late", "neighbour"])
def test_any_other_second_click_gets_the_first_reading(operator, x, after):
    operator.click(200, 200)
    assert operator.click(x, 200, after=after).box.width == 30


def test_correcting_a_resumed_targets_box_keeps_its_id(operator):
    operator.click(120, 110, Overview.of(7, {7: Estimate(State.LOST, suspects=(Suspect(BOX, 0.3),))}), after=60)
    action, box, target_id = operator.click(120, 110, seen(7, n7=BOX))
    assert (action, target_id) == (Action.RESUME, 7) and box.width == 90


@pytest.mark.parametrize("before", [NOTHING, seen(7, n7=BOX)], ids=["refused", "dropped since"])
def test_a_plain_click_starts_a_target_when_the_last_one_resumed_none_that_is_selected(operator, before):
    operator.click(120, 110, before, action=Action.RESUME)
    assert operator.click(120, 110).action is Action.START


def test_a_double_click_adds_one_target():
    targets, add = Targets(Tracker("fast")), Choice(Action.ADD, traffic.box(0, 0))
    targets.apply(add, lambda: FRAME, 0, NOTHING)
    with pytest.raises(UserError, match="followed already, as target 1"):
        targets.apply(add, lambda: FRAME, 0, NOTHING)


def test_a_click_on_another_target_selects_it_and_one_beside_it_does_not(operator):
    shown = seen(1, n1=Box(0, 0, 9, 9), n2=BOX)
    assert operator.click(120, 110, shown) == Choice(Action.SELECT, target_id=2)
    assert operator.click(146, 110, shown).action is Action.START


def test_a_click_gets_the_candidates_of_its_own_frame():
    hints = HintSource(0.5, None)
    for number in range(1, 30):
        hints.offer((number,), number * 10**8)
    shots = [Shot(0, stamp_ns, time.monotonic() - 5, (1, 1), 1, None) for stamp_ns in (7 * 10**8, 10**10, 0)]
    assert list(map(hints.candidates_on, shots)) == [(7,), (), ()]


def test_choices_among_several_targets():
    targets = Targets(Tracker("fast"), most=2)

    def apply(action, lane=0, target_id=0, shown=None):
        choice = Choice(action, traffic.box(lane, 0), target_id)
        targets.apply(choice, lambda: FRAME, 0, shown or targets.overview())
        return targets.tracker.selected, sorted(targets.tracker.estimates)

    def refuses(reason, *arguments):
        before = targets.overview()
        with pytest.raises(UserError, match=reason):
            apply(*arguments)
        assert (targets.tracker.selected, targets.tracker.estimates) == (before.target_id, before.targets)

    refuses("no target is selected", Action.RESUME)
    assert apply(Action.ADD, 0) == (1, [1])
    refuses("followed already, as target 1", Action.ADD, 0)
    assert apply(Action.ADD, 1) == (1, [1, 2])
    refuses("max_targets is 2", Action.ADD, 2)
    refuses("no target 9", Action.SELECT, 0, 9)
    assert apply(Action.START, 2) == (3, [2, 3])
    assert apply(Action.RESUME, 0) == (3, [2, 3])
    # On the frame that the operator saw, target 2 had not yet come to this place.
    assert apply(Action.START, 1, shown=seen(3, n2=traffic.box(2, 0))) == (4, [2, 4])
    assert apply(Action.DROP) == (0, [2])
    assert apply(Action.ADD, 0) == (0, [2, 5])
    refuses("max_targets is 2", Action.START, 2)
    assert apply(Action.START, 0) == (6, [2, 6])
    assert apply(Action.RESUME, 2, 5) == (7, [2, 7])  # a suspect of a target that has gone since
