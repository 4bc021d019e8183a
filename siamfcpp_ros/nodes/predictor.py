"""Publishes where the target is now, at a steady rate, and what it has learnt about the camera."""

import dataclasses
import functools
import math

from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import Quaternion, QuaternionStamped
from nav_msgs.msg import Odometry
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
from siamfcpp_ros.live.health import warn
from siamfcpp_ros.nodes.common.messages import stamp_of
from siamfcpp_ros.nodes.common.parameters import declare, declare_settings
from siamfcpp_ros.nodes.common.running import run, steady_timer
from siamfcpp_ros.nodes.common.status import diagnose, status

UNKNOWN = TargetPrediction(math.nan, math.nan, math.nan, math.nan, math.nan, math.nan, False)
WITH_BOX = (State.TRACKING, State.COASTING)
ESTIMATE_PERIOD = 0.2
NO_BEARING = "track has no bearing, so prediction waits until the lens is learnt: give camera_info or horizontal_fov"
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
        # The executor serves ready subscriptions in this order, and a frame's lens must be known before its bearings.
        listen = functools.partial(self.create_subscription, qos_profile=qos_profile_sensor_data)
        listen(msg.PictureMotion, "track/picture_motion", self._on_picture)
        listen(msg.Track, "track", self._on_track)
        listen(QuaternionStamped, HEADING, lambda nose: self._on_attitude(HEADING, nose.header, nose.quaternion))
        listen(Odometry, POSE, lambda pose: self._on_attitude(POSE, pose.header, pose.pose.pose.orientation))
        listen(QuaternionStamped, GIMBAL, lambda aim: self._on_attitude(GIMBAL, aim.header, aim.quaternion))
        # Simulated time may pause, and the system's may be set back; the watchdog must bite regardless.
        self._watchdog = steady_timer(self, self._timeout, self._on_silence)
        self._ticks = steady_timer(self, 1 / self.predictor.settings.rate, self._tick)
        steady_timer(self, ESTIMATE_PERIOD, self._publish_estimate)
        self._publish_diagnostics = diagnose(self, self._check)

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
            camera.see_picture(stamp_of(self, message.header) * 1e-9 - self._camera_delay, report)
        if camera.freeze.frozen and not was_frozen:
            self._publish_estimate()
            self._publish_diagnostics()

    def _on_track(self, track: msg.Track) -> None:
        now = self.get_clock().now()
        self._track, self._silent = track, False
        self._watchdog.reset()
        stamp = stamp_of(self, track.header, track.latency) * 1e-9 - self._camera_delay
        state = State(track.state) if track.state in WITH_BOX else State.LOST
        offset = track.offset_x * track.image_width / 2, track.offset_y * track.image_height / 2
        self.predictor.see(Observation(stamp, state, track.target_id, track.azimuth, track.elevation, offset))
        if state is State.LOST:
            self.act(None, now)
        elif not math.isfinite(track.azimuth):
            warn(NO_BEARING)
        elif self.predictor.is_stale(seconds(now)):
            ages = f"{seconds(now) - stamp:.3f} s old, outside -{CLOCK_SLACK:g} to {self.predictor.settings.max_age:g}"
            warn(f"frames are {ages} (max_age), so nothing is predicted. Is the camera on this node's clock?", "age")

    def _on_attitude(self, topic: str, header: Header, q: Quaternion) -> None:
        stamp, attitude = stamp_of(self, header) * 1e-9, Attitude.from_quaternion((q.x, q.y, q.z, q.w))
        age = seconds(self.get_clock().now()) - stamp
        if attitude is None or abs(age) >= 1:
            warn(f"{topic} is ignored: it is {f'{age:.1f} s old' if attitude else 'not a unit quaternion'}", topic)
        elif topic == GIMBAL:
            self.predictor.pointing.reported(stamp, attitude)
        else:
            self.predictor.pointing.heading.reported(stamp, attitude.heading(), topic)

    def _on_silence(self) -> None:
        self._silent = True
        self._watchdog.cancel()
        if self._predicting:
            warn(f"no track for {self._timeout:g} s, so prediction has stopped")
        self.act(None, self.get_clock().now())

    def _publish_estimate(self) -> None:
        learnt = self.predictor.camera.learnt()
        learnt = dataclasses.replace(learnt, delay=learnt.delay + self._camera_delay)
        self._estimates.publish(msg.CameraEstimate(header=self._picture_header, **vars(learnt)))

    def _check(self) -> list[DiagnosticStatus]:
        trouble, values = self.health()
        if trouble:
            warn(trouble)
        known = self.predictor.camera.belief.certainty is Certainty.KNOWN
        usual = "the delay and the lens are known" if known else "learning the delay and the lens"
        return [status("pointing", not trouble, trouble or usual, **values)]


def seconds(time: Time) -> float:
    return time.nanoseconds * 1e-9


if __name__ == "__main__":
    run(PredictorNode)
