"""The frame history and the catching up, without ROS."""

import math
import random
import threading
import time
from types import SimpleNamespace

import pytest

from siamfcpp_ros import Box, Estimate, State, Tracker, UserError
from siamfcpp_ros.imaging.frame import BgrFrame
from siamfcpp_ros.live.hints import Hints, HintSource
from siamfcpp_ros.live.history import History, Shot, seconds
from siamfcpp_ros.live.loop import LiveTracking
from siamfcpp_ros.live.session import Session
from siamfcpp_ros.live.targets import Action, Choice
from siamfcpp_ros.synthetic import Footage

FOOTAGE = Footage((320, 240), length=1000)
PERIOD_NS = 33_000_000


def shot(number, stamp_ns=None, byte_count=1, size=FOOTAGE.size):
    stamp_ns = (number + 1) * PERIOD_NS if stamp_ns is None else stamp_ns
    return Shot(number, stamp_ns, number * 0.033, size, byte_count, lambda: BgrFrame(FOOTAGE.picture(number)))


class Heard:
    def __init__(self):
        self.reports, self.choices, self.inputs = [], [], []
        self.frozen = False

    def report(self, report):
        self.reports.append(report)
        return State.NO_CAMERA if self.frozen else report.overview.state

    def chose(self, choice, sequence, _tracker, shot, steps):
        self.choices.append(SimpleNamespace(choice=choice, sequence=sequence, shot=shot, catch_up_ns=steps))

    def hinted(self, shot, _target_id, _sequence, catch_up, hints):
        self.inputs.append(SimpleNamespace(shot=shot, catch_up=catch_up, hints=hints))


def no_lens(*_):
    return math.nan


def test_the_history_holds_as_much_as_its_bounds_allow():
    generator = random.Random(0)
    for _ in range(50):
        seconds, limit = generator.uniform(0, 2), generator.randrange(3000)
        history, shots = History(seconds, limit), [shot(n, byte_count=generator.randrange(1, 100)) for n in range(90)]
        for each in shots:
            history.add(each)
        fitting = [
            each
            for each in shots[:-1]
            if shots[-1].arrived - each.arrived <= seconds and sum(s.byte_count for s in shots[each.number :]) <= limit
        ]
        assert history.between(shot(-1), shots[-1]) == [*fitting, shots[-1]]
        assert history.byte_count == sum(each.byte_count for each in [*fitting, shots[-1]])


