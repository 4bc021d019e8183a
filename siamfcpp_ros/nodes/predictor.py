"""Publishes where the target is now, at a steady rate."""

import dataclasses
import math

from geometry_msgs.msg import QuaternionStamped
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time

from siamfcpp_ros import msg
from siamfcpp_ros.control.pointing import Pointing
from siamfcpp_ros.control.prediction import Observation, Predictor, PredictorSettings, TargetPrediction
from siamfcpp_ros.estimate import State
from siamfcpp_ros.geometry.attitude import Attitude
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.nodes.common.running import run

UNKNOWN = TargetPrediction(math.nan, math.nan, math.nan, math.nan, math.nan, math.nan, False)
WITH_BOX = (State.TRACKING, State.COASTING)


class PredictorNode(Node):
    def __init__(self, name: str = "predictor") -> None:
        super().__init__(name)
        usual = PredictorSettings()
        settings = PredictorSettings(
            self.declare_angle("bearing_noise", usual.bearing_noise, "The jitter of a bearing, degrees.", 0.001, 5),
            self.declare_angle("agility", usual.agility, "The target's usual acceleration, degrees/s².", 0.1, 500),
            declare(self, "max_age", usual.max_age, "Seconds after exposure at which a frame is stale.", 0.05, 3),
        )
        self._camera_delay = declare(self, "camera_delay", 0.0, "Seconds from exposure to a frame's stamp.", 0, 2)
        self._rate = declare(self, "rate", 50.0, "Messages a second.", 10, 500, live=True)
        self._timeout = declare(self, "timeout", 0.15, "Seconds without `track` that end the prediction.", 0.02, 5)
        self.predictor = Predictor(Pointing(), settings)
        self._track = msg.Track()
        self._silent = True
        self._predicting = False
        self._predictions = self.create_publisher(msg.Prediction, "track/prediction", 10)
        self.create_subscription(msg.Track, "track", self._on_track, qos_profile_sensor_data)
        self.create_subscription(QuaternionStamped, "gimbal/attitude", self._on_attitude, qos_profile_sensor_data)
        # Simulated time may pause, and the system's may be set back; the watchdog must bite regardless.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._watchdog = self.create_timer(self._timeout, self._on_silence, clock=steady)
        self._ticks = self.create_timer(1 / self._rate, self._tick, clock=steady)

    def declare_angle(self, name: str, default: float, description: str, low: float, high: float) -> float:
        """Users give degrees; `default` and the result are radians."""
        return math.radians(declare(self, name, round(math.degrees(default), 9), description, low, high))

    def act(self, target: TargetPrediction | None, now: Time) -> None:
        """Called for every prediction, and for every tick without one."""
        if target is None and not self._predicting:
            return
        self._predicting = target is not None
        ended = target is None and self._track.state in WITH_BOX and (self._silent or self._is_stale(now))
        state = State.NO_CAMERA if ended else self._track.state
        fields = dataclasses.asdict(target or UNKNOWN)
        message = msg.Prediction(state=int(state), target_id=self._track.target_id, **fields)
        message.header.stamp, message.header.frame_id = now.to_msg(), self._track.header.frame_id
        self._predictions.publish(message)

    def _is_stale(self, now: Time) -> bool:
        return self.predictor.is_stale(seconds(now))

    def _tick(self) -> None:
        if (rate := self.get_parameter("rate").value) != self._rate:
            self._rate, self._ticks.timer_period_ns = rate, round(1e9 / rate)
        now = self.get_clock().now()
        self.act(None if self._silent else self.predictor.predict(seconds(now)), now)

    def _on_track(self, track: msg.Track) -> None:
        now = self.get_clock().now()
        self._track, self._silent = track, False
        self._watchdog.reset()
        arrived = seconds(now) - (track.latency if math.isfinite(track.latency) else 0)
        stamp = (seconds(Time.from_msg(track.header.stamp)) or arrived) - self._camera_delay
        state = State(track.state) if track.state in WITH_BOX else State.LOST
        self.predictor.see(Observation(stamp, state, track.target_id, track.azimuth, track.elevation))
        if state is State.LOST:
            if self._predicting:
                self.act(None, now)
        elif not math.isfinite(track.azimuth):
            self.get_logger().warning(
                "track has no bearing, so nothing is predicted: the tracker needs camera_info or horizontal_fov",
                throttle_duration_sec=10,
            )
        elif self._is_stale(now):
            self.get_logger().warning(
                f"frames are {seconds(now) - stamp:.3f} s old, outside 0 to max_age "
                f"({self.predictor.settings.max_age:g}), so nothing is predicted. Is the camera on this node's clock?",
                throttle_duration_sec=10,
            )

    def _on_attitude(self, message: QuaternionStamped) -> None:
        now, q = seconds(self.get_clock().now()), message.quaternion
        stamp = seconds(Time.from_msg(message.header.stamp)) or now
        attitude = Attitude.from_quaternion((q.x, q.y, q.z, q.w))
        if attitude is not None and abs(now - stamp) < 1:
            self.predictor.pointing.reported(stamp, attitude)
        else:
            fault = f"{now - stamp:.1f} s old" if attitude else "not a unit quaternion"
            self.get_logger().warning(f"gimbal/attitude is ignored: it is {fault}", throttle_duration_sec=10)

    def _on_silence(self) -> None:
        self._silent = True
        self._watchdog.cancel()
        if self._predicting:
            self.act(None, self.get_clock().now())
            self.get_logger().warning(
                f"no track for {self._timeout:g} s, so prediction has stopped", throttle_duration_sec=10
            )


def seconds(time: Time) -> float:
    return time.nanoseconds * 1e-9


def main() -> None:
    run(PredictorNode)


if __name__ == "__main__":
    main()
