"""Converts another component's time since boot to this computer's monotonic time, by MAVLink's TIMESYNC."""

import math
from collections import defaultdict, deque
from typing import Any

from siamfcpp_ros.mavlink.link import Link

INTERVAL = 0.5
SAMPLES = 8
PLAUSIBLE_AGES = -0.05, 5.0  # outside these, the sender has rebooted or stamps its messages with another clock


class TimeSync:
    """An answer was stamped between the request's sending and the answer's arrival, which bounds the offset.

    The estimate is the middle of the range that all recent answers allow.
    """

    def __init__(self, link: Link) -> None:
        self._link = link
        self._requests: deque[int] = deque(maxlen=SAMPLES)
        self._bounds: dict[int, deque[tuple[float, float]]] = defaultdict(lambda: deque(maxlen=SAMPLES))
        self._offsets: dict[int, float] = {}  # by component: our time minus theirs
        self.answered_at: dict[int, float] = defaultdict(lambda: -math.inf)  # by component

    def tick(self, now: float) -> None:
        if not self._requests or now - self._requests[-1] * 1e-9 >= INTERVAL:
            self._requests.append(round(now * 1e9))
            self._link.mav.timesync_send(0, self._requests[-1])

    def handle(self, message: Any, now: float) -> None:
        if message.get_type() != "TIMESYNC" or not message.tc1 or message.ts1 not in self._requests:
            return
        theirs, bounds = message.tc1 * 1e-9, self._bounds[message.get_srcComponent()]
        low, high = message.ts1 * 1e-9 - theirs, now - theirs
        bounds.appendleft((low, high))
        for older_low, older_high in bounds:
            if older_low > high or older_high < low:
                break  # the clocks have drifted or jumped since that answer
            low, high = max(low, older_low), min(high, older_high)
        self._offsets[message.get_srcComponent()] = (low + high) / 2
        self.answered_at[message.get_srcComponent()] = now

    def time_of(self, message: Any, now: float) -> float:
        """When the message was stamped. Until its sender has answered, that is taken to be its arrival, `now`."""
        offset = self._offsets.get(message.get_srcComponent())
        if offset is None:
            return now
        stamped = message.time_boot_ms * 1e-3 + offset
        return min(stamped, now) if PLAUSIBLE_AGES[0] < now - stamped < PLAUSIBLE_AGES[1] else now
