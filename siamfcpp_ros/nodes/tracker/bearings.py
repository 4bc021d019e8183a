"""The tracker node's bearings, and its side of the exchange from which the follower learns the camera."""

import math

from geometry_msgs.msg import Vector3, Vector3Stamped
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Header

from siamfcpp_ros.camera.bearings import BearingMeter
from siamfcpp_ros.camera.frozen import Repeat
from siamfcpp_ros.camera.lens import NO_RAY, angles, horizontal_view
from siamfcpp_ros.camera.reports import LearntCamera, LensSource
from siamfcpp_ros.estimate import Estimate, State
from siamfcpp_ros.msg import CameraEstimate, PictureMotion
from siamfcpp_ros.nodes.common.messages import filled, nanoseconds, stamp_of
from siamfcpp_ros.nodes.tracker.lenses import StatedLenses


class Bearings:
    def __init__(self, node: Node) -> None:
        self._node = node
        self.lenses, self.meter = StatedLenses(node), BearingMeter()
        self._source, self._view = LensSource.NO_LENS, math.nan
        self._rays = node.create_publisher(Vector3Stamped, "track/ray", 10)
        self._motions = node.create_publisher(PictureMotion, "track/picture_motion", 10)
        node.create_subscription(CameraEstimate, "track/camera_estimate", self._on_estimate, qos_profile_sensor_data)

    def diagnostics(self) -> dict[str, str]:
        return {
            "lens_source": self._source.name,
            "horizontal_fov_deg": f"{math.degrees(self._view):.2f}",
            "learnt_delay_s": f"{self.meter.learnt.delay:.3f}",
            "learnt_focal_length_px": f"{self.meter.learnt.focal_length:.0f}",
        }

    def focal_length(self, stamp_ns: int, size: tuple[int, int]) -> float:
        """In pixels, where the camera states it, so that a change is a zoom. Any thread may call this."""
        source, lens = self.lenses.at(stamp_ns, size)
        return lens.focal[0] if lens is not None and source is not LensSource.PARAMETER else math.nan

    def measure(
        self, header: Header, target_id: int, size: tuple[int, int], estimate: Estimate, repeat: Repeat = Repeat.NO
    ) -> tuple[float, float, float, float]:
        """The azimuth, the elevation and their rates. Call it once for each frame, before its Track is published."""
        stamp, choice = stamp_of(self._node, header) * 1e-9, self.lenses.at(nanoseconds(header.stamp), size)
        report, ray, rates = self.meter.measure(stamp, target_id, size, estimate, repeat, choice)
        self._source, self._view = choice[0], horizontal_view(size[0], report.focal_length)
        if self._motions.get_subscription_count():
            self._motions.publish(PictureMotion(header=header, **vars(report)))
        if self._rays.get_subscription_count():
            seen = filled(Vector3, ray if estimate.state is State.TRACKING else NO_RAY)
            self._rays.publish(Vector3Stamped(header=header, vector=seen))
        return *angles(ray), *rates

    def aside(self, header: Header, size: tuple[int, int], estimate: Estimate) -> tuple[float, float, float, float]:
        """As `measure`, for a target that is not selected, which teaches nothing about the camera."""
        meter, choice = BearingMeter(), self.lenses.at(nanoseconds(header.stamp), size)
        meter.learnt = self.meter.learnt
        _, ray, rates = meter.measure(0, 0, size, estimate, Repeat.NO, choice)
        return *angles(ray), *rates

    def _on_estimate(self, message: CameraEstimate) -> None:
        learnt = LearntCamera(message.delay, message.focal_length, message.zoom, message.lens_source, message.frozen)
        self.meter.hear(stamp_of(self._node, message.header) * 1e-9, learnt)
        self.lenses.delay_ns = round(message.delay * 1e9) if math.isfinite(message.delay) else 0
