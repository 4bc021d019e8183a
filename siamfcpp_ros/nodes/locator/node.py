"""Publishes where the target stands on the ground, and how it moves."""

import functools
import math
import operator
import time

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PointStamped, QuaternionStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import NavSatFix, NavSatStatus, Range
from std_msgs.msg import String

from siamfcpp_ros.camera.lens import Lens
from siamfcpp_ros.camera.reports import LensSource
from siamfcpp_ros.estimate import Box, State
from siamfcpp_ros.geometry.attitude import is_rotation
from siamfcpp_ros.geometry.ground import Mount, error_ellipse
from siamfcpp_ros.live.health import warn
from siamfcpp_ros.locating.footing import angular_size, implied_lens, tells_size
from siamfcpp_ros.locating.geodesy import Fix, Georeference, is_on_earth
from siamfcpp_ros.locating.locator import NO_TARGET, Bearing, Location, Locator, LocatorSettings
from siamfcpp_ros.locating.terrain import LASER, RANGE_FINDER, TERRAIN
from siamfcpp_ros.msg import CameraEstimate, Prediction, Track
from siamfcpp_ros.nodes.common.messages import latched, nanoseconds, stamp_of, time_message
from siamfcpp_ros.nodes.common.parameters import declare, declare_settings
from siamfcpp_ros.nodes.common.status import diagnose, status
from siamfcpp_ros.nodes.locator.outputs import Outputs
from siamfcpp_ros.nodes.tracker.lenses import StatedLenses

# mavros publishes best effort, and such a subscriber hears reliable publishers too.
STREAM = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)
SILENCE = 2.0  # seconds without `track` after which the tracker counts as gone
RECKONING = 1.0  # seconds for which the follower's word holds, that it cannot rely on gimbal/attitude
STARTUP = 10.0  # seconds more that it is given to start
XYZ, XYZW = operator.attrgetter(*"xyz"), operator.attrgetter(*"xyzw")
FARTHEST = 1e7  # metres from the odometry's origin
OFFSETS = {"x": "forward from the odometry's child frame", "y": "to the left", "z": "up"}
UNSEEN: dict[int, str] = {
    State.IDLE: NO_TARGET,
    State.COASTING: "the target is hidden",
    State.LOST: "the target is lost",
    State.NO_CAMERA: "there are no camera frames",
}


