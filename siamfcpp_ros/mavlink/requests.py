"""Asks other components for message streams and parameters, and asks again while they do not arrive."""

import math
import struct
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.mavlink.link import AUTOPILOT, Link

# ArduPilot refuses to stream faster than 0.8 of its loop rate, which is 50 Hz on Plane and Rover.
FASTEST = 0.025
FIRST_RETRY, LONGEST_RETRY = 1.0, 16.0
REFRESH = 10.0  # seconds after which a parameter is read again
READS_AT_ONCE = 8  # ArduPilot queues only a few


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

    def restart(self, now: float, answered: bool, wait: float = FIRST_RETRY) -> None:
        self.since, self.wait = now, wait if answered else min(self.wait * 2, LONGEST_RETRY)


class Requester:
    """Judges a stream by what arrives, because a reboot or a ground station may reset its rate at any time."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self.parameters: dict[str, float] = {}  # those that are in use
        self._counts: Counter[tuple[int, int]] = Counter()
        self._retries: dict[Stream | str, _Retry] = {}

    def parameter(self, name: str) -> float:
        """The autopilot's, or NaN until it has been read. From the first call on, it is kept up to date."""
        return self.parameters.setdefault(name, math.nan)

    def handle(self, message: Any, is_px4: bool, is_following: bool) -> None:
        self._counts[message.get_srcComponent(), message.get_msgId()] += 1
        if message.get_type() != "PARAM_VALUE" or message.get_srcComponent() != AUTOPILOT:
            return
        name, value = message.param_id, message.param_value
        if is_px4 and message.param_type == mavlink.MAV_PARAM_TYPE_INT32:
            (value,) = struct.unpack("<i", struct.pack("<f", value))  # PX4 sends an integer's own bytes
        if name.startswith("FOLL_OFS_") and is_following:  # these then hold the offset that it took
            self._retries.pop(name, None)
        elif name in self.parameters:
            self.parameters[name] = value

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

    def ask_for_parameters(self, now: float) -> None:
        due = [name for name in self.parameters if self._retries.setdefault(name, _Retry()).is_due(now)]
        for name in due[:READS_AT_ONCE]:
            self._link.mav.param_request_read_send(self._link.system, AUTOPILOT, name.encode(), -1)
            self._retries[name].restart(now, math.isfinite(self.parameters[name]), REFRESH)