def test_finding_the_frame_that_was_seen():
    history = History(1, 1000)
    for number in range(60):
        history.add(shot(number))
    assert history.find(shot(40).stamp_ns, 0).number == 40
    assert history.find(shot(40).stamp_ns + PERIOD_NS * 3 // 4, 0).number == 41
    assert history.find(shot(62).stamp_ns, 0).number == 59
    assert history.find(0, shot(40).arrived + 0.03).number == 40
    with pytest.raises(UserError, match=r"1\.62 s old, which is older than the history of 0\.99 s"):
        history.find(shot(10).stamp_ns, 0)


@pytest.mark.parametrize("change", [{"stamp_ns": 3 * PERIOD_NS}, {"size": (640, 480)}])
def test_a_looping_bag_or_another_size_starts_the_history_afresh(change):
    history = History(10, 1000)
    for each in [*map(shot, range(10)), shot(10, **change)]:
        history.add(each)
    assert [each.number for each in history.between(shot(-1), shot(10))] == [10]


@pytest.mark.parametrize("frames_a_step", [0.25, 1, 3])
def test_a_second_of_delay_is_caught_up_while_frames_flow(frames_a_step):
    history, heard = History(10, 1000), Heard()
    session, reports, choices = Session(history, HintSource(0.5, no_lens), heard), heard.reports, heard.choices
    session.use(Tracker())
    numbers = iter(range(1000))

    def arrive(count):
        for _ in range(count):
            history.add(shot(next(numbers)))
        session.handle(history.find(0, math.inf))

    arrive(31)
    session.choose(Choice(Action.START, FOOTAGE.box(0)), shot(0))
    reports.clear()
    owed = 0
    while session.behind:
        session.catch_up()
        whole, owed = divmod(owed + frames_a_step, 1)
        if whole:
            arrive(int(whole))
        assert history.find(0, math.inf).number < 75
    arrive(1)

    behind = [report.overview for report in reports if 1 not in report.updated]
    assert behind and all(each.state is State.COASTING and math.isnan(each.confidence) for each in behind)
    assert reports[-1].overview.state is State.TRACKING
    assert reports[-1].overview.box.centre == pytest.approx(FOOTAGE.box(reports[-1].shot.number).centre, abs=8)

    # What was recorded is enough to get the same boxes.
    (choice,) = choices
    live = [report for report in reports if 1 in report.updated]
    assert choice.choice.action is Action.START and choice.sequence == live[0].sequence
    replay = Tracker()
    replay.init(choice.shot.decode(), choice.choice.box, seconds(choice.shot.stamp_ns))
    for each in (shot(stamp_ns // PERIOD_NS - 1) for stamp_ns in choice.catch_up_ns):
        replay.update(each.decode(), seconds(each.stamp_ns))
    boxes = [replay.update(report.frame, seconds(report.shot.stamp_ns)).box for report in live]
    assert boxes == [report.overview.box for report in live]


def test_a_frame_waits_for_one_request_at_most_and_only_the_newest_is_handled():
    events, busy, go_on = [], threading.Event(), threading.Event()
    heard = Heard()
    heard.reports = events
    live = LiveTracking(Session(History(1, 100), HintSource(3600, no_lens), heard), 3600)
    live.order(lambda: (busy.set(), go_on.wait()))
    answers = [live.order(lambda: events.append("request")) for _ in range(20)]
    busy.wait()
    for number in range(3):
        live.receive(shot(number))
    go_on.set()
    answers[-1].result(60)
    live.close(60)
    assert events[0].shot.number == 2 and events[1:] == ["request"] * 20 and live.health.dropped == 2


class Numbered(BgrFrame):
    PICTURE = FOOTAGE.picture(0)

    def __init__(self, number):
        super().__init__(self.PICTURE)
        self.number = number


class Told(Tracker):
    """A session whose tracker only notes what it is told, by the frame's number."""

    def __init__(self, focal_length=no_lens):
        super().__init__("fast")
        self.history, self.heard, self.hints = History(60, 1000), Heard(), HintSource(0.5, focal_length)
        self.session = Session(self.history, self.hints, self.heard)
        self.session.use(self)
        self.told, self.state, self.began = {}, State.TRACKING, time.monotonic()

    def update(self, frame, _stamp, only, **hints):
        if self.state is None:
            raise RuntimeError("a fault")
        if Hints(**hints) != Hints():
            self.told[frame.number] = Hints(**hints)
        self.estimates |= dict.fromkeys(only, Estimate(self.state, Box(1, 1, 5, 5)))

    def arrive(self, numbers, late=0, clock=0):
        for number in numbers:
            each = shot(number, (number + 1) * PERIOD_NS + clock * 10**9)
            each = each._replace(arrived=self.began + each.arrived + late, decode=lambda n=number: Numbered(n))
            self.history.add(each)
            self.session.handle(each)

    def start(self, number):
        self.session.choose(Choice(Action.START, Box(1, 1, 5, 5)), self.history.find(shot(number).stamp_ns, 0))
        while self.session.behind:
            self.session.catch_up()

    def check(self, expected):
        assert self.told == expected == {each.shot.number: each.hints for each in self.heard.inputs}


@pytest.mark.parametrize("chosen", ["before", "during", "after"])
@pytest.mark.parametrize("clock", [0, 3], ids=["a paused bag", "a camera that was down"])
def test_the_first_frame_after_an_outage_is_verified_whenever_the_target_was_chosen(chosen, clock):
    rig = Told()
    rig.arrive(range(5))
    if chosen == "before":
        rig.start(4)
    rig.session.no_camera()
    if chosen == "during":
        rig.start(4)
    rig.arrive(range(5, 10), late=3, clock=clock)
    if chosen == "after":
        rig.start(4)
    rig.check({5: Hints(after_gap=True)})
    assert rig.heard.inputs[0].catch_up == (chosen == "after")


def test_a_step_of_the_clock_is_no_outage_live_or_in_a_catch_up():
    rig = Told()
    rig.arrive(range(5))
    rig.start(4)
    rig.arrive(range(5, 10), clock=3600)
    rig.start(2)
    rig.check({})
    assert len(rig.heard.choices[-1].catch_up_ns) == 7


def test_a_long_fault_of_the_engine_and_a_frozen_picture_are_outages():
    rig = Told()
    rig.arrive([0])
    rig.start(0)
    rig.state = None
    rig.arrive(range(1, 30))
    rig.state = State.TRACKING
    rig.arrive(range(30, 35))
    rig.heard.frozen = True
    rig.arrive([35])
    rig.heard.frozen = False
    rig.arrive(range(36, 40))
    rig.check(dict.fromkeys([30, 36], Hints(after_gap=True)))


def test_a_zoom_counts_from_the_last_frame_that_was_tracked():
    focal_lengths = [math.nan, 100, 100, 150, 200, 200]
    rig = Told(lambda stamp_ns, _: focal_lengths[stamp_ns // PERIOD_NS - 1])
    rig.arrive([0])
    rig.start(0)
    rig.arrive([1, 2, 4, 5])
    rig.check({4: Hints(zoom=2)})


def test_candidates_are_given_once_while_fresh_and_only_for_a_target_that_is_not_seen():
    rig, boxes = Told(), (Box(1, 2, 3, 4),)
    rig.arrive([0])
    rig.start(0)
    rig.hints.offer(boxes)
    rig.arrive([1, 2])
    rig.state = State.LOST
    rig.arrive(range(3, 300))
    rig.hints.offer(boxes)  # ten seconds before the next frame's arrival
    rig.arrive([300])
    rig.check({4: Hints(candidates=boxes)})
