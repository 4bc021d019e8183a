"""The tracker node's entry in /diagnostics."""

import math
import time
from collections import deque

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from siamfcpp_ros.estimate import State
from siamfcpp_ros.live.loop import LiveTracking
from siamfcpp_ros.live.session import Report

WINDOW = 5.0  # seconds over which rates and latencies are taken, and a skipped frame is a warning
STALLED = 2.0  # seconds of frames with no report

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR


class Diagnostics:
    def __init__(self, node: Node, live: LiveTracking) -> None:
        self._node, self._live = node, live
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._latencies: deque[tuple[float, float]] = deque(maxlen=2000)
        self._state, self._target_id, self._handled = State.IDLE, 0, 0
        self._has_frame = False
        self._started = time.monotonic()

    def note(self, report: Report, latency: float) -> None:
        self._state, self._target_id = report.estimate.state, report.target_id
        self._has_frame = report.shot is not None
        if self._has_frame:
            self._handled += 1
            self._latencies.append((time.monotonic(), latency))

    def outage(self, camera: str) -> str:
        """Why the state is NO_CAMERA."""
        return f"the picture is frozen: {camera} repeats one frame" if self._has_frame else f"no frames on {camera}"

    def publish(self, hindrance: str, warning: str, given: dict[str, str]) -> None:
        """`hindrance` says why the node cannot track yet, and `warning` is shown if nothing worse is wrong.

        `given` are further values, among them `engine`, `engine_warning` and `camera`.
        """
        now, health = time.monotonic(), self._live.health
        recent = [latency for moment, latency in tuple(self._latencies) if now - moment < WINDOW]
        median, worst = np.percentile(recent, (50, 99)) * 1000 if recent else (math.nan, math.nan)
        values = {
            **given,
            "state": self._state.name,
            "target_id": self._target_id,
            "rate_hz": f"{len(recent) / min(WINDOW, now - self._started):.1f}",
            "latency_p50_ms": f"{median:.2f}",
            "latency_p99_ms": f"{worst:.2f}",
            "frames_received": health.received,
            "frames_handled": self._handled,
            "frames_dropped": health.dropped,
            "frames_malformed": health.refused,
            "engine_faults": health.faults,
            "last_engine_fault": health.last_fault,
            "history_megabytes": f"{self._live.history.byte_count / 1e6:.1f}",
        }
        level, message = (WARN, hindrance) if hindrance else self._summary(now, given["camera"], warning)
        if given["engine_warning"]:  # it lasts, so no other message may hide it
            level, message = max(level, WARN), f"{message}; {given['engine_warning']}"
        status = DiagnosticStatus(level=level, message=message, hardware_id=given["engine"])
        status.name = f"{self._node.get_fully_qualified_name()}: tracking"
        status.values = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
        array = DiagnosticArray(status=[status])
        array.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(array)

    def _summary(self, now: float, camera: str, warning: str) -> tuple[bytes, str]:
        health = self._live.health
        if now - (self._live.busy_since or now) > STALLED:
            return ERROR, "the engine does not answer"
        if health.failing_since is not None:
            return ERROR, f"the engine fails: {health.last_fault}"
        if now - health.refused_at < WINDOW:
            return WARN, f"skipping malformed frames: {health.last_refusal}"
        if self._state is State.NO_CAMERA:
            return WARN, self.outage(camera)
        return (WARN, warning) if warning else (OK, self._state.name)
