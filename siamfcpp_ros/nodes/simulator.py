"""A simulated gimbal camera over a vehicle, which sets off once it is tracked."""

import dataclasses

import numpy as np
from geometry_msgs.msg import Point, Quaternion, QuaternionStamped, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image, NavSatFix, NavSatStatus
from std_msgs.msg import Header

from siamfcpp_ros.geometry.attitude import Attitude, Rates
from siamfcpp_ros.locating.geodesy import Fix, moved
from siamfcpp_ros.msg import Track
from siamfcpp_ros.nodes.common.frame_publisher import image_message
from siamfcpp_ros.nodes.common.messages import filled, time_message
from siamfcpp_ros.nodes.common.parameters import declare, declare_settings
from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.simulation.aircraft import AerialWorld
from siamfcpp_ros.simulation.gimbal import DEMO, World
from siamfcpp_ros.simulation.rig import Exposure, Rig

STEP_NS = 10_000_000
ODOMETRY_STEPS, FIX_STEPS = 2, 20  # 50 and 5 Hz
ORIGIN = Fix(0.0, 48.0, 2.0, 150.0, np.zeros((3, 3)))


class SimulatorNode(Node):
    """Times are nanoseconds on the clock that `step` is given. Without a `world`, the parameters describe one."""

    def __init__(self, world: World | AerialWorld | None = None) -> None:
        super().__init__("simulator")
        scenario = declare_settings(self, DEMO)
        if not declare(self, "occluder", True, "Trees hide a part of the path."):
            scenario = dataclasses.replace(scenario, hidden_at=None)
        flying = declare(self, "aircraft", False, "Carry the gimbal on a moving aircraft, and publish its pose.")
        self.world = world or (AerialWorld(scenario) if flying else World(scenario))
        self._calibrated = declare(self, "calibrated", True, "Publish camera_info.")
        self.rig = Rig(self.world.scenario)
        self.started: int | None = None
        self._now = self._steps = 0
        self._images = self.create_publisher(Image, "image", 2)
        self._infos = self.create_publisher(CameraInfo, "camera_info", 2)
        self._attitudes = self.create_publisher(QuaternionStamped, "gimbal/attitude", 10)
        self._headings = self.create_publisher(QuaternionStamped, "vehicle/attitude", 10)
        if isinstance(self.world, AerialWorld):
            self._odometries = self.create_publisher(Odometry, "vehicle/odometry", qos_profile_sensor_data)
            self._fixes = self.create_publisher(NavSatFix, "vehicle/fix", qos_profile_sensor_data)
        self.create_subscription(TwistStamped, "gimbal/rates", self.on_rates, 1)
        self.create_subscription(Track, "track", self.on_track, 10)
        self.create_timer(STEP_NS * 1e-9, self.tick)

    def tick(self) -> None:
        self.step(self.get_clock().now().nanoseconds)

    def step(self, now: int) -> None:
        self._now, frame = now, self.rig.step(now, self.world_time(now))
        self._attitudes.publish(_attitude_message(now, "gimbal_base", self.rig.report))
        if isinstance(self.world, AerialWorld) and self._steps % ODOMETRY_STEPS == 0:
            self._publish_pose(self.world, self.world_time(now))
        self._steps += 1
        if self.world.scenario.turn_rate:
            self._headings.publish(_attitude_message(now, "map", Attitude(self.rig.heading, 0)))
        if frame is not None:
            self.deliver(frame, self.world.picture(frame.time, frame.attitude))

    def _publish_pose(self, world: AerialWorld, time: float) -> None:
        """As mavros would."""
        stamp, (position, quaternion) = time_message(self._now), world.sensors.pose(time, world.aircraft.pose(time))
        odometry = Odometry(header=Header(stamp=stamp, frame_id="map"), child_frame_id="base_link")
        pose = odometry.pose.pose
        pose.position, pose.orientation = filled(Point, position), filled(Quaternion, quaternion)
        self._odometries.publish(odometry)
        if self._steps % FIX_STEPS == 0:
            status = NavSatStatus(status=NavSatStatus.STATUS_FIX, service=NavSatStatus.SERVICE_GPS)
            fix = NavSatFix(header=Header(stamp=stamp, frame_id="base_link"), status=status)
            fix.latitude, fix.longitude, fix.altitude = moved(ORIGIN, np.array(position))
            self._fixes.publish(fix)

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
        self._images.publish(image_message(header, picture))

    def on_rates(self, message: TwistStamped) -> None:
        rates = Rates.from_ros_axes(message.twist.angular.y, message.twist.angular.z)
        self.rig.gimbal.command = Rates(*np.nan_to_num(rates).tolist())

    def on_track(self, track: Track) -> None:
        if self.started is None and track.state == Track.TRACKING:
            self.started = self._now


def _attitude_message(stamp: int, frame_id: str, attitude: Attitude) -> QuaternionStamped:
    quaternion = filled(Quaternion, attitude.quaternion())
    return QuaternionStamped(header=Header(stamp=time_message(stamp), frame_id=frame_id), quaternion=quaternion)


if __name__ == "__main__":
    run(SimulatorNode, publishes_images=True)
