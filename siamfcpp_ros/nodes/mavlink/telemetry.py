"""Publishes what the autopilot and the gimbal measure, in ROS's axes and on ROS's clock."""

import math
from typing import Any

from geometry_msgs.msg import Point, PointStamped, Quaternion, QuaternionStamped, Vector3
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import NavSatFix, NavSatStatus, Range
from std_msgs.msg import Float32, Header

from siamfcpp_ros.geometry.ground import rotation_quaternion
from siamfcpp_ros.mavlink import readings
from siamfcpp_ros.mavlink.mount import MountReport
from siamfcpp_ros.nodes.common.messages import filled, stamp_at

TOPICS = {  # and each one's type and frame
    MountReport: ("gimbal/attitude", QuaternionStamped, "gimbal_base"),
    readings.Airframe: ("vehicle/attitude", QuaternionStamped, "map"),
    readings.LocalPosition: ("vehicle/odometry", Odometry, "map"),
    readings.GlobalPosition: ("vehicle/fix", NavSatFix, "base_link"),
    readings.DownwardRange: ("vehicle/range", Range, "range_finder"),
    readings.TerrainPoint: ("vehicle/terrain", PointStamped, "map"),
    readings.HomePoint: ("vehicle/home", PointStamped, "map"),
    readings.FieldOfView: ("camera/field_of_view", Float32, ""),
}


class TelemetryTopics:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._publishers = {kind: node.create_publisher(of, topic, 10) for kind, (topic, of, _) in TOPICS.items()}

    def wanted(self) -> set[type]:
        """A stream is asked for only when something subscribes to its topic, since the link may be slow."""
        return {kind for kind, publisher in self._publishers.items() if publisher.get_subscription_count()}

    def publish(self, reading: readings.Reading | MountReport) -> None:
        if (publisher := self._publishers[type(reading)]).get_subscription_count():
            message = _message(reading)
            if not isinstance(reading, readings.FieldOfView):
                message.header = Header(stamp=stamp_at(self._node, reading.time), frame_id=TOPICS[type(reading)][2])
            publisher.publish(message)


def _message(reading: readings.Reading | MountReport) -> Any:
    match reading:
        case MountReport():
            return QuaternionStamped(quaternion=filled(Quaternion, reading.attitude.quaternion()))
        case readings.Airframe():
            return QuaternionStamped(quaternion=filled(Quaternion, rotation_quaternion(reading.rotation())))
        case readings.LocalPosition(_, position, velocity, airframe):
            odometry, rotation = Odometry(child_frame_id="base_link"), airframe.rotation()
            pose, twist, (rolling, pitching, turning) = odometry.pose.pose, odometry.twist.twist, airframe.rates
            pose.position, pose.orientation = filled(Point, position), filled(Quaternion, rotation_quaternion(rotation))
            twist.linear = filled(Vector3, rotation.T @ velocity)
            twist.angular = filled(Vector3, (rolling, -pitching, -turning))
            return odometry
        case readings.GlobalPosition():
            status = NavSatStatus.STATUS_FIX if reading.has_fix else NavSatStatus.STATUS_NO_FIX
            fix = NavSatFix(status=NavSatStatus(status=status, service=NavSatStatus.SERVICE_GPS))
            place = reading.latitude, reading.longitude, reading.ellipsoid_altitude
            fix.latitude, fix.longitude, fix.altitude = place if reading.has_fix else [math.nan] * 3
            return fix
        case readings.DownwardRange(_, distance, low, high, view):
            return Range(
                radiation_type=Range.INFRARED, field_of_view=view, min_range=low, max_range=high, range=distance
            )
        case readings.TerrainPoint():
            return PointStamped(point=filled(Point, reading.position))
        case readings.FieldOfView():
            return Float32(data=reading.horizontal)
