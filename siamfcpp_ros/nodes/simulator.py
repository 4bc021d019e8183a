"""A simulated gimbal camera over a vehicle, which sets off once it is tracked."""

import math
from collections import deque

import numpy as np
from geometry_msgs.msg import Quaternion, QuaternionStamped, TwistStamped
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from siamfcpp_ros.geometry.attitude import Attitude, Rates
from siamfcpp_ros.msg import Track
from siamfcpp_ros.nodes.common.dds import use_shared_memory
from siamfcpp_ros.nodes.common.messages import time_message
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.simulation.gimbal import Gimbal, Scenario, World

STEP_NS = 10_000_000
SEED, HIDDEN_AT = 3, 9.1  # a path that crosses the trees at speed, and not before


class SimulatorNode(Node):
    """Times are nanoseconds on the clock that `step` is given."""

    def __init__(self) -> None:
        super().__init__("simulator")
        usual = Scenario()
        scenario = Scenario(
            latency=declare(self, "latency", usual.latency, "Seconds from exposure to delivery.", 0, 2),
            lag=declare(self, "lag", usual.lag, "Seconds to reach 63% of a commanded rate.", 0, 2),
            speed=math.radians(declare(self, "speed", 20.0, "The vehicle's highest, degrees a second.", 0, 40)),
            shake=math.radians(declare(self, "shake", 0.15, "RMS on each axis, degrees.", 0, 5)),
            hidden_at=HIDDEN_AT if declare(self, "occluder", True, "Trees hide a part of the path.") else None,
            seed=SEED,
        )
        self.world, self._gimbal = World(scenario), Gimbal(scenario)
        self.started: int | None = None
        self._now = self._exposure_due = 0
        self._exposures: deque[tuple[int, Attitude]] = deque()
        self._images = self.create_publisher(Image, "image", 2)
        self._infos = self.create_publisher(CameraInfo, "camera_info", 2)
        self._attitudes = self.create_publisher(QuaternionStamped, "gimbal/attitude", 10)
        self.create_subscription(TwistStamped, "gimbal/rates", self.on_rates, 1)
        self.create_subscription(Track, "track", self.on_track, 10)
        self.create_timer(STEP_NS * 1e-9, self.tick)

    def tick(self) -> None:
        self.step(self.get_clock().now().nanoseconds)

    def step(self, now: int) -> None:
        scenario = self.world.scenario
        self._gimbal.advance(min(max(now - self._now, 0) * 1e-9, 1))
        self._now, attitude = now, self._gimbal.attitude
        quaternion = Quaternion(**dict(zip("xyzw", attitude.quaternion(), strict=True)))
        header = Header(stamp=time_message(now), frame_id="gimbal_base")
        self._attitudes.publish(QuaternionStamped(header=header, quaternion=quaternion))
        if now >= self._exposure_due:
            self._exposure_due = max(self._exposure_due + round(1e9 / scenario.fps), now)
            self._exposures.append((now, attitude))
        if self._exposures and now - self._exposures[0][0] >= round(scenario.latency * 1e9):
            stamp, attitude = self._exposures.popleft()
            self.deliver(stamp, attitude, self.world.picture(self.world_time(stamp), attitude))

    def world_time(self, stamp: int) -> float:
        return 0.0 if self.started is None else max(stamp - self.started, 0) * 1e-9

    def deliver(self, stamp: int, attitude: Attitude, picture: np.ndarray) -> None:
        header = Header(stamp=time_message(stamp), frame_id="camera_optical_frame")
        (width, height), (focal, _), (x, y) = self.world.lens.size, self.world.lens.focal, self.world.lens.centre
        info = CameraInfo(header=header, width=width, height=height, distortion_model="plumb_bob", d=[0.0] * 5)
        info.k, info.r = np.array([focal, 0, x, 0, focal, y, 0, 0, 1]), np.eye(3).ravel()
        info.p = np.array([focal, 0, x, 0, 0, focal, y, 0, 0, 0, 1, 0])
        self._infos.publish(info)
        image = Image(header=header, width=width, height=height, step=3 * width, encoding="bgr8")
        image.data.frombytes(picture.tobytes())
        self._images.publish(image)

    def on_rates(self, message: TwistStamped) -> None:
        rates = Rates.from_ros_axes(message.twist.angular.y, message.twist.angular.z)
        self._gimbal.command = Rates(*np.nan_to_num(rates).tolist())

    def on_track(self, track: Track) -> None:
        if self.started is None and track.state == Track.TRACKING:
            self.started = self._now


def main() -> None:
    use_shared_memory()
    run(SimulatorNode)


if __name__ == "__main__":
    main()
