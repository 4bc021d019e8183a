"""Turns the prediction into a gimbal's yaw and pitch rates. It is the predictor too, so run one or the other."""

import math
import time

from geometry_msgs.msg import TwistStamped
from rclpy.duration import Duration
from rclpy.time import Time
from std_msgs.msg import Bool

from siamfcpp_ros.control.follower import Follower, FollowerSettings
from siamfcpp_ros.control.prediction import TargetPrediction
from siamfcpp_ros.geometry.attitude import STILL, Rates
from siamfcpp_ros.nodes.common.messages import LATCHED
from siamfcpp_ros.nodes.common.parameters import declare_settings
from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.nodes.predictor import PredictorNode, seconds

STOP_FOR = 1.0  # seconds of zero rates, after which the topic is left to a joystick
RECKONING = "no gimbal/attitude, or it repeats one value: reckoning it from the commands, at a lower gain"


class FollowerNode(PredictorNode):
    def __init__(self) -> None:
        super().__init__("follower")
        self._follower = follower = Follower(self.predictor, FollowerSettings())
        follower.change(declare_settings(self, follower.settings, on_change=follower.change))
        self._followed_at = self._measured_at = -math.inf
        self._moving, heading = False, self.predictor.pointing.heading
        self._rates = self.create_publisher(TwistStamped, "gimbal/rates", 10)
        self.create_subscription(Bool, "gimbal/yaw_lock", lambda on: setattr(heading, "locked", on.data), LATCHED)
        self.create_subscription(Bool, "gimbal/steering", lambda on: setattr(follower, "steering", on.data), LATCHED)

    def act(self, target: TargetPrediction | None, now: Time) -> None:
        moment, rates = time.monotonic(), self._follower.rates(target, seconds(now))
        if target is not None:
            self._command(rates, now)
            # The MAVLink node asks for the attitude only once the gimbal is wanted, so give that a moment.
            if target.attitude_measured or moment - self._followed_at > STOP_FOR:
                self._measured_at = moment
            elif moment - self._measured_at > 2:
                self.get_logger().warning(RECKONING, once=True)
            self._followed_at = moment
        elif moment - self._followed_at < STOP_FOR or self._moving:
            self._command(STILL, now)
        super().act(target, now)

    def health(self) -> tuple[str, dict[str, object]]:
        (trouble, values), follower, pointing = super().health(), self._follower, self.predictor.pointing
        if follower.guard.share < 1 and not self.predictor.camera.freeze.stalled:
            trouble = "the gimbal was swinging, so the gain is lowered"
        dead_time, lag = (pointing.dead_time, pointing.lag) if pointing.response_known else (math.nan, math.nan)
        values |= {"gain": f"{follower.gain:.2f}", "swings": follower.guard.swings}
        values |= {"gimbal_dead_time_s": f"{dead_time:.2f}", "gimbal_lag_s": f"{lag:.2f}"}
        return trouble or ("the gimbal is at an angle limit or its yaw stop" if follower.at_limit else ""), values

    def destroy_node(self) -> None:
        self._command(STILL, self.get_clock().now())
        self._rates.wait_for_all_acked(Duration(seconds=0.5))
        super().destroy_node()

    def _command(self, rates: Rates, now: Time) -> None:
        message = TwistStamped()
        message.header.stamp, message.header.frame_id = now.to_msg(), "gimbal"
        message.twist.angular.y, message.twist.angular.z = map(float, rates.about_ros_axes())
        self._rates.publish(message)
        self._moving = rates != STILL


if __name__ == "__main__":
    run(FollowerNode)
