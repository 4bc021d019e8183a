"""Publishes where the target is now, at a steady rate, and what it has learnt about the camera."""

import dataclasses
import functools
import math

from geometry_msgs.msg import Quaternion, QuaternionStamped
from nav_msgs.msg import Odometry
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from std_msgs.msg import Header
from threadpoolctl import threadpool_limits

from siamfcpp_ros import msg
from siamfcpp_ros.camera.fitting import Certainty
from siamfcpp_ros.camera.reports import PictureReport
from siamfcpp_ros.control.prediction import CLOCK_SLACK, Observation, Predictor, PredictorSettings, TargetPrediction
from siamfcpp_ros.estimate import State
from siamfcpp_ros.geometry.attitude import Attitude
from siamfcpp_ros.nodes.common.parameters import declare, declare_settings
from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.nodes.common.status import Status

UNKNOWN = TargetPrediction(math.nan, math.nan, math.nan, math.nan, math.nan, math.nan, False)
WITH_BOX = (State.TRACKING, State.COASTING)
ESTIMATE_PERIOD, DIAGNOSTICS_PERIOD = 0.2, 1.0
GIMBAL, HEADING, POSE = "gimbal/attitude", "vehicle/attitude", "vehicle/odometry"


class PredictorNode(Node):
    def __init__(self, name: str = "predictor") -> None:
        super().__init__(name)
        # On a busy processor, BLAS threads that wait for each other stretch a fit from milliseconds to a second.
        threadpool_limits(1, "blas")
        self._camera_delay = declare(self, "camera_delay", 0.0, "Seconds from exposure to a frame's stamp.", 0, 2)
        self._timeout = declare(self, "timeout", 0.15, "Seconds without `track` that end the prediction.", 0.02, 5)
        self.predictor = Predictor(declare_settings(self, PredictorSettings(), on_change=self._change))
        self._track, self._picture_header = msg.Track(), Header()
        self._silent, self._predicting = True, False
        self._predictions = self.create_publisher(msg.Prediction, "track/prediction", 10)
        self._estimates = self.create_publisher(msg.CameraEstimate, "track/camera_estimate", 10)
        self.status = Status(self, "pointing")
        # The executor serves ready subscriptions in this order, and a frame's lens must be known before its bearings.
        listen = functools.partial(self.create_subscription, qos_profile=qos_profile_sensor_data)
        listen(msg.PictureMotion, "track/picture_motion", self._on_picture)
        listen(msg.Track, "track", self._on_track)
        listen(QuaternionStamped, HEADING, lambda nose: self._on_attitude(HEADING, nose.header, nose.quaternion))
        listen(Odometry, POSE, lambda pose: self._on_attitude(POSE, pose.header, pose.pose.pose.orientation))
        listen(QuaternionStamped, GIMBAL, lambda aim: self._on_attitude(GIMBAL, aim.header, aim.quaternion))
        # Simulated time may pause, and the system's may be set back; the watchdog must bite regardless.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._watchdog = self.create_timer(self._timeout, self._on_silence, clock=steady)
        self._ticks = self.create_timer(1 / self.predictor.settings.rate, self._tick, clock=steady)
        self.create_timer(ESTIMATE_PERIOD, self._publish_estimate, clock=steady)
        self.create_timer(DIAGNOSTICS_PERIOD, self._publish_diagnostics, clock=steady)

    def act(self, target: TargetPrediction | None, now: Time) -> None:
        """Called for every prediction, and for every tick without one."""
        if not self.predictor.has_lens:
            target = None
        if target is None and not self._predicting:
            return
        self._predicting = target is not None
        unusable = self._silent or self.predictor.camera.freeze.stalled or self.predictor.is_stale(seconds(now))
        state = State.NO_CAMERA if target is None and self._track.state in WITH_BOX and unusable else self._track.state
        fields = {name: value for name, value in vars(target or UNKNOWN).items() if name != "acceleration"}
        message = msg.Prediction(state=int(state), target_id=self._track.target_id, **fields)
        message.header.stamp, message.header.frame_id = now.to_msg(), self._track.header.frame_id
        self._predictions.publish(message)

    def health(self) -> tuple[str, dict[str, object]]:
        """What is wrong just now, if anything, and the values for /diagnostics."""
        camera, pointing, now = self.predictor.camera, self.predictor.pointing, seconds(self.get_clock().now())
        reports = {"attitude_measured": pointing.is_measured(now), "heading_known": pointing.heading.is_known(now)}
        return camera.trouble, camera.readings(self._camera_delay) | reports

    def _change(self, settings: PredictorSettings) -> None:
        self.predictor.settings, self._ticks.timer_period_ns = settings, round(1e9 / settings.rate)

    def _tick(self) -> None:
        now = self.get_clock().now()
        self.predictor.pointing.advance(seconds(now))
        self.act(None if self._silent else self.predictor.predict(seconds(now)), now)

    def _on_picture(self, message: msg.PictureMotion) -> None:
        camera, self._picture_header = self.predictor.camera, message.header
        was_frozen = camera.freeze.frozen
        report = PictureReport(*(getattr(message, field.name) for field in dataclasses.fields(PictureReport)))
        if report.image_width:
            camera.see_picture(self._stamp(message.header) - self._camera_delay, report)
        if camera.freeze.frozen and not was_frozen:
            self._publish_estimate()
            self._publish_diagnostics()

    def _on_track(self, track: msg.Track) -> None:
        now = self.get_clock().now()
        self._track, self._silent = track, False
        self._watchdog.reset()
        stamp = self._stamp(track.header, track.latency if math.isfinite(track.latency) else 0) - self._camera_delay
        state = State(track.state) if track.state in WITH_BOX else State.LOST
        offset = track.offset_x * track.image_width / 2, track.offset_y * track.image_height / 2
        self.predictor.see(Observation(stamp, state, track.target_id, track.azimuth, track.elevation, offset))
        if state is State.LOST:
            self.act(None, now)
        elif not math.isfinite(track.azimuth):
            self.status.warn(
                "track has no bearing, so nothing is predicted until the lens is learnt from the gimbal's motion: "
                "give the tracker camera_info or horizontal_fov"
            )
        elif self.predictor.is_stale(seconds(now)):
            self.get_logger().warning(
                f"frames are {seconds(now) - stamp:.3f} s old, outside -{CLOCK_SLACK:g} to max_age "
                f"({self.predictor.settings.max_age:g}), so nothing is predicted. Is the camera on this node's clock?",
                throttle_duration_sec=10,
            )

    def _on_attitude(self, topic: str, header: Header, q: Quaternion) -> None:
        stamp, attitude = self._stamp(header), Attitude.from_quaternion((q.x, q.y, q.z, q.w))
        age = seconds(self.get_clock().now()) - stamp
        if attitude is None or abs(age) >= 1:
            fault = f"{age:.1f} s old" if attitude else "not a unit quaternion"
            self.get_logger().warning(f"{topic} is ignored: it is {fault}", throttle_duration_sec=10)
        elif topic == GIMBAL:
            self.predictor.pointing.reported(stamp, attitude)
        else:
            self.predictor.pointing.heading.reported(stamp, attitude.heading(), topic)

    def _stamp(self, header: Header, waited: float = 0.0) -> float:
        """An unstamped message counts from its arrival."""
        return header.stamp.sec + header.stamp.nanosec * 1e-9 or seconds(self.get_clock().now()) - waited

    def _on_silence(self) -> None:
        self._silent = True
        self._watchdog.cancel()
        if self._predicting:
            self.status.warn(f"no track for {self._timeout:g} s, so prediction has stopped")
        self.act(None, self.get_clock().now())

    def _publish_estimate(self) -> None:
        learnt = self.predictor.camera.learnt()
        learnt = dataclasses.replace(learnt, delay=learnt.delay + self._camera_delay)
        self._estimates.publish(msg.CameraEstimate(header=self._picture_header, **vars(learnt)))

    def _publish_diagnostics(self) -> None:
        trouble, values = self.health()
        if trouble:
            self.status.warn(trouble)
        known = self.predictor.camera.belief.certainty is Certainty.KNOWN
        usual = "the delay and the lens are known" if known else "learning the delay and the lens"
        self.status.publish(trouble or usual, values, ok=not trouble)


def seconds(time: Time) -> float:
    return time.nanoseconds * 1e-9


if __name__ == "__main__":
    run(PredictorNode)
