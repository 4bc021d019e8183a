"""Turns the prediction into a gimbal's yaw and pitch rates. It is the predictor too, so run one or the other."""

import math
import time

from geometry_msgs.msg import TwistStamped
from rcl_interfaces.msg import SetParametersResult
from rclpy.duration import Duration
from rclpy.parameter import Parameter
from rclpy.time import Time
from std_msgs.msg import Bool

from siamfcpp_ros.control.follower import Follower, FollowerSettings
from siamfcpp_ros.control.prediction import TargetPrediction
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.geometry.attitude import STILL, Rates
from siamfcpp_ros.nodes.common.messages import LATCHED
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.nodes.predictor import PredictorNode, seconds

STOP_FOR = 1.0  # seconds of zero rates, after which the topic is left to a joystick
ANGLES = ("max_yaw_rate", "max_pitch_rate", "min_yaw", "max_yaw", "min_pitch", "max_pitch")


class FollowerNode(PredictorNode):
    def __init__(self) -> None:
        super().__init__("follower")
        usual, angle, pointing = FollowerSettings(), self.declare_angle, self.predictor.pointing
        declare(self, "gain", usual.gain, "Degrees a second for each degree of error.", 0.1, 20, live=True)
        declare(self, "gimbal_lag", pointing.lag, "Seconds to reach 63% of a commanded rate.", 0, 1, live=True)
        angle("max_yaw_rate", usual.max_rates.yaw, "Degrees a second.", 0, 720)
        angle("max_pitch_rate", usual.max_rates.pitch, "Degrees a second.", 0, 720)
        angle("min_yaw", usual.yaw_limits[0], "Degrees from the nose, right positive.", -180, 180)
        angle("max_yaw", usual.yaw_limits[1], "Degrees from the nose, right positive.", -180, 180)
        angle("min_pitch", usual.pitch_limits[0], "Degrees, up positive.", -90, 90)
        angle("max_pitch", usual.pitch_limits[1], "Degrees, up positive.", -90, 90)
        self._follower = Follower(self.predictor, self._settings([]))
        self.add_on_set_parameters_callback(self._check_limits)
        self._followed_at = self._measured_at = -math.inf
        self._moving = False
        self._rates = self.create_publisher(TwistStamped, "gimbal/rates", 10)
        self.create_subscription(Bool, "gimbal/yaw_lock", self._on_yaw_lock, LATCHED)
        self.create_subscription(Bool, "gimbal/steering", self._on_steering, LATCHED)

    def read_parameters(self) -> None:
        super().read_parameters()
        self._follower.settings = self._settings([])
        self.predictor.pointing.state_lag(self.get_parameter("gimbal_lag").value)

    def act(self, target: TargetPrediction | None, now: Time) -> None:
        moment, rates = time.monotonic(), self._follower.rates(target, seconds(now))
        if target is not None:
            self._command(rates, now)
            # The MAVLink node asks for the attitude only once the gimbal is wanted, so give that a moment.
            if target.attitude_measured or moment - self._followed_at > STOP_FOR:
                self._measured_at = moment
            elif moment - self._measured_at > 2:
                self.get_logger().warning(
                    "no gimbal/attitude, or it repeats one value: reckoning it from the commands, at a lower gain",
                    once=True,
                )
            self._followed_at = moment
        elif moment - self._followed_at < STOP_FOR or self._moving:
            self._command(STILL, now)
        super().act(target, now)

    def trouble(self) -> str:
        follower = self._follower
        if follower.guard.share < 1 and not self.predictor.camera.freeze.stalled:
            return "the gimbal was swinging, so the gain is lowered"
        return super().trouble() or ("the gimbal is at an angle limit or its yaw stop" if follower.at_limit else "")

    def readings(self) -> dict[str, object]:
        follower, pointing = self._follower, self.predictor.pointing
        known = 1.0 if pointing.response_known else math.nan
        return {
            **super().readings(),
            "gain": f"{follower.gain:.2f}",
            "swings": follower.guard.swings,
            "gimbal_dead_time_s": f"{known * pointing.dead_time:.2f}",
            "gimbal_lag_s": f"{known * pointing.lag:.2f}",
        }

    def destroy_node(self) -> None:
        self._command(STILL, self.get_clock().now())
        self._rates.wait_for_all_acked(Duration(seconds=0.5))
        super().destroy_node()

    def _settings(self, changes: list[Parameter]) -> FollowerSettings:
        values = {each.name: each.value for each in (*self.get_parameters(["gain", *ANGLES]), *changes)}
        yaw_rate, pitch_rate, min_yaw, max_yaw, min_pitch, max_pitch = (math.radians(values[name]) for name in ANGLES)
        return FollowerSettings(values["gain"], Rates(yaw_rate, pitch_rate), (min_yaw, max_yaw), (min_pitch, max_pitch))

    def _check_limits(self, changes: list[Parameter]) -> SetParametersResult:
        """Each parameter's own check refuses what is not a number."""
        try:
            self._settings([each for each in changes if isinstance(each.value, int | float)])
        except UserError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _on_yaw_lock(self, message: Bool) -> None:
        self.predictor.pointing.heading.locked = message.data

    def _on_steering(self, message: Bool) -> None:
        self._follower.steering = message.data

    def _command(self, rates: Rates, now: Time) -> None:
        message = TwistStamped()
        message.header.stamp, message.header.frame_id = now.to_msg(), "gimbal"
        message.twist.angular.y, message.twist.angular.z = map(float, rates.about_ros_axes())
        self._rates.publish(message)
        self._moving = rates != STILL


def main() -> None:
    run(FollowerNode)


if __name__ == "__main__":
    main()
