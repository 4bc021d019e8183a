"""The tracker node's entry in /diagnostics."""

import math
import time
from collections import deque

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node

from siamfcpp_ros.estimate import State
from siamfcpp_ros.imaging.drawing import Overview
from siamfcpp_ros.live.health import warn
from siamfcpp_ros.live.loop import LiveTracking
from siamfcpp_ros.live.session import Report
from siamfcpp_ros.nodes.common.status import diagnose, status
from siamfcpp_ros.nodes.tracker.bearings import Bearings
from siamfcpp_ros.nodes.tracker.camera import Camera
from siamfcpp_ros.nodes.tracker.recording import FlightRecording

WINDOW = 5.0  # seconds over which rates and latencies are taken, and a skipped frame is a warning
STALLED = 2.0  # seconds of frames with no report


class Diagnostics:
    def __init__(
        self, node: Node, live: LiveTracking, camera: Camera, bearings: Bearings, recording: FlightRecording
    ) -> None:
        self._live, self._camera, self._bearings, self._recording = live, camera, bearings, recording
        self._latencies: deque[tuple[float, float]] = deque(maxlen=2000)
        self._overview, self._outage, self._handled = Overview(State.IDLE), "", 0
        self._started = time.monotonic()
        diagnose(node, self._check)

    def note(self, report: Report, latency: float) -> None:
        self._overview, self._outage = report.overview, ""
        if report.shot is not None:
            self._handled += 1
            self._latencies.append((time.monotonic(), latency))
        if report.overview.state is State.NO_CAMERA and self._live.active:
            words = "the picture is frozen: {} repeats one frame" if report.shot else "no frames on {}"
            self._outage = words.format(self._camera.description)
            warn(f"{self._outage}, so nothing is tracked", "camera")

    def _check(self) -> list[DiagnosticStatus]:
        now, health, targets = time.monotonic(), self._live.health, self._live.session.targets
        engine = targets.tracker.engine if targets else None
        lasting = engine.warning if engine else ""  # no other message may hide it
        recent = [latency for moment, latency in tuple(self._latencies) if now - moment < WINDOW]
        median, worst = np.percentile(recent, (50, 99)) * 1000 if recent else (math.nan, math.nan)
        values = {
            "engine": engine or "none",
            "engine_warning": lasting,
            "camera": self._camera.description,
            "recording": self._recording.recorder.bag or "",
            **self._bearings.diagnostics(),
            "state": self._overview.state.name,
            "target_id": self._overview.target_id,
            "targets": len(self._overview.targets),
            "rate_hz": f"{len(recent) / min(WINDOW, now - self._started):.1f}",
            "latency_p50_ms": f"{median:.2f}",
            "latency_p99_ms": f"{worst:.2f}",
            "frames_received": health.received,
            "frames_handled": self._handled,
            "frames_dropped": health.dropped,
            "frames_malformed": health.refused,
            "engine_faults": health.faults,
            "last_engine_fault": health.last_fault,
            "history_megabytes": f"{self._live.session.history.byte_count / 1e6:.1f}",
        }
        warning, broken = self._problem(now)
        message = "; ".join(filter(None, [warning or self._overview.state.name, lasting]))
        entry = status("tracking", not (warning or lasting), message, **values)
        entry.hardware_id, entry.level = str(values["engine"]), DiagnosticStatus.ERROR if broken else entry.level
        return [entry]

    def _problem(self, now: float) -> tuple[str, bool]:
        """The worst, if there is any, and whether it is an error."""
        health = self._live.health
        if reason := self._live.why_not_ready():
            return reason, False
        if now - (self._live.busy_since or now) > STALLED:
            return "the engine does not answer", True
        if health.failing_since is not None:
            return f"the engine fails: {health.last_fault}", True
        if now - health.refused_at < WINDOW:
            return f"skipping malformed frames: {health.last_refusal}", False
        recorder = "the recorder is not running" if self._recording.failing else ""
        return self._outage or recorder or self._bearings.lenses.warning, False
