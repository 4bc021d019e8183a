"""The frame history and the catching up, without ROS."""

import random
import threading

import pytest

from siamfcpp_ros import State, Tracker, UserError
from siamfcpp_ros.imaging.frame import BgrFrame
from siamfcpp_ros.live.health import Health
from siamfcpp_ros.live.history import History, Shot
from siamfcpp_ros.live.loop import LiveTracking
from siamfcpp_ros.live.session import Action, Session
from siamfcpp_ros.synthetic import Footage

FOOTAGE = Footage((320, 240), length=1000)
PERIOD_NS = 33_000_000


def shot(number, stamp_ns=None, byte_count=1, size=FOOTAGE.size):
    stamp_ns = (number + 1) * PERIOD_NS if stamp_ns is None else stamp_ns
    return Shot(number, stamp_ns, number * 0.033, size, byte_count, lambda: BgrFrame(FOOTAGE.picture(number)))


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
    assert history.stamped(shot(40).stamp_ns).number == 40
    assert history.stamped(shot(40).stamp_ns + PERIOD_NS * 3 // 4).number == 41
    assert history.stamped(shot(62).stamp_ns).number == 59
    assert history.shown_at(shot(40).arrived + 0.03).number == 40
    with pytest.raises(UserError, match=r"1\.62 s old, which is older than the history of 0\.99 s"):
        history.stamped(shot(10).stamp_ns)


@pytest.mark.parametrize("change", [{"stamp_ns": 3 * PERIOD_NS}, {"size": (640, 480)}])
def test_a_looping_bag_or_another_size_starts_the_history_afresh(change):
    history = History(10, 1000)
    for each in [*map(shot, range(10)), shot(10, **change)]:
        history.add(each)
    assert [each.number for each in history.between(shot(-1), shot(10))] == [10]


@pytest.mark.parametrize("frames_a_step", [0.25, 1, 3])
def test_a_second_of_delay_is_caught_up_while_frames_flow(frames_a_step):
    history, reports, choices = History(10, 1000), [], []
    session = Session(history, Health(), reports.append, choices.append)
    session.use(Tracker())
    numbers = iter(range(1000))

    def arrive(count):
        for _ in range(count):
            history.add(shot(next(numbers)))
        session.handle(history.newest())

    arrive(31)
    session.start(shot(0), FOOTAGE.box(0))
    reports.clear()
    owed = 0
    while session.behind:
        session.catch_up()
        whole, owed = divmod(owed + frames_a_step, 1)
        if whole:
            arrive(int(whole))
        assert history.newest().number < 75
    arrive(1)

    # No live frame is answered with the box of an earlier one.
    assert all(report.estimate.state is State.LOST for report in reports if not report.updated)
    assert not reports[0].updated and reports[-1].estimate.state is State.TRACKING
    assert reports[-1].estimate.box.centre == pytest.approx(FOOTAGE.box(history.newest().number).centre, abs=8)

    # What was recorded is enough to get the same boxes.
    (choice,) = choices
    live = [report for report in reports if report.updated]
    assert choice.action is Action.START and choice.sequence == live[0].sequence
    replay = Tracker()
    replay.init(choice.shot.decode(), choice.box, choice.shot.stamp)
    for each in (shot(stamp_ns // PERIOD_NS - 1) for stamp_ns in choice.catch_up_ns):
        replay.update(each.decode(), each.stamp)
    assert [replay.update(report.frame, report.shot.stamp).box for report in live] == [r.estimate.box for r in live]


def test_a_frame_waits_for_one_request_at_most_and_only_the_newest_is_handled():
    events, busy, go_on = [], threading.Event(), threading.Event()
    live = LiveTracking(History(1, 100), 3600, lambda report: events.append(report.shot.number), events.append)
    live.order(lambda _: (busy.set(), go_on.wait()))
    answers = [live.order(lambda _: events.append("request")) for _ in range(20)]
    busy.wait()
    for number in range(3):
        live.receive(shot(number))
    go_on.set()
    answers[-1].result(60)
    live.close(60)
    assert events == [2, *["request"] * 20] and live.health.dropped == 2
