"""Random choices, catch-ups that overlap, and outages, through a session and into a bag."""

import array
import contextlib
import math
import random

import numpy as np
import pytest
import traffic_support as traffic
from bags_support import image, record, replay, stamp_of, write_bag
from std_msgs.msg import Header

from siamfcpp_ros import Tracker, UserError
from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.imaging.frame import BgrFrame
from siamfcpp_ros.live.health import Health
from siamfcpp_ros.live.hints import HintSource
from siamfcpp_ros.live.history import History, Shot
from siamfcpp_ros.live.session import Session, TargetChange
from siamfcpp_ros.live.targets import Action, Choice
from siamfcpp_ros.nodes.common import messages


class Recording(list):
    time = 0

    def add(self, topic, message):
        self.time += 1
        fields = {name: getattr(message, name) for name in message.get_fields_and_field_types()}
        fields |= {name: np.array(value) for name, value in fields.items() if isinstance(value, array.array)}
        self.append(record(topic, f"siamfcpp_ros/msg/{type(message).__name__}", self.time, 0, **fields))

    def report(self, report):
        header, shown = report.shot.header if report.shot else Header(), report.overview
        for topic, target_id in ("/track", shown.target_id), *(("/tracks", each) for each in shown.targets):
            self.add(topic, messages.track_message(header, report, target_id, [math.nan] * 4, 0))
        return shown.state

    def record(self, event):
        if isinstance(event, TargetChange):
            self.add("/target_choice", messages.choice_message(event))
        else:
            self.add("/tracker_input", messages.input_message(event))


@pytest.mark.parametrize("seed", range(2))
def test_any_sequence_of_choices_is_replayed_exactly(tmp_path, seed):
    rng, history, recording, shots = random.Random(seed), History(60, 1000), Recording(), []
    session = Session(history, Health(), HintSource(0.5, lambda stamp_ns, _: 1000 + stamp_ns // 10**9 % 2), recording)
    session.use(tracker := Tracker("fast", settings={"coast_seconds": 0.1}), 3)
    for index in range(90):
        picture = traffic.picture(index, [lane for lane in range(3) if lane != index // 10 % 6])
        recording.append(image(index, picture))
        recording.time = stamp_of(index)
        header, frame = Header(stamp=messages.time_message(stamp_of(index))), BgrFrame(picture)
        shots.append(Shot(index, stamp_of(index), index / 20, traffic.SIZE, 1, lambda frame=frame: frame, header))
        history.add(shots[-1])
        if rng.random() < 0.1:
            session.no_camera()
            continue
        session.handle(shots[-1])
        while rng.random() < 0.3:
            action = rng.choice([Action.START, Action.ADD, Action.ADD, Action.RESUME, Action.SELECT, Action.DROP])
            seen = rng.choice(shots[-15:])
            named = rng.choice([0, *tracker.estimates]) if action in (Action.SELECT, Action.DROP) else 0
            with contextlib.suppress(UserError):
                session.choose(Choice(action, traffic.box(rng.randrange(3), seen.number), named), seen)
        session.catch_up()

    flight = Flight(write_bag(tmp_path / "flight", recording))
    assert {each.message.action for each in flight.choices} >= {Action.ADD, Action.RESUME, Action.SELECT}
    (note,) = replay(flight, Tracker("fast")).notes
    assert "the node's state and box in all" in note and len(flight.others_updated) > 20
