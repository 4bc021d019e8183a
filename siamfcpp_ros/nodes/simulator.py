"""A simulated gimbal camera over a vehicle, which sets off once it is tracked."""

import math
from typing import Protocol

import numpy as np
from geometry_msgs.msg import Quaternion, QuaternionStamped, TwistStamped
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from siamfcpp_ros.camera.lens import Lens
from siamfcpp_ros.estimate import Box
from siamfcpp_ros.geometry.attitude import Attitude, Rates
from siamfcpp_ros.msg import Track
from siamfcpp_ros.nodes.common.dds import use_shared_memory
from siamfcpp_ros.nodes.common.messages import time_message
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.nodes.demos.simulated_pose import SimulatedPose
from siamfcpp_ros.simulation.aircraft import AerialWorld
from siamfcpp_ros.simulation.gimbal import DEMO, Scenario, World
from siamfcpp_ros.simulation.paths import PATHS
from siamfcpp_ros.simulation.rig import Exposure, Rig

STEP_NS = 10_000_000


class Scenery(Protocol):
    scenario: Scenario
    lens: Lens

    def picture(self, time: float, attitude: Attitude) -> np.ndarray: ...
    def box(self, time: float, attitude: Attitude) -> Box: ...


class SimulatorNode(Node):
    """Times are nanoseconds on the clock that `step` is given. Without a `world`, the parameters describe one."""

    def __init__(self, world: Scenery | None = None) -> None:
        super().__init__("simulator")
        scenario = self._declare_scenario()
        flying = declare(self, "aircraft", False, "Carry the gimbal on a moving aircraft, and publish its pose.")
        self.world: Scenery = world or (AerialWorld(scenario) if flying else World(scenario))
        self._pose = SimulatedPose(self, self.world) if isinstance(self.world, AerialWorld) else None
        self._calibrated = declare(self, "calibrated", True, "Publish camera_info.")
        self.rig = Rig(self.world.scenario)
        self.started: int | None = None
        self._now = 0
        self._images = self.create_publisher(Image, "image", 2)
        self._infos = self.create_publisher(CameraInfo, "camera_info", 2)
        self._attitudes = self.create_publisher(QuaternionStamped, "gimbal/attitude", 10)
        self._headings = self.create_publisher(QuaternionStamped, "vehicle/attitude", 10)
        self.create_subscription(TwistStamped, "gimbal/rates", self.on_rates, 1)
        self.create_subscription(Track, "track", self.on_track, 10)
        self.create_timer(STEP_NS * 1e-9, self.tick)

    def _declare_scenario(self) -> Scenario:
        usual = DEMO
        return Scenario(
            latency=declare(self, "latency", usual.latency, "Seconds from exposure to delivery.", 0, 2),
            lag=declare(self, "lag", usual.lag, "Seconds to reach 63% of a commanded rate.", 0, 2),
            speed=math.radians(declare(self, "speed", 20.0, "The vehicle's highest, degrees a second.", 0, 40)),
            shake=math.radians(declare(self, "shake", 0.15, "RMS on each axis, degrees.", 0, 5)),
            hidden_at=usual.hidden_at if declare(self, "occluder", True, "Trees hide a part of the path.") else None,
            seed=usual.seed,
            path=declare(self, "path", usual.path, "The vehicle's.", choices=PATHS),
            stamp_on_arrival=declare(self, "stamp_on_arrival", False, "Stamp frames at delivery, not at exposure."),
            clock_offset=declare(self, "clock_offset", 0.0, "Seconds by which the camera's clock is ahead.", -1, 1),
            attitude_delay=declare(self, "attitude_delay", 0.0, "Seconds by which the attitude is late.", 0, 1),
            zoom=declare(self, "zoom", 1.0, "The true focal length over the stated one.", 0.5, 10),
            frozen_at=declare(self, "frozen_at", 0.0, "Seconds until the picture freezes. 0 is never.", 0, 3600)
            or math.inf,
            turn_rate=math.radians(declare(self, "turn_rate", 0.0, "The aircraft's, degrees a second.", -90, 90)),
            turn_at=declare(self, "turn_at", 5.0, "Seconds until the aircraft turns.", 0, 3600),
            turn_seconds=declare(self, "turn_seconds", 4.0, "For how long it turns.", 0, 3600),
            yaw_lock=declare(self, "yaw_lock", False, "Yaw rates count against the earth, not the nose."),
            step_rate=declare(self, "step_rate", 0.0, "Angle commands a second. 0 obeys rates directly.", 0, 100),
        )

    def tick(self) -> None:
        self.step(self.get_clock().now().nanoseconds)

    def step(self, now: int) -> None:
        self._now, frame = now, self.rig.step(now, self.world_time(now))
        self._attitudes.publish(_attitude_message(now, "gimbal_base", self.rig.report))
        if self._pose is not None:
            self._pose.publish(now, self.world_time(now))
        if self.world.scenario.turn_rate:
            self._headings.publish(_attitude_message(now, "map", Attitude(self.rig.heading, 0)))
        if frame is not None:
            self.deliver(frame, self.world.picture(frame.time, frame.attitude))

    def world_time(self, stamp: int) -> float:
        return 0.0 if self.started is None else max(stamp - self.started, 0) * 1e-9

    def deliver(self, frame: Exposure, picture: np.ndarray) -> None:
        header = Header(stamp=time_message(frame.stamp_ns), frame_id="camera_optical_frame")
        (width, height), (focal, _), (x, y) = self.world.lens.size, self.world.lens.focal, self.world.lens.centre
        if self._calibrated:
            info = CameraInfo(header=header, width=width, height=height, distortion_model="plumb_bob", d=[0.0] * 5)
            info.k, info.r = np.array([focal, 0, x, 0, focal, y, 0, 0, 1]), np.eye(3).ravel()
            info.p = np.array([focal, 0, x, 0, 0, focal, y, 0, 0, 0, 1, 0])
            self._infos.publish(info)
        image = Image(header=header, width=width, height=height, step=3 * width, encoding="bgr8")
        image.data.frombytes(picture.tobytes())
        self._images.publish(image)

    def on_rates(self, message: TwistStamped) -> None:
        rates = Rates.from_ros_axes(message.twist.angular.y, message.twist.angular.z)
        self.rig.gimbal.command = Rates(*np.nan_to_num(rates).tolist())

    def on_track(self, track: Track) -> None:
        if self.started is None and track.state == Track.TRACKING:
            self.started = self._now


def _attitude_message(stamp: int, frame_id: str, attitude: Attitude) -> QuaternionStamped:
    quaternion = Quaternion(**dict(zip("xyzw", attitude.quaternion(), strict=True)))
    return QuaternionStamped(header=Header(stamp=time_message(stamp), frame_id=frame_id), quaternion=quaternion)


def main() -> None:
    use_shared_memory()
    run(SimulatorNode)


if __name__ == "__main__":
    main()
