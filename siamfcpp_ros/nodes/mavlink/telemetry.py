"""Publishes what the autopilot and the gimbal measure, in ROS's axes and on ROS's clock."""

import functools
import operator
import time
from collections.abc import Sequence
from typing import Any

from geometry_msgs.msg import Point, PointStamped, Quaternion, QuaternionStamped, Vector3
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import NavSatFix, NavSatStatus, Range
from std_msgs.msg import Float32, Header

from siamfcpp_ros.mavlink.bridge import FieldOfView, Reading, Telemetry
from siamfcpp_ros.mavlink.mount import MountReport
from siamfcpp_ros.mavlink.vehicle import Airframe, DownwardRange, GlobalPosition, HomePoint, LocalPosition, TerrainPoint
from siamfcpp_ros.nodes.common.messages import time_message

TOPICS = {
    MountReport: ("gimbal/attitude", QuaternionStamped, Telemetry.GIMBAL),
    Airframe: ("vehicle/attitude", QuaternionStamped, Telemetry.HEADING),
    LocalPosition: ("vehicle/odometry", Odometry, Telemetry.POSITION),
    GlobalPosition: ("vehicle/fix", NavSatFix, Telemetry.POSITION),
    DownwardRange: ("vehicle/range", Range, Telemetry.RANGE),
    TerrainPoint: ("vehicle/terrain", PointStamped, Telemetry.TERRAIN),
    HomePoint: ("vehicle/home", PointStamped, Telemetry.HOME),
    FieldOfView: ("camera/field_of_view", Float32, Telemetry.ZOOM),
}


class TelemetryTopics:
    def __init__(self, node: Node) -> None:
        self._clock = node.get_clock()
        self._publishers = {kind: node.create_publisher(of, topic, 10) for kind, (topic, of, _) in TOPICS.items()}

    def wanted(self) -> Telemetry:
        """A stream is asked for only when something subscribes to its topic, since the link may be slow."""
        heard = (TOPICS[kind][2] for kind, publisher in self._publishers.items() if publisher.get_subscription_count())
        return functools.reduce(operator.or_, heard, Telemetry.NONE)

    def publish(self, reading: Reading) -> None:
        publisher = self._publishers[type(reading)]
        if publisher.get_subscription_count():
            publisher.publish(self._message(reading))

    def _header(self, measured: float, frame: str) -> Header:
        stamp = self._clock.now().nanoseconds - round((time.monotonic() - measured) * 1e9)
        return Header(stamp=time_message(max(stamp, 0)), frame_id=frame)

    def _message(self, reading: Reading) -> Any:
        match reading:
            case MountReport():
                rotation = _fields(Quaternion, "xyzw", reading.attitude.quaternion())
                return QuaternionStamped(header=self._header(reading.time, "gimbal_base"), quaternion=rotation)
            case Airframe():
                rotation = _fields(Quaternion, "wxyz", reading.in_ros_axes())
                return QuaternionStamped(header=self._header(reading.time, "map"), quaternion=rotation)
            case LocalPosition():
                return _odometry(self._header(reading.time, "map"), reading)
            case GlobalPosition():
                return _fix(self._header(reading.time, "base_link"), reading)
            case DownwardRange():
                sizes = {"range": reading.distance, "min_range": reading.shortest, "max_range": reading.longest}
                header = self._header(reading.time, "range_finder")
                return Range(header=header, radiation_type=Range.INFRARED, field_of_view=reading.field_of_view, **sizes)
            case TerrainPoint():
                point = _fields(Point, "xyz", reading.position)
                return PointStamped(header=self._header(reading.time, "map"), point=point)
            case FieldOfView():
                return Float32(data=reading.horizontal)


def _odometry(header: Header, local: LocalPosition) -> Odometry:
    odometry = Odometry(header=header, child_frame_id="base_link")
    pose, twist, (rolling, pitching, turning) = odometry.pose.pose, odometry.twist.twist, local.airframe.rates
    pose.position = _fields(Point, "xyz", local.position)
    pose.orientation = _fields(Quaternion, "wxyz", local.airframe.in_ros_axes())
    twist.linear = _fields(Vector3, "xyz", local.body_velocity())
    twist.angular = _fields(Vector3, "xyz", (rolling, -pitching, -turning))
    return odometry


def _fix(header: Header, place: GlobalPosition) -> NavSatFix:
    status = NavSatStatus.STATUS_FIX if place.has_fix else NavSatStatus.STATUS_NO_FIX
    fix = NavSatFix(header=header, status=NavSatStatus(status=status, service=NavSatStatus.SERVICE_GPS))
    position = place.latitude, place.longitude, place.ellipsoid_altitude
    fix.latitude, fix.longitude, fix.altitude = position if place.has_fix else [float("nan")] * 3
    return fix


def _fields(kind: Any, names: str, values: Sequence[float]) -> Any:
    return kind(**{name: float(value) for name, value in zip(names, values, strict=True)})
