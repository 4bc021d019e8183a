"""Is the camera and the gimbal of a tracker and a follower, and on an aircraft of a locator too, and records it all."""

import math
import time
from pathlib import Path

import numpy as np
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from rosgraph_msgs.msg import Clock

from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.files.outputs import check_outputs
from siamfcpp_ros.imaging.video import VideoWriter
from siamfcpp_ros.msg import CameraEstimate, Track
from siamfcpp_ros.nodes.common.dds import confine_to_this_machine
from siamfcpp_ros.nodes.common.messages import nanoseconds, time_message
from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.nodes.demos.tracking import Processes, choose_target
from siamfcpp_ros.nodes.simulator import STEP_NS, SimulatorNode
from siamfcpp_ros.simulation.aircraft import MOUNT, AerialWorld
from siamfcpp_ros.simulation.charts import Located, chart_map, chart_pointing, draw_error
from siamfcpp_ros.simulation.gimbal import World
from siamfcpp_ros.simulation.rig import Exposure
from siamfcpp_ros.srv import InitTarget

PATIENCE = 4.0  # real seconds for an answer, which may have been lost
ANSWER_NS = 30_000_000


def fly(world: World | AerialWorld, model: str, out: Path | None, seconds: float, overwrite: bool) -> None:
    kind, chart = ("gimbal", "pointing_error.png") if isinstance(world, World) else ("map", "map.png")
    folder = out or Path("demo_output", time.strftime(f"{kind}_%Y-%m-%d_%H-%M-%S"))
    check_outputs([folder / f"{kind}.mp4", folder / chart], [], overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    confine_to_this_machine()
    run(lambda: FlightDemo(world, model, seconds, folder / f"{kind}.mp4", folder / chart), publishes_images=True)


class FlightDemo(SimulatorNode):
    """It owns the clock, and stops it while an answer is overdue, so a slow computer only makes the demo longer."""

    def __init__(self, world: World | AerialWorld, model: str, seconds: float, video: Path, chart: Path) -> None:
        super().__init__(world)
        self._seconds, self._video, self._chart = seconds, VideoWriter(video, world.scenario.fps), chart
        self._time, self._stepped_at = 10**9, time.monotonic()
        self._shots: dict[int, tuple[Exposure, np.ndarray]] = {}  # delivered, and not yet tracked
        self._tracked: list[tuple[Exposure, State]] = []
        self._located: list[Located] = []
        self._commanded = 0
        self._asked = self._has_box = False
        self._ticks = self.create_publisher(Clock, "/clock", 1)
        self._learnt = CameraEstimate(delay=math.nan)
        self.create_subscription(CameraEstimate, "track/camera_estimate", lambda new: setattr(self, "_learnt", new), 1)
        self.create_subscription(Odometry, "target/odometry", self._on_location, 100)
        self._init_target = self.create_client(InitTarget, "init_target")
        self._nodes, self._awaited = Processes(), ["gimbal/rates"]
        self._nodes.start("tracker", model=model, use_sim_time=True, camera_timeout=5.0)
        self._nodes.start("follower", use_sim_time=True, timeout=5.0)
        if isinstance(world, AerialWorld):
            x, y, z = MOUNT.offset
            self._nodes.start("locator", use_sim_time=True, camera_x=x, camera_y=y, camera_z=z)
            self._awaited.append("target/odometry")

    def destroy_node(self) -> None:
        self._nodes.stop()
        self._video.close()
        if math.isfinite(self._learnt.delay):
            print(f"Learnt: a delay of {self._learnt.delay:.2f} s, and a zoom of {self._learnt.zoom:.2f}.")
        if isinstance(self.world, AerialWorld):
            print(chart_map(self.world, [frame.time for frame, _ in self._tracked], self._located, self._chart))
        elif self._tracked:
            print(chart_pointing(self.world, self._tracked, self._chart))
        print(f"Video: {self._video.path}" if self._tracked else "Nothing was tracked.")
        super().destroy_node()

    def tick(self) -> None:
        self._nodes.check()
        if self.world_time(self._time) > self._seconds + self.world.scenario.latency:
            raise SystemExit
        if self._shots or (self._has_box and self._time - self._commanded >= ANSWER_NS):  # an answer is overdue
            # Until the tracker is ready, a frame now and then is enough to find out.
            if time.monotonic() - self._stepped_at < (PATIENCE if self._asked else 0.2):
                return
            self._shots.clear()
        self._time, self._stepped_at = self._time + STEP_NS, time.monotonic()
        self._ticks.publish(Clock(clock=time_message(self._time)))
        self.step(self._time)

    def deliver(self, frame: Exposure, picture: np.ndarray) -> None:
        self._shots[frame.stamp_ns] = frame, picture
        super().deliver(frame, picture)

    def on_rates(self, message: TwistStamped) -> None:
        super().on_rates(message)
        self._commanded = nanoseconds(message.header.stamp)

    def on_track(self, track: Track) -> None:
        super().on_track(track)
        stamp, state = nanoseconds(track.header.stamp), State(track.state)
        if stamp not in self._shots:
            return
        frame, picture = self._shots[stamp]
        self._shots = {later: shot for later, shot in self._shots.items() if later > stamp}
        self._has_box = state in (State.TRACKING, State.COASTING)
        if self.started is not None:
            self._tracked.append((frame, state))
            if isinstance(self.world, World):
                draw_error(picture, self.world, frame)
            box = Box(track.x, track.y, track.width, track.height)
            self._video.write(picture, Estimate(state, box, track.confidence, track.quality))
        elif not self._asked and track.updated and self._others_are_ready():
            self._asked = True
            choose_target(self._init_target, self.world.box(0, frame.attitude), track)

    def _on_location(self, odometry: Odometry) -> None:
        place, velocity = odometry.pose.pose.position, odometry.twist.twist.linear
        time, covariance = self.world_time(nanoseconds(odometry.header.stamp)), odometry.pose.covariance.reshape(6, 6)
        self._located.append((time, (place.x, place.y), covariance[:2, :2], math.hypot(velocity.x, velocity.y)))

    def _others_are_ready(self) -> bool:
        return self._init_target.service_is_ready() and all(map(self.count_publishers, self._awaited))