class LocatorNode(Node):
    def __init__(self) -> None:
        super().__init__("locator")
        settings = declare_settings(self, LocatorSettings(self._declare_mount()))
        declare(self, "ground_height", 0.0, "Metres from the home position up to the ground.", -1e4, 1e4, live=True)
        self._stated_delay = declare(self, "camera_delay", 0.0, "Seconds from exposure to a frame's stamp.", 0, 2)
        self._locator, self._outputs = Locator(settings), Outputs(self)
        self._on_camera_estimate(CameraEstimate(delay=math.nan))
        self._earth = Georeference(self._locator.poses, settings.position_error)
        self._fix_status, self._stated_lenses = NavSatStatus(), StatedLenses(self)
        self._publish_doubt = latched(self, String, "target/doubt")
        self._implied_lens: Lens | None = None
        self._target_id, self._tracked_at = 0, time.monotonic() + STARTUP
        self._reckoned_at = -math.inf
        self._latest: tuple[Location, bool] | None = None
        self.create_subscription(Odometry, "vehicle/odometry", self._on_odometry, STREAM)
        self.create_subscription(NavSatFix, "vehicle/fix", self._on_fix, STREAM)
        self.create_subscription(PointStamped, "vehicle/home", self._on_home, STREAM)
        self.create_subscription(PointStamped, TERRAIN, self._on_terrain, STREAM)
        self.create_subscription(Range, RANGE_FINDER, functools.partial(self._on_range, RANGE_FINDER), STREAM)
        self.create_subscription(Range, LASER, functools.partial(self._on_range, LASER), STREAM)
        if not settings.fixed_camera:
            self.create_subscription(QuaternionStamped, "gimbal/attitude", self._on_attitude, STREAM)
            self.create_subscription(Prediction, "track/prediction", self._on_prediction, STREAM)
        self.create_subscription(CameraEstimate, "track/camera_estimate", self._on_camera_estimate, STREAM)
        self.create_subscription(Track, "track", self._on_track, STREAM)
        diagnose(self, self._check)

    def _declare_mount(self) -> Mount:
        x, y, z = (declare(self, f"camera_{axis}", 0.0, f"Metres {way}.", -100, 100) for axis, way in OFFSETS.items())
        yaw = declare(self, "camera_yaw", 0.0, "The mounting's degrees right of the nose.", -360, 360)
        pitch = declare(self, "camera_pitch", 0.0, "The mounting's degrees up; -90 is straight down.", -180, 180)
        roll = declare(self, "camera_roll", 0.0, "Degrees about the optical axis, right side down.", -360, 360)
        return Mount((x, y, z), *map(math.radians, (yaw, pitch, roll)))

    def _on_track(self, track: Track) -> None:
        self._tracked_at = time.monotonic()
        if track.target_id != self._target_id:
            self._target_id = track.target_id
            self._locator.forget()
        if track.state != State.TRACKING:
            self._locator.miss(UNSEEN.get(track.state, UNSEEN[State.LOST]))
        elif not math.isfinite(track.azimuth + track.elevation):
            self._locator.miss("track has no bearing: the tracker needs camera_info or horizontal_fov")
        elif self._tracked_at - self._reckoned_at < RECKONING:
            self._locator.miss("gimbal/attitude is missing, or repeats one value although the gimbal is told to turn")
        else:
            self._locator.see(self._bearing(track))
        self._publish()

    def _bearing(self, track: Track) -> Bearing:
        exposure = max(stamp_of(self, track.header, track.latency) - round(self._delay * 1e9), 0)
        box, image = Box(track.x, track.y, track.width, track.height), (track.image_width, track.image_height)
        source, lens = self._stated_lenses.at(nanoseconds(track.header.stamp), image)
        if source is not LensSource.CALIBRATED:  # the tracker's lens is then an ideal one, which it may have learnt
            self._implied_lens = implied_lens(image, box, track.azimuth, track.elevation) or self._implied_lens
            lens = self._implied_lens or lens
        size = angular_size(lens, box) if lens and lens.size == image else (math.nan, math.nan)
        return Bearing(exposure * 1e-9, track.azimuth, track.elevation, size, exposure, tells_size(box, image))

    def _on_odometry(self, odometry: Odometry) -> None:
        position, quaternion = XYZ(odometry.pose.pose.position), XYZW(odometry.pose.pose.orientation)
        if not (is_rotation(quaternion) and math.hypot(*position) < FARTHEST):
            return warn("vehicle/odometry is ignored: it needs a finite position and a unit quaternion")
        self._outputs.world_frame = odometry.header.frame_id or "map"
        self._outputs.vehicle_frame = odometry.child_frame_id or "base_link"
        variances = odometry.pose.covariance[::7].tolist()
        self._locator.add_pose(stamp_of(self, odometry.header) * 1e-9, position, quaternion, variances)
        self._publish()

    def _on_attitude(self, message: QuaternionStamped) -> None:
        if not is_rotation(quaternion := XYZW(message.quaternion)):
            return warn("gimbal/attitude is ignored: it is not a unit quaternion")
        self._locator.add_attitude(stamp_of(self, message.header) * 1e-9, quaternion)
        self._publish()

    def _on_prediction(self, prediction: Prediction) -> None:
        if math.isfinite(prediction.azimuth):
            self._reckoned_at = -math.inf if prediction.attitude_measured else time.monotonic()

    def _on_fix(self, fix: NavSatFix) -> None:
        if fix.status.status == NavSatStatus.STATUS_NO_FIX or not is_on_earth(fix.latitude, fix.longitude):
            self._earth.fixes.clear()
            return
        self._fix_status = fix.status
        covariance = np.nan_to_num(np.reshape(fix.position_covariance, (3, 3)), posinf=0)
        covariance *= fix.position_covariance_type != NavSatFix.COVARIANCE_TYPE_UNKNOWN
        place = fix.latitude, fix.longitude, fix.altitude
        self._earth.fixes.append(Fix(stamp_of(self, fix.header) * 1e-9, *place, covariance))

    def _on_range(self, source: str, message: Range) -> None:
        # Many range finders report their limit, or zero, when they see nothing.
        if max(message.min_range, 0) < message.range < (message.max_range or math.inf):
            self._locator.add_range(source, stamp_of(self, message.header) * 1e-9, message.range)

    def _on_home(self, message: PointStamped) -> None:
        if math.hypot(*(position := XYZ(message.point))) < FARTHEST:
            self._locator.home = position

    def _on_terrain(self, message: PointStamped) -> None:
        if math.hypot(*(position := XYZ(message.point))) < FARTHEST:
            self._locator.add_terrain(stamp_of(self, message.header) * 1e-9, position)

    def _on_camera_estimate(self, estimate: CameraEstimate) -> None:
        self._delay = estimate.delay if math.isfinite(estimate.delay) else self._stated_delay
        self._locator.delay_known = math.isfinite(estimate.delay) or self._stated_delay > 0

    def _publish(self) -> None:
        self._locator.ground_height = self.get_parameter("ground_height").value
        for location in self._locator.locations():
            stamp = time_message(location.bearing.tag)
            self._outputs.publish(location, stamp)
            if fix := self._earth.fix(location.bearing.time, location.position, location.covariance):
                self._outputs.publish_fix(fix, stamp, self._fix_status)
            self._latest = location, fix is not None
        self._publish_doubt(self._locator.doubt)
        if self._locator.doubt:
            warn(f"the target's place is in doubt: {self._locator.doubt}")
        if self._locator.reason not in ("", NO_TARGET):
            warn(f"the target's place is not known: {self._locator.reason}")

    def _check(self) -> list[DiagnosticStatus]:
        reason = self._locator.reason
        if time.monotonic() - self._tracked_at > SILENCE:
            reason = "there is no track from the tracker"
            warn(f"the target's place is not known: {reason}")
        values = {"camera_delay": f"{self._delay:.3f}"}
        if not reason and self._latest is not None:
            location, has_fix = self._latest
            values["ground"] = location.ground
            values["range_m"] = f"{math.dist(location.position, location.camera.position):.1f}"
            values["error_95_m"] = f"{error_ellipse(location.covariance)[0]:.1f}"
            values["fix"] = "published" if has_fix else "none: there is no recent vehicle/fix"
        reason = reason or self._locator.doubt
        return [status("locating", reason in ("", NO_TARGET), reason or "located", **values)]
