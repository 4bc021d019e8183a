"""A tracking camera to a ground station, and, if asked, the follower's link to a MAVLink gimbal."""

import math
import time
from pathlib import Path
from typing import Any

from geometry_msgs.msg import Quaternion, QuaternionStamped, TwistStamped
from rclpy.client import Client
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_srvs.srv import Trigger

from siamfcpp_ros.estimate import Box, State
from siamfcpp_ros.geometry.attitude import Rates
from siamfcpp_ros.mavlink.camera import Answer, Camera, View
from siamfcpp_ros.mavlink.gimbal import GimbalClient
from siamfcpp_ros.mavlink.link import FORMS, Link, read_key
from siamfcpp_ros.msg import Track
from siamfcpp_ros.nodes.common.messages import nanoseconds, time_message
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.srv import InitTarget

POLL = 0.01
NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)


class MavlinkNode(Node):
    def __init__(self) -> None:
        super().__init__("mavlink")
        endpoint = declare(self, "endpoint", "", f"{FORMS}. There is no default.")
        system = declare(self, "system_id", 1, "The aircraft's system id.", 1, 255)
        component = declare(self, "component_id", 100, "This camera's. Ground stations look at 100 to 105.", 7, 255)
        key_file = declare(self, "signing_key_file", "", "A passphrase or 64 hex digits. Empty turns signing off.")
        self._viewing_delay = declare(self, "viewing_delay", 0.0, "Seconds by which the pilot's video is late.", 0, 60)
        steer = declare(self, "steer_gimbal", False, "Take the gimbal and send it gimbal/rates.")
        manager = declare(self, "gimbal_manager", 1, "The gimbal manager's component, usually the autopilot.", 1, 255)
        device = declare(self, "gimbal_device", 0, "The gimbal's id, or 0 if there is only one.", 0, 255)

        self._link = Link(endpoint, system, component, read_key(Path(key_file)) if key_file else None)
        self._camera = Camera(self._link, self, time.monotonic())
        self._gimbal = GimbalClient(self._link, manager, device)
        self._newest = 0, 0.0  # a frame's stamp, and when it reached the tracker on this machine's clock
        self._init_target = self.create_client(InitTarget, "init_target")
        self._stop_tracking = self.create_client(Trigger, "stop_tracking")
        self._attitudes = self.create_publisher(QuaternionStamped, "gimbal/attitude", 10)
        self.create_subscription(Track, "track", self._on_track, NEWEST)
        if steer:
            self.create_subscription(TwistStamped, "gimbal/rates", self._on_rates, NEWEST)
        self.create_timer(POLL, self._poll, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def choose(self, box: Box, answer: Answer) -> bool:
        request = InitTarget.Request(**{name: float(value) for name, value in box._asdict().items()})
        if self._viewing_delay:
            # Counted from a frame's arrival, as the tracker counts it for clicks, so the camera's clock may be any.
            stamp_ns, arrived = self._newest
            if not stamp_ns:
                answer(False, "viewing_delay needs stamped images")
                return True
            seen = stamp_ns + round((time.monotonic() - self._viewing_delay - arrived) * 1e9)
            request.stamp = time_message(max(seen, 1))  # 0 would mean the newest
        return _call(self._init_target, request, answer)

    def stop(self, answer: Answer) -> bool:
        return _call(self._stop_tracking, Trigger.Request(), answer)

    def destroy_node(self) -> None:
        self._gimbal.release()
        self._link.close()
        super().destroy_node()

    def _poll(self) -> None:
        now, attitude = time.monotonic(), None
        for message in self._link.receive():
            self._camera.handle(message, now)
            attitude = self._gimbal.handle(message, now) or attitude
        if attitude is not None:
            report = QuaternionStamped(quaternion=Quaternion(**dict(zip("xyzw", attitude.quaternion(), strict=True))))
            report.header.stamp, report.header.frame_id = self.get_clock().now().to_msg(), "gimbal_base"
            self._attitudes.publish(report)
        self._gimbal.tick(now)
        self._camera.tick(now)

    def _on_track(self, track: Track) -> None:
        box, size = Box(track.x, track.y, track.width, track.height), (track.image_width, track.image_height)
        self._camera.see(View(State(track.state), track.target_id, box, size), time.monotonic())
        self._gimbal.see_target(track.target_id)
        if math.isfinite(track.latency):
            self._newest = nanoseconds(track.header.stamp), time.monotonic() - track.latency

    def _on_rates(self, message: TwistStamped) -> None:
        self._gimbal.steer(Rates.from_ros_axes(message.twist.angular.y, message.twist.angular.z), time.monotonic())


def _call(client: Client, request: Any, answer: Answer) -> bool:
    if not client.service_is_ready():
        return False
    client.call_async(request).add_done_callback(lambda done: answer(done.result().success, done.result().message))
    return True


def main() -> None:
    run(MavlinkNode)


if __name__ == "__main__":
    main()
