"""A real pymavlink peer on loopback, which speaks for the ground station and the autopilot."""

import os
import socket
import time

import pytest

os.environ["MAVLINK20"] = "1"
mavutil = pytest.importorskip("pymavlink.mavutil", reason="needs the mavlink extra")
mavutil.set_dialect("common")
mavlink = mavutil.mavlink

STATION, AUTOPILOT, CAMERA = (255, 190), (1, 1), (1, 100)


def free_port(kind=socket.SOCK_DGRAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Peer:
    def __init__(self, endpoint="udpin:127.0.0.1:0"):
        self.connection = mavutil.mavlink_connection(endpoint)
        self.endpoint = f"udpout:127.0.0.1:{self.connection.port.getsockname()[1]}"
        self._heard, self._forgotten = [], 0

    def speaking_as(self, sender):
        self.connection.mav.srcSystem, self.connection.mav.srcComponent = sender
        return self.connection.mav

    def command(self, command, *values, to=CAMERA):
        self.speaking_as(STATION).command_long_send(*to, command, 0, *values, *[0] * (7 - len(values)))

    def everything(self):
        while message := self.connection.recv_msg():
            self._heard.append(message)
        return self._heard

    def heard(self, kind):
        return [message for message in self.everything()[self._forgotten :] if message.get_type() == kind]

    def forget(self):
        self._forgotten = len(self.everything())

    def texts(self):
        return [message.text for message in self.heard("STATUSTEXT")]

    def results(self):
        return [(ack.command, ack.result) for ack in self.heard("COMMAND_ACK")]

    def holders(self):
        """Whom each DO_GIMBAL_MANAGER_CONFIGURE put in primary control."""
        return [(each.param1, each.param2) for each in self.heard("COMMAND_LONG") if each.command == 1001]


@pytest.fixture
def peer():
    opened = Peer()
    yield opened
    opened.connection.close()


def eventually(condition):
    end = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < end, "the condition never held"
        time.sleep(0.002)
    return result
