"""Starts the tracker and the follower as processes of their own, is their camera and gimbal, and records the result."""

import math
import signal
import time
from typing import Protocol

import numpy as np
from geometry_msgs.msg import TwistStamped
from rosgraph_msgs.msg import Clock

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.geometry.attitude import Attitude
from siamfcpp_ros.msg import CameraEstimate, Track
from siamfcpp_ros.nodes.common.messages import nanoseconds, time_message
from siamfcpp_ros.nodes.demos.tracking import check_answer, quoted, start_node
from siamfcpp_ros.nodes.simulator import STEP_NS, Scenery, SimulatorNode
from siamfcpp_ros.simulation.rig import Exposure
from siamfcpp_ros.srv import InitTarget

PATIENCE = 4.0  # real seconds for an answer, which may have been lost
ANSWER_NS = 30_000_000


class Recording(Protocol):
    def add(self, time: float, attitude: Attitude, picture: np.ndarray, estimate: Estimate) -> None: ...
    def finish(self) -> str: ...


class GimbalDemo(SimulatorNode):
    """It owns the clock, and stops it while an answer is overdue, so a slow computer only makes the demo longer."""

    def __init__(self, model: str, record: Recording, seconds: float, world: Scenery) -> None:
        super().__init__(world)
        self._seconds, self._record = seconds, record
        self._time, self._stepped_at = 10**9, time.monotonic()
        self._shots: dict[int, tuple[Exposure, np.ndarray]] = {}  # delivered, and not yet tracked
        self._commanded = 0
        self._asked = self._has_box = False
        self._ticks = self.create_publisher(Clock, "/clock", 1)
        self._learnt = CameraEstimate(delay=math.nan)
        self.create_subscription(CameraEstimate, "track/camera_estimate", self._on_estimate, 1)
        self._init_target = self.create_client(InitTarget, "init_target")
        self._processes = {
            "tracker": start_node("tracker", model=quoted(model), use_sim_time=True, camera_timeout=5.0),
            "follower": start_node("follower", use_sim_time=True, timeout=5.0),
        }

    def destroy_node(self) -> None:
        for process in self._processes.values():
            process.send_signal(signal.SIGINT)
        for process in self._processes.values():
            process.wait()
        if math.isfinite(self._learnt.delay):
            print(f"Learnt: a delay of {self._learnt.delay:.2f} s, and a zoom of {self._learnt.zoom:.2f}.")
        print(self._record.finish())
        super().destroy_node()

    def tick(self) -> None:
        for name, process in self._processes.items():
            if process.poll() is not None:
                raise UserError(f"the {name} node failed")
        if self.world_time(self._time) > self._seconds + self.world.scenario.latency:
            raise SystemExit
        # Until the tracker is ready, a frame now and then is enough to find out.
        patience = PATIENCE if self._asked else 0.2
        if self._is_answer_overdue() and time.monotonic() - self._stepped_at < patience:
            return
        if self._is_answer_overdue():
            self._shots.clear()
        self._time, self._stepped_at = self._time + STEP_NS, time.monotonic()
        self._ticks.publish(Clock(clock=time_message(self._time)))
        self.step(self._time)

    def _is_answer_overdue(self) -> bool:
        return bool(self._shots) or (self._has_box and self._time - self._commanded >= ANSWER_NS)

    def deliver(self, frame: Exposure, picture: np.ndarray) -> None:
        self._shots[frame.stamp_ns] = frame, picture
        super().deliver(frame, picture)

    def on_rates(self, message: TwistStamped) -> None:
        super().on_rates(message)
        self._commanded = nanoseconds(message.header.stamp)

    def on_track(self, track: Track) -> None:
        super().on_track(track)
        stamp = nanoseconds(track.header.stamp)
        if stamp not in self._shots:
            return
        frame, picture = self._shots[stamp]
        self._shots = {later: shot for later, shot in self._shots.items() if later > stamp}
        self._has_box = track.state in (State.TRACKING, State.COASTING)
        if self.started is not None:
            box = Box(track.x, track.y, track.width, track.height)
            estimate = Estimate(State(track.state), box, track.confidence, track.quality)
            self._record.add(frame.time, frame.attitude, picture, estimate)
        elif not self._asked and track.updated and self._others_are_ready():
            self._asked = True
            request = InitTarget.Request(**self.world.box(0, frame.attitude)._asdict(), stamp=track.header.stamp)
            self._init_target.call_async(request).add_done_callback(check_answer)

    def _on_estimate(self, estimate: CameraEstimate) -> None:
        self._learnt = estimate

    def _others_are_ready(self) -> bool:
        return self._init_target.service_is_ready() and self.count_publishers("gimbal/rates") > 0
