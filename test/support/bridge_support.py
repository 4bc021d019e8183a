"""The MAVLink node without ROS, on a clock that the test moves, with the tracker's answers in the test's hands."""

import itertools

import pytest
from mavlink_support import CAMERA, eventually

from siamfcpp_ros.estimate import Box, State
from siamfcpp_ros.mavlink.bridge import Bridge, BridgeSettings
from siamfcpp_ros.mavlink.link import Link
from siamfcpp_ros.mavlink.target import TargetView

STEP = 0.0125
POINT, RECTANGLE, STOP, INTERVAL, REQUEST = 2004, 2005, 2010, 511, 512
ACCEPTED, BUSY, DENIED, UNSUPPORTED, FAILED = range(5)
IDLE = TargetView(State.IDLE, size=(640, 480))


def seen(target_id=1, state=State.TRACKING):
    return TargetView(state, target_id, Box(64, 120, 128, 60), (640, 480))


class Companion:
    def __init__(self, peer, autopilot=None, key=None, view=IDLE, now=0.0, step=STEP, **settings):
        self.step = step
        self.peer, self.autopilot, self.view, self.now = peer, autopilot, view, now
        self.link = Link(peer.endpoint, *CAMERA, key)
        self.bridge = Bridge(self.link, self, BridgeSettings(**settings), now)
        self.bridge.is_announced = True
        self.asked, self.answers, self.readings = [], [], []
        self._marks = itertools.count()
        self.link.keep_open()
        self.link.say("connected")
        eventually(lambda: "connected" in peer.texts())
        peer.forget()
        self.bridge.see(view, now)

    def choose(self, box, answer):
        self.asked.append(box)
        self.answers.append(answer)
        return True

    def stop(self, answer):
        return self.choose(None, answer)

    record = choose

    def settle(self):
        """Returns once each side has received all that the other has sent."""
        self._deliver()
        self._flush()

    def run(self, seconds, rates=None, each=None):
        for _ in range(round(seconds / self.step)):
            self.now += self.step
            if self.view:
                self.bridge.see(self.view, self.now)
            if rates:
                self.bridge.steer(rates, self.now)
            if each:
                each()
            if self.autopilot:
                self.autopilot.step(self.now)
            self._deliver()
            self.bridge.tick(self.now)
            self._flush()
            if self.autopilot:
                self.autopilot.receive()
                self._deliver()

    def command(self, *values, **address):
        self.peer.forget()
        self.peer.command(*values, **address)
        self.settle()
        return [result for _, result in self.peer.results()]

    def last(self, kind):
        return next((reading for reading in reversed(self.readings) if isinstance(reading, kind)), None)

    def _deliver(self):
        self.peer.speaking_as((222, 1)).ping_send(0, 0, 0, 0)

        def pinged():
            messages = self.link.receive()
            self.readings += filter(None, [self.bridge.handle(message, self.now) for message in messages])
            return any(message.get_type() == "PING" for message in messages)

        eventually(pinged)

    def _flush(self):
        self.link.mav.ping_send(0, mark := next(self._marks), 0, 0)
        eventually(lambda: (last := self.peer.everything()[-1]).get_type() == "PING" and last.seq == mark)


@pytest.fixture
def start(peer):
    """Makes a `Companion`."""
    started = []

    def make(*arguments, **settings):
        started.append(Companion(peer, *arguments, **settings))
        return started[-1]

    yield make
    for companion in started:
        companion.link.close()
