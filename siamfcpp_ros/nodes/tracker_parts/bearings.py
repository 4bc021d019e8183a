"""The tracker node's bearings: reads the calibration, fills in `track`'s angles and publishes the ray."""

import math
from collections import deque

from geometry_msgs.msg import Vector3Stamped
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Estimate, State
from siamfcpp_ros.geometry.lens import NO_RAY, Lens, angle_rates, angles, lens_from_calibration, lens_from_view
from siamfcpp_ros.msg import Track
from siamfcpp_ros.nodes.common.parameters import declare

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
SEARCH_PERIOD = 0.5
RATE_STEP = 1e-4  # seconds of pixel velocity over which a rate is taken
FOV_HELP = "Degrees from the image's left edge to its right, used when camera_info gives no calibration. 0 is unknown."
RECTIFIED_HELP = "The images are rectified, so camera_info's projection applies, and no distortion."


class Bearings:
    def __init__(self, node: Node) -> None:
        self._node = node
        declare(node, "horizontal_fov", 0.0, FOV_HELP, 0, 179, live=True)
        declare(node, "rectified", False, RECTIFIED_HELP, live=True)
        # Each change of the calibration, with its stamp: a zoom's newest may be ahead of the frame being tracked.
        self._lenses: deque[tuple[int, Lens | None]] = deque(maxlen=64)
        self._last: tuple[int, int, Lens | None, tuple[float, float, float]] = (0, 0, None, NO_RAY)
        self._rays = node.create_publisher(Vector3Stamped, "track/ray", 10)
        self._infos = node.create_subscription(CameraInfo, "camera_info", self._on_camera_info, qos_profile_sensor_data)
        self._timer = node.create_timer(
            SEARCH_PERIOD, self._seek_latched, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )

    def fill(self, track: Track, estimate: Estimate) -> None:
        """`track` must have its header, its target's id and the image's size."""
        stamp = track.header.stamp.sec * 10**9 + track.header.stamp.nanosec
        u, v = estimate.box.centre
        lens = self._lens(stamp, (track.image_width, track.image_height)) if math.isfinite(u) else None
        ray, rates = NO_RAY, (math.nan, math.nan)
        if lens is not None:
            ray = lens.ray(u, v)
            last_stamp, last_target, last_lens, last_ray = self._last
            if last_lens not in (None, lens) and last_target == track.target_id and stamp > last_stamp:
                # A zoom moves pixels without moving the target.
                rates = angle_rates(last_ray, ray, (stamp - last_stamp) * 1e-9)
            elif math.isfinite(estimate.velocity[0]):
                ahead = lens.ray(u + estimate.velocity[0] * RATE_STEP, v + estimate.velocity[1] * RATE_STEP)
                rates = angle_rates(ray, ahead, RATE_STEP)
        self._last = stamp, track.target_id, lens, ray
        track.azimuth, track.elevation = angles(ray)
        track.azimuth_rate, track.elevation_rate = rates
        if self._rays.get_subscription_count():
            message = Vector3Stamped(header=track.header)
            message.vector.x, message.vector.y, message.vector.z = ray if estimate.state is State.TRACKING else NO_RAY
            self._rays.publish(message)

    def _lens(self, stamp: int, size: tuple[int, int]) -> Lens | None:
        lenses = tuple(self._lenses)  # camera_info may arrive on another thread
        lens = next((lens for since, lens in reversed(lenses) if since <= stamp), lenses[0][1] if lenses else None)
        if lens is not None and lens.size == size:
            return lens
        if lens is not None:
            # Scaled or cropped? The two give different angles, and nothing says which.
            self._warn(f"it describes {lens.size[0]}x{lens.size[1]} images, but they are {size[0]}x{size[1]}")
        fov = self._node.get_parameter("horizontal_fov").value
        return lens_from_view(size, math.radians(fov)) if fov else None

    def _seek_latched(self) -> None:
        """A calibration that was published once, before we listened, reaches only a transient-local subscriber."""
        offers = [each.qos_profile for each in self._node.get_publishers_info_by_topic(self._infos.topic_name)]
        if any((each.reliability, each.durability) == (LATCHED.reliability, LATCHED.durability) for each in offers):
            self._timer.cancel()
            self._node.create_subscription(CameraInfo, "camera_info", self._on_latched, LATCHED)

    def _on_latched(self, info: CameraInfo) -> None:
        if not self._lenses:  # all later ones reach the other subscription
            self._on_camera_info(info)

    def _on_camera_info(self, info: CameraInfo) -> None:
        self._timer.cancel()
        try:
            lens = _lens_of(info, self._node.get_parameter("rectified").value)
        except UserError as error:
            self._warn(str(error))
            lens = None
        stamp = info.header.stamp.sec * 10**9 + info.header.stamp.nanosec
        if self._lenses and stamp <= self._lenses[-1][0]:  # unstamped, or a bag began again
            self._lenses = deque([(stamp, lens)], self._lenses.maxlen)
        elif not self._lenses or lens != self._lenses[-1][1]:
            self._lenses.append((stamp, lens))

    def _warn(self, reason: str) -> None:
        self._node.get_logger().warning(
            f"camera_info is not used: {reason}. Bearings are NaN unless horizontal_fov is set.",
            throttle_duration_sec=10,
        )


def _lens_of(info: CameraInfo, rectified: bool) -> Lens | None:
    matrix = info.p.reshape(3, 4)[:, :3].ravel() if rectified else info.k
    if matrix[0] == 0:
        return None
    model, coefficients = ("", []) if rectified else (info.distortion_model, list(info.d))
    roi = info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height
    binning = info.binning_x, info.binning_y
    return lens_from_calibration((info.width, info.height), matrix.tolist(), model, coefficients, binning, roi)
