"""Publishes where the target is now, at a steady rate, and what it has learnt about the camera."""

import dataclasses
import math

from geometry_msgs.msg import Quaternion, QuaternionStamped
from nav_msgs.msg import Odometry
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from std_msgs.msg import Header
from threadpoolctl import threadpool_limits

from siamfcpp_ros import msg
from siamfcpp_ros.camera.fitting import Certainty
from siamfcpp_ros.camera.reports import LensSource, PictureReport
from siamfcpp_ros.control.pointing import Pointing
from siamfcpp_ros.control.prediction import CLOCK_SLACK, Observation, Predictor, PredictorSettings, TargetPrediction
from siamfcpp_ros.estimate import State
from siamfcpp_ros.geometry.attitude import Attitude
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.nodes.common.status import Status

UNKNOWN = TargetPrediction(math.nan, math.nan, math.nan, math.nan, math.nan, math.nan, False)
WITH_BOX = (State.TRACKING, State.COASTING)
ESTIMATE_PERIOD, DIAGNOSTICS_PERIOD = 0.2, 1.0
FROZEN = "the picture is frozen: it stands still although the gimbal was told to turn"


class PredictorNode(Node):
    def __init__(self, name: str = "predictor") -> None:
        super().__init__(name)
        # On a busy processor, BLAS threads that wait for each other stretch a fit from milliseconds to a second.
        threadpool_limits(1, "blas")
        usual, angle = PredictorSettings(), self.declare_angle
        angle("bearing_noise", usual.bearing_noise, "The jitter of a bearing, degrees.", 0.001, 5)
        angle("agility", usual.agility, "The target's usual acceleration, degrees/s².", 0.1, 500)
        declare(self, "max_age", usual.max_age, "The age in seconds at which a frame is stale.", 0.05, 3, live=True)
        self._camera_delay = declare(self, "camera_delay", 0.0, "Seconds from exposure to a frame's stamp.", 0, 2)
        self._rate = declare(self, "rate", 50.0, "Messages a second.", 10, 500, live=True)
        self._timeout = declare(self, "timeout", 0.15, "Seconds without `track` that end the prediction.", 0.02, 5)
        self.predictor = Predictor(Pointing(), usual)
        self._track = msg.Track()
        self._picture_header = Header()
        self._silent = self._parameters_changed = True
        self._predicting = False
        self._heading_topic = ""
        self._predictions = self.create_publisher(msg.Prediction, "track/prediction", 10)
        self._estimates = self.create_publisher(msg.CameraEstimate, "track/camera_estimate", 10)
        self.status = Status(self, "pointing")
        # The executor serves ready subscriptions in this order, and a frame's lens must be known before its bearings.
        self.create_subscription(msg.PictureMotion, "track/picture_motion", self._on_picture, qos_profile_sensor_data)
        self.create_subscription(msg.Track, "track", self._on_track, qos_profile_sensor_data)
        self.create_subscription(QuaternionStamped, "vehicle/attitude", self._on_vehicle, qos_profile_sensor_data)
        self.create_subscription(Odometry, "vehicle/odometry", self._on_odometry, qos_profile_sensor_data)
        self.create_subscription(QuaternionStamped, "gimbal/attitude", self._on_attitude, qos_profile_sensor_data)
        # Simulated time may pause, and the system's may be set back; the watchdog must bite regardless.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._watchdog = self.create_timer(self._timeout, self._on_silence, clock=steady)
        self._ticks = self.create_timer(1 / self._rate, self._tick, clock=steady)
        self.create_timer(ESTIMATE_PERIOD, self._publish_estimate, clock=steady)
        self.create_timer(DIAGNOSTICS_PERIOD, self._publish_diagnostics, clock=steady)
        self.add_on_set_parameters_callback(self._on_parameters)

    def declare_angle(self, name: str, default: float, description: str, low: float, high: float) -> None:
        """Users give degrees, at any time; `default` is in radians."""
        declare(self, name, round(math.degrees(default), 9), description, low, high, live=True)

    def angle(self, name: str) -> float:
        return math.radians(self.get_parameter(name).value)

    def read_parameters(self) -> None:
        """Called at the first tick, and at the next one after any change."""
        max_age = self.get_parameter("max_age").value
        self.predictor.settings = PredictorSettings(self.angle("bearing_noise"), self.angle("agility"), max_age)
        if (rate := self.get_parameter("rate").value) != self._rate:
            self._rate, self._ticks.timer_period_ns = rate, round(1e9 / rate)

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

    def trouble(self) -> str:
        """What is wrong just now, if anything."""
        camera = self.predictor.camera
        if camera.freeze.stalled:
            return FROZEN
        if camera.refutes_lens and camera.learnt().lens_source == LensSource.CALIBRATED:
            return "camera_info does not match the picture's motion, so track's bearings are wrong: is the lens zoomed?"
        return ""

    def readings(self) -> dict[str, object]:
        """The values in /diagnostics."""
        camera, pointing, now = self.predictor.camera, self.predictor.pointing, seconds(self.get_clock().now())
        known = 1.0 if camera.belief.certainty else math.nan
        sized = known if camera.picture else math.nan
        return {
            "camera": camera.belief.certainty.name.lower(),
            "delay_s": f"{known * (self._camera_delay + camera.belief.delay):.3f}",
            "focal_length_px": f"{known * camera.stated_focal_length * camera.belief.zoom:.0f}",
            "horizontal_fov_deg": f"{sized * math.degrees(camera.view):.2f}",
            "zoom": f"{known * camera.belief.zoom if camera.has_stated_lens else math.nan:.2f}",
            "frozen": camera.freeze.stalled,
            "attitude_measured": pointing.is_measured(now),
            "heading_known": pointing.heading.is_known(now),
        }

    def _on_parameters(self, _: list) -> SetParametersResult:
        self._parameters_changed = True
        return SetParametersResult(successful=True)

    def _tick(self) -> None:
        if self._parameters_changed:
            self._parameters_changed = False
            self.read_parameters()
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

    def _on_attitude(self, message: QuaternionStamped) -> None:
        if report := self._report("gimbal/attitude", message.header, message.quaternion):
            self.predictor.pointing.reported(*report)

    def _on_vehicle(self, message: QuaternionStamped) -> None:
        self._on_heading("vehicle/attitude", message.header, message.quaternion)

    def _on_odometry(self, message: Odometry) -> None:
        self._on_heading("vehicle/odometry", message.header, message.pose.pose.orientation)

    def _on_heading(self, topic: str, header: Header, quaternion: Quaternion) -> None:
        """The first topic to be heard is kept while it lasts, as the two need not agree."""
        heading = self.predictor.pointing.heading
        if (report := self._report(topic, header, quaternion)) is None:
            return
        if topic == self._heading_topic or not heading.is_known(report[0]):
            self._heading_topic = topic
            heading.reported(report[0], report[1].heading())

    def _report(self, topic: str, header: Header, q: Quaternion) -> tuple[float, Attitude] | None:
        stamp, attitude = self._stamp(header), Attitude.from_quaternion((q.x, q.y, q.z, q.w))
        age = seconds(self.get_clock().now()) - stamp
        if attitude is not None and abs(age) < 1:
            return stamp, attitude
        fault = f"{age:.1f} s old" if attitude else "not a unit quaternion"
        self.get_logger().warning(f"{topic} is ignored: it is {fault}", throttle_duration_sec=10)
        return None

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
        trouble = self.trouble()
        if trouble:
            self.status.warn(trouble)
        known = self.predictor.camera.belief.certainty is Certainty.KNOWN
        usual = "the delay and the lens are known" if known else "learning the delay and the lens"
        self.status.publish(trouble or usual, self.readings(), ok=not trouble)


def seconds(time: Time) -> float:
    return time.nanoseconds * 1e-9


def main() -> None:
    run(PredictorNode)


if __name__ == "__main__":
    main()
