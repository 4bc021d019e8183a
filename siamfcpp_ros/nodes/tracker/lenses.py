"""The topics and the parameters that state the lens."""

import math

from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Float32

from siamfcpp_ros.camera.choice import LensChoice
from siamfcpp_ros.camera.lens import Lens, calibrated_lens
from siamfcpp_ros.camera.reports import LensSource
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.live.health import warn
from siamfcpp_ros.nodes.common.messages import LATCHED, nanoseconds
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.nodes.common.running import steady_timer

SEARCH_PERIOD = 0.5
OTHER_CLOCK_NS = 2 * 10**9  # a stamp this far from now cannot be compared with this node's clock
FOV_HELP = "Degrees from the image's left edge to its right, used when camera_info gives no calibration. 0 is unknown."
RECTIFIED_HELP = "The images are rectified, so camera_info's projection applies, and no distortion."
TRUST_HELP = "Use camera_info even if its principal point is far from the image's centre."


class StatedLenses:
    """`at` may be called from any thread."""

    def __init__(self, node: Node) -> None:
        self._node = node
        declare(node, "horizontal_fov", 0.0, FOV_HELP, 0, 179, live=True)
        declare(node, "rectified", False, RECTIFIED_HELP, live=True)
        declare(node, "trust_camera_info", False, TRUST_HELP)
        self.delay_ns = 0  # from a frame's exposure to its stamp
        self._choice, self._refusal = LensChoice(), ""
        self._infos = node.create_subscription(CameraInfo, "camera_info", self._on_camera_info, qos_profile_sensor_data)
        node.create_subscription(Float32, "camera/field_of_view", self._on_view, qos_profile_sensor_data)
        self._timer = steady_timer(node, SEARCH_PERIOD, self._seek_latched)

    @property
    def warning(self) -> str:
        reason = self._refusal or self._choice.mismatch
        return reason and f"camera_info is not used: {reason}"

    def at(self, stamp_ns: int, size: tuple[int, int]) -> tuple[LensSource, Lens | None]:
        now, typed = self._node.get_clock().now().nanoseconds, self._node.get_parameter("horizontal_fov").value
        exposed = stamp_ns - self.delay_ns if abs(now - stamp_ns) < OTHER_CLOCK_NS else now
        choice = self._choice.at(stamp_ns, exposed, size, math.radians(typed))
        if warning := self.warning:
            warn(f"{warning}. Bearings are NaN unless the field of view is stated or learnt.", "lens")
        return choice

    def _on_view(self, message: Float32) -> None:
        if 0 < message.data < math.pi:
            self._choice.add_view(self._node.get_clock().now().nanoseconds, message.data)
        else:
            warn(f"camera/field_of_view is ignored: {message.data:g} is not between 0 and pi radians", "view")

    def _seek_latched(self) -> None:
        """A calibration that was published once, before we listened, reaches only a transient-local subscriber."""
        offers = [each.qos_profile for each in self._node.get_publishers_info_by_topic(self._infos.topic_name)]
        if any((each.reliability, each.durability) == (LATCHED.reliability, LATCHED.durability) for each in offers):
            self._timer.cancel()
            self._node.create_subscription(CameraInfo, "camera_info", self._on_latched, LATCHED)

    def _on_latched(self, info: CameraInfo) -> None:
        if not self._choice.calibrations:  # all later ones reach the other subscription
            self._on_camera_info(info)

    def _on_camera_info(self, info: CameraInfo) -> None:
        self._timer.cancel()
        rectified, trusted = (self._node.get_parameter(name).value for name in ("rectified", "trust_camera_info"))
        try:
            lens, self._refusal = calibrated_lens(info, rectified, trusted), ""
        except UserError as error:
            lens, self._refusal = None, str(error)
        self._choice.add_calibration(nanoseconds(info.header.stamp), lens)
