"""The lens as it is stated for a frame: by camera_info, by the camera's reported field of view, or by a parameter."""

import math
from collections import deque
from typing import TypeVar

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Float32

from siamfcpp_ros.camera.lens import Lens, check_principal_point, lens_from_calibration, lens_from_view
from siamfcpp_ros.camera.picture import LensSource
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.nodes.common.messages import nanoseconds
from siamfcpp_ros.nodes.common.parameters import declare

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
SEARCH_PERIOD = 0.5
CHANGES_KEPT = 64
SAME_ZOOM = 0.03  # focal lengths within this share of each other agree
OTHER_CLOCK_NS = 2 * 10**9  # a stamp this far from now cannot be compared with this node's clock
FOV_HELP = "Degrees from the image's left edge to its right, used when camera_info gives no calibration. 0 is unknown."
RECTIFIED_HELP = "The images are rectified, so camera_info's projection applies, and no distortion."
TRUST_HELP = "Use camera_info even if its principal point is far from the image's centre."

Value = TypeVar("Value")


class StatedLenses:
    """Keeps each change with its time, as a zoom's newest may be ahead of the frame being tracked.

    `at` may be called from any thread.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        declare(node, "horizontal_fov", 0.0, FOV_HELP, 0, 179, live=True)
        declare(node, "rectified", False, RECTIFIED_HELP, live=True)
        declare(node, "trust_camera_info", False, TRUST_HELP)
        self.delay_ns = 0  # from a frame's exposure to its stamp
        self._refusal = self._mismatch = ""
        self._calibrations: deque[tuple[int, Lens | None]] = deque(maxlen=CHANGES_KEPT)
        self._views: deque[tuple[int, float]] = deque(maxlen=CHANGES_KEPT)
        self._calibrated_view = math.nan  # the field of view that was reported when the calibration last changed
        self._infos = node.create_subscription(CameraInfo, "camera_info", self._on_camera_info, qos_profile_sensor_data)
        node.create_subscription(Float32, "camera/field_of_view", self._on_view, qos_profile_sensor_data)
        self._timer = node.create_timer(
            SEARCH_PERIOD, self._seek_latched, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )

    @property
    def warning(self) -> str:
        reason = self._refusal or self._mismatch
        return reason and f"camera_info is not used: {reason}"

    def at(self, stamp_ns: int, size: tuple[int, int]) -> tuple[LensSource, Lens | None]:
        lens = _in_force(self._calibrations, stamp_ns)
        self._mismatch = ""
        if lens is not None and lens.size != size:
            # Scaled or cropped? The two give different angles, and nothing says which.
            self._mismatch = f"it describes {lens.size[0]}x{lens.size[1]} images, but they are {size[0]}x{size[1]}"
            lens = None
            self._warn()
        if (view := self._view_at(stamp_ns)) is not None:
            reported = lens_from_view(size, view)
            # A calibration holds for one zoom. It gives way once the camera has zoomed away from it.
            zoomed = not math.isclose(view, self._calibrated_view, rel_tol=SAME_ZOOM)
            if lens is None or (zoomed and not math.isclose(lens.focal[0], reported.focal[0], rel_tol=SAME_ZOOM)):
                return LensSource.REPORTED, reported
        if lens is not None:
            return LensSource.CALIBRATED, lens
        if fov := self._node.get_parameter("horizontal_fov").value:
            return LensSource.PARAMETER, lens_from_view(size, math.radians(fov))
        return LensSource.NO_LENS, None

    def _view_at(self, stamp_ns: int) -> float | None:
        if not self._views:
            return None
        now = self._node.get_clock().now().nanoseconds
        return _in_force(self._views, stamp_ns - self.delay_ns if abs(now - stamp_ns) < OTHER_CLOCK_NS else now)

    def _on_view(self, message: Float32) -> None:
        if not 0 < message.data < math.pi:
            self._node.get_logger().warning(
                f"camera/field_of_view is ignored: {message.data:g} is not between 0 and pi radians",
                throttle_duration_sec=10,
            )
            return
        if not self._views:
            self._calibrated_view = message.data
        _note(self._views, self._node.get_clock().now().nanoseconds, message.data)

    def _seek_latched(self) -> None:
        """A calibration that was published once, before we listened, reaches only a transient-local subscriber."""
        offers = [each.qos_profile for each in self._node.get_publishers_info_by_topic(self._infos.topic_name)]
        if any((each.reliability, each.durability) == (LATCHED.reliability, LATCHED.durability) for each in offers):
            self._timer.cancel()
            self._node.create_subscription(CameraInfo, "camera_info", self._on_latched, LATCHED)

    def _on_latched(self, info: CameraInfo) -> None:
        if not self._calibrations:  # all later ones reach the other subscription
            self._on_camera_info(info)

    def _on_camera_info(self, info: CameraInfo) -> None:
        self._timer.cancel()
        rectified, trusted = (self._node.get_parameter(name).value for name in ("rectified", "trust_camera_info"))
        try:
            lens, self._refusal = _lens_of(info, rectified, trusted), ""
        except UserError as error:
            lens, self._refusal = None, str(error)
            self._warn()
        if self._views and not (self._calibrations and self._calibrations[-1][1] == lens):
            self._calibrated_view = self._views[-1][1]
        _note(self._calibrations, nanoseconds(info.header.stamp), lens)

    def _warn(self) -> None:
        self._node.get_logger().warning(
            f"{self.warning}. Bearings are NaN unless the field of view is stated or learnt.", throttle_duration_sec=10
        )


def _note(changes: deque[tuple[int, Value]], stamp_ns: int, value: Value) -> None:
    if changes and stamp_ns <= changes[-1][0]:  # unstamped, or a bag began again: it replaces all, in one step
        changes.extend([(stamp_ns, value)] * CHANGES_KEPT)
    elif not changes or value != changes[-1][1]:
        changes.append((stamp_ns, value))


def _in_force(changes: deque[tuple[int, Value]], stamp_ns: int) -> Value | None:
    known = tuple(changes)  # another thread may add one
    return next((value for since, value in reversed(known) if since <= stamp_ns), known[0][1] if known else None)


def _lens_of(info: CameraInfo, rectified: bool, trusted: bool) -> Lens | None:
    matrix = (info.p.reshape(3, 4)[:, :3].ravel() if rectified else info.k).tolist()
    if matrix[0] == 0:
        return None
    model, coefficients = ("", []) if rectified else (info.distortion_model, list(info.d))
    roi = info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height
    size, binning = (info.width, info.height), (info.binning_x, info.binning_y)
    lens = lens_from_calibration(size, matrix, model, coefficients, binning, roi)
    if not trusted and info.k[0]:  # not P, whose principal point a stereo pair's rectification moves
        check_principal_point(size, info.k.tolist())
    return lens
