"""Asks other components for message streams and parameters, and asks again while they do not arrive."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.mavlink.link import Link

# ArduPilot refuses to stream faster than 0.8 of its loop rate, which is 50 Hz on Plane and Rover.
FASTEST = 0.025
FIRST_RETRY, LONGEST_RETRY = 1.0, 16.0


class Stream(NamedTuple):
    component: int
    message_id: int
    interval: float  # seconds; infinite for a message that is wanted once


@dataclass
class _Retry:
    """The wait doubles with each unanswered request, since many aircraft have no camera or range finder."""

    since: float = -math.inf
    wait: float = FIRST_RETRY / 2

    def is_due(self, now: float) -> bool:
        return now - self.since >= self.wait

    def restart(self, now: float, answered: bool) -> None:
        self.since, self.wait = now, FIRST_RETRY if answered else min(self.wait * 2, LONGEST_RETRY)


class Requester:
    """Judges a stream by what arrives, because a reboot or a ground station may reset its rate at any time."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self.parameters: dict[str, float] = {}  # the autopilot's
        self._counts: Counter[tuple[int, int]] = Counter()
        self._retries: dict[Stream | str, _Retry] = {}

    def handle(self, message: Any) -> None:
        self._counts[message.get_srcComponent(), message.get_msgId()] += 1
        if message.get_type() == "PARAM_VALUE" and message.get_srcComponent() == mavlink.MAV_COMP_ID_AUTOPILOT1:
            self.parameters[message.param_id] = message.param_value

    def ask_for_streams(self, streams: Iterable[Stream], now: float) -> None:
        for stream in streams:
            key, retry = stream[:2], self._retries.setdefault(stream, _Retry())
            if not retry.is_due(now):
                continue
            if stream.interval == math.inf:
                arrives = self._counts[key] > 0
                request = [mavlink.MAV_CMD_REQUEST_MESSAGE, stream.message_id]
            else:
                arrives = self._counts.pop(key, 0) >= (now - retry.since) / stream.interval / 2
                request = [mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, stream.message_id, round(stream.interval * 1e6)]
            if not arrives:
                self._link.command(stream.component, *request)
            retry.restart(now, arrives)

    def ask_for_parameters(self, names: Iterable[str], now: float) -> None:
        for name in names:
            if name not in self.parameters and (retry := self._retries.setdefault(name, _Retry())).is_due(now):
                address = self._link.system, mavlink.MAV_COMP_ID_AUTOPILOT1
                self._link.mav.param_request_read_send(*address, name.encode(), -1)
                retry.restart(now, answered=False)
