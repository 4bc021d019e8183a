"""The tracker node's bearings, and its side of the exchange from which the follower learns the camera."""

import math

from geometry_msgs.msg import Vector3Stamped
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Header

from siamfcpp_ros.camera.lens import NO_RAY, Lens, Ray, angle_rates, angles, horizontal_view, ideal_lens
from siamfcpp_ros.camera.picture import FreezeWatch, LearntCamera, LensSource, picture_report
from siamfcpp_ros.estimate import Estimate, State
from siamfcpp_ros.msg import CameraEstimate, PictureMotion
from siamfcpp_ros.nodes.common.messages import nanoseconds
from siamfcpp_ros.nodes.tracker.lenses import StatedLenses

RATE_STEP = 1e-4  # seconds of pixel velocity over which a rate is taken


class Bearings:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._lenses = StatedLenses(node)
        self._learnt = LearntCamera()
        self._freeze = FreezeWatch()
        self._source = LensSource.NO_LENS
        self._lens: Lens | None = None
        self._last: tuple[int, int, Lens | None, Ray] = (0, 0, None, NO_RAY)
        self._rays = node.create_publisher(Vector3Stamped, "track/ray", 10)
        self._motions = node.create_publisher(PictureMotion, "track/picture_motion", 10)
        node.create_subscription(CameraEstimate, "track/camera_estimate", self._on_estimate, qos_profile_sensor_data)

    @property
    def frozen(self) -> bool:
        """Whether the frame last given to `measure` is a frozen picture."""
        return self._freeze.frozen

    @property
    def warning(self) -> str:
        return self._lenses.warning

    def diagnostics(self) -> dict[str, str]:
        lens = self._lens
        view = horizontal_view(lens.size[0], lens.focal[0]) if lens else math.nan
        return {
            "lens_source": self._source.name,
            "horizontal_fov_deg": f"{math.degrees(view):.2f}",
            "learnt_delay_s": f"{self._learnt.delay:.3f}",
            "learnt_focal_length_px": f"{self._learnt.focal_length:.0f}",
        }

    def focal_length(self, stamp_ns: int, size: tuple[int, int]) -> float:
        """In pixels, where the camera states it, so that a change is a zoom. Any thread may call this."""
        source, lens = self._lenses.at(stamp_ns, size)
        return lens.focal[0] if lens is not None and source is not LensSource.PARAMETER else math.nan

    def measure(
        self, header: Header, target_id: int, size: tuple[int, int], estimate: Estimate
    ) -> tuple[float, float, float, float]:
        """The azimuth, the elevation and their rates. Call it once for each frame, before its Track is published."""
        stamp = nanoseconds(header.stamp)
        last_stamp, last_target, last_lens, last_ray = self._last
        if target_id != last_target:
            self._freeze = FreezeWatch()
        self._freeze.see((stamp or self._node.get_clock().now().nanoseconds) * 1e-9, estimate, size[0])
        source, stated = self._lenses.at(stamp, size)
        report = picture_report(estimate, size[0], self._freeze, source, stated, self._learnt)
        lens = stated if source is LensSource.CALIBRATED else ideal_lens(size, report.focal_length)
        self._source, self._lens = source, lens if report.focal_length > 0 else None

        u, v = estimate.box.centre
        ray, rates = NO_RAY, (math.nan, math.nan)
        if self._lens is not None and math.isfinite(u) and not self.frozen:
            ray = self._lens.ray(u, v)
            if last_lens not in (None, stated) and last_target == target_id and stamp > last_stamp:
                # A zoom moves pixels without moving the target.
                rates = angle_rates(last_ray, ray, (stamp - last_stamp) * 1e-9)
            elif math.isfinite(estimate.velocity[0]):
                ahead = self._lens.ray(u + estimate.velocity[0] * RATE_STEP, v + estimate.velocity[1] * RATE_STEP)
                rates = angle_rates(ray, ahead, RATE_STEP)
        self._last = stamp, target_id, stated, ray

        if self._motions.get_subscription_count():
            self._motions.publish(PictureMotion(header=header, **vars(report)))
        if self._rays.get_subscription_count():
            message = Vector3Stamped(header=header)
            message.vector.x, message.vector.y, message.vector.z = ray if estimate.state is State.TRACKING else NO_RAY
            self._rays.publish(message)
        return *angles(ray), *rates

    def _on_estimate(self, message: CameraEstimate) -> None:
        self._learnt = LearntCamera(message.delay, message.focal_length, message.zoom, message.lens_source)
        self._lenses.delay_ns = round(message.delay * 1e9) if math.isfinite(message.delay) else 0
        if message.frozen:
            self._freeze.confirm((nanoseconds(message.header.stamp) or self._node.get_clock().now().nanoseconds) * 1e-9)
