"""Turns the prediction into a gimbal's yaw and pitch rates. It is the predictor too, so run one or the other."""

import dataclasses
import math
import time

from geometry_msgs.msg import TwistStamped
from rclpy.duration import Duration
from rclpy.time import Time

from siamfcpp_ros.control.follower import FollowerSettings, follow
from siamfcpp_ros.control.prediction import TargetPrediction
from siamfcpp_ros.geometry.attitude import STILL, Rates
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.nodes.predictor import PredictorNode, seconds

STOP_FOR = 1.0  # seconds of zero rates, after which the topic is left to a joystick


class FollowerNode(PredictorNode):
    def __init__(self) -> None:
        super().__init__("follower")
        usual, angle, pointing = FollowerSettings(), self.declare_angle, self.predictor.pointing
        self._settings = FollowerSettings(
            declare(self, "gain", usual.gain, "Degrees a second for each degree of error.", 0.1, 20, live=True),
            Rates(
                angle("max_yaw_rate", usual.max_rates.yaw, "Degrees a second.", 0, 720),
                angle("max_pitch_rate", usual.max_rates.pitch, "Degrees a second.", 0, 720),
            ),
            (
                angle("min_yaw", usual.yaw_limits[0], "Degrees, right positive. -180 to 180 is no limit.", -180, 180),
                angle("max_yaw", usual.yaw_limits[1], "Degrees, right positive. -180 to 180 is no limit.", -180, 180),
            ),
            (
                angle("min_pitch", usual.pitch_limits[0], "Degrees, up positive.", -90, 90),
                angle("max_pitch", usual.pitch_limits[1], "Degrees, up positive.", -90, 90),
            ),
        )
        pointing.lag = declare(self, "gimbal_lag", pointing.lag, "Seconds to reach 63% of a commanded rate.", 0, 1)
        self._followed_at = self._measured_at = -math.inf
        self._moving = False
        self._rates = self.create_publisher(TwistStamped, "gimbal/rates", 10)

    def act(self, target: TargetPrediction | None, now: Time) -> None:
        moment = time.monotonic()
        if target is not None:
            settings = dataclasses.replace(self._settings, gain=self.get_parameter("gain").value)
            self._command(follow(target, self.predictor.pointing.at_rest(seconds(now)), settings), now)
            # The MAVLink node asks for the attitude only once the gimbal is wanted, so give that a moment.
            if target.attitude_measured or moment - self._followed_at > STOP_FOR:
                self._measured_at = moment
            elif moment - self._measured_at > 2:
                self.get_logger().warning(
                    "no gimbal/attitude: following more gently, and counting angle limits from where this node began",
                    once=True,
                )
            self._followed_at = moment
        elif moment - self._followed_at < STOP_FOR or self._moving:
            self._command(STILL, now)
        super().act(target, now)

    def destroy_node(self) -> None:
        self._command(STILL, self.get_clock().now())
        self._rates.wait_for_all_acked(Duration(seconds=0.5))
        super().destroy_node()

    def _command(self, rates: Rates, now: Time) -> None:
        message = TwistStamped()
        message.header.stamp, message.header.frame_id = now.to_msg(), "gimbal"
        message.twist.angular.y, message.twist.angular.z = rates.about_ros_axes()
        self._rates.publish(message)
        self._moving = rates != STILL
        self.predictor.pointing.commanded(seconds(now), rates)


def main() -> None:
    run(FollowerNode)


if __name__ == "__main__":
    main()
