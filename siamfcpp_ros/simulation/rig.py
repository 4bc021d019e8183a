"""What a simulated camera, gimbal and autopilot send, and when. The trials and the simulator node share it."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from siamfcpp_ros.geometry.attitude import Attitude
from siamfcpp_ros.simulation.gimbal import Gimbal, Scenario

SETTLED = 10.0  # seconds after which a rig is scored


class Exposure(NamedTuple):
    stamp_ns: int  # as the camera's driver gives it
    time: float  # the world's, of what the picture shows
    attitude: Attitude  # against the earth


class Rig:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self.gimbal = scenario, Gimbal(scenario)
        self._random = np.random.default_rng(scenario.seed)
        self.heading = 0.0
        self.report = self.gimbal.attitude  # what the gimbal says now
        self._now: int | None = None
        self._exposure_due = 0
        self._shown = (0.0, self.attitude)
        self._attitudes: deque[tuple[int, Attitude]] = deque()
        self._frames: deque[tuple[int, Exposure]] = deque()

    @property
    def attitude(self) -> Attitude:
        """The camera's, against the earth."""
        yaw, pitch, _ = self.gimbal.attitude
        return Attitude(yaw + self.heading, pitch)

    def step(self, now: int, time: float) -> Exposure | None:
        """Moves on to `now` nanoseconds, which is `time` in the world. Returns the frame that arrives, if one does."""
        scenario, before, self._now = self._scenario, self._now, now
        turn, self.heading = scenario.heading(time) - self.heading, scenario.heading(time)
        if before is not None:
            self.gimbal.advance(min(max(now - before, 0) * 1e-9, 1), turn)
        self._attitudes.append((now + _ns(scenario.attitude_delay), self.gimbal.attitude))
        while self._attitudes and self._attitudes[0][0] <= now:
            attitude = self._attitudes.popleft()[1]
            self.report = attitude if time < scenario.stuck_at else self.report

        if now >= self._exposure_due:
            self._exposure_due = max(self._exposure_due + _ns(1 / scenario.fps), now)
            if time < (scenario.frozen_at or math.inf):
                self._shown = time, self.attitude
            due = now + _ns(scenario.latency + self._random.uniform(0, scenario.jitter))
            self._frames.append((due, Exposure(now, *self._shown)))
        if not self._frames or self._frames[0][0] > now:
            return None
        frame = self._frames.popleft()[1]
        stamp = now if scenario.stamp_on_arrival else frame.stamp_ns
        return frame._replace(stamp_ns=stamp + _ns(scenario.clock_offset))


def _ns(seconds: float) -> int:
    return round(seconds * 1e9)


def late_video(seconds: float) -> dict[str, float | bool]:
    """The scenario's fields for a network stream."""
    return {"latency": seconds - 0.015, "jitter": 0.03, "stamp_on_arrival": True}


# The ways in which real rigs differ from what they say, as changes to a scenario.
RIGS: dict[str, dict] = {
    "told": {},
    "video-300ms": late_video(0.3),
    "video-600ms": late_video(0.6),
    "clock-ahead": {"clock_offset": 0.3},
    "clock-behind": {"clock_offset": -0.3},
    "attitude-late": {"attitude_delay": 0.2},
    "attitude-stuck": {"stuck_at": 12.0},
    "crosshair": {"crosshair": True, "fov": math.radians(100)},  # the wide lens makes the target small
    "zoom-0.7": {"zoom": 0.7},
    "zoom-1.3": {"zoom": 1.3},
    "zoom-4": {"zoom": 4.0},
    "zoom-in-flight": {"zoom": 3.0, "zoom_at": 6.0},
    "together-mild": {**late_video(0.3), "clock_offset": -0.3, "attitude_delay": 0.1, "zoom": 2.0},
    "together-worst": {**late_video(0.6), "clock_offset": 0.3, "attitude_delay": 0.2, "zoom": 4.0},
    "angle-commands": {"step_rate": 10.0, "yaw_lock": True},
    "turning": {"turn_rate": math.radians(30), "turn_at": 12.0, "turn_seconds": 3.0},
    "turning-locked": {"turn_rate": math.radians(30), "turn_at": 12.0, "turn_seconds": 3.0, "yaw_lock": True},
}
