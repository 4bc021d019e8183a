"""Random choices, catch-ups that overlap, and outages, through a session and into a bag."""

import array
import contextlib
import functools
import random
from types import SimpleNamespace

import numpy as np
import pytest
import traffic_support as traffic
from bags_support import image, record, replay, stamp_of, write_bag
from rclpy.clock import Clock
from std_msgs.msg import Header

from siamfcpp_ros import Tracker, UserError
from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.camera.bearings import BearingMeter
from siamfcpp_ros.imaging.frame import BgrFrame
from siamfcpp_ros.live.hints import HintSource
from siamfcpp_ros.live.history import History, Shot
from siamfcpp_ros.live.session import Session
from siamfcpp_ros.live.targets import Action, Choice
from siamfcpp_ros.nodes.common import messages
from siamfcpp_ros.nodes.tracker.results import NO_ANGLES, ResultPublisher


class Recording(list):
    """Stands in for the node, and keeps what is published through it."""

    time = 0

    def create_publisher(self, _kind, topic, _qos):
        recorded = topic in ("track", "tracks", "target_choice", "tracker_input")
        publish = functools.partial(self.add, f"/{topic}") if recorded else id
        return SimpleNamespace(publish=publish, get_subscription_count=lambda: recorded)

    def get_clock(self):
        return Clock()

    def add(self, topic, message):
        self.time += 1
        fields = {name: getattr(message, name) for name in message.get_fields_and_field_types()}
        fields |= {name: np.array(value) for name, value in fields.items() if isinstance(value, array.array)}
        self.append(record(topic, f"siamfcpp_ros/msg/{type(message).__name__}", self.time, 0, **fields))


class NoLens:
    meter = BearingMeter()

    def measure(self, *_):
        return NO_ANGLES

    aside = measure


@pytest.mark.parametrize("seed", range(2))
def test_any_sequence_of_choices_is_replayed_exactly(tmp_path, seed):
    rng, history, recording, shots = random.Random(seed), History(60, 1000), Recording(), []
    results = ResultPublisher(recording, NoLens(), lambda: 0, lambda *_: None)
    session = Session(history, HintSource(0.5, lambda stamp_ns, _: 1000 + stamp_ns // 10**9 % 2), results, 3)
    session.use(tracker := Tracker("fast", settings={"coast_seconds": 0.1}))
    for index in range(150):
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
    others = [set(ids) - {selected} for ids, selected in zip(flight.updated, flight.tracks["target_id"], strict=True)]
    assert "the node's state and box in all" in note and sum(map(bool, others)) > 20
