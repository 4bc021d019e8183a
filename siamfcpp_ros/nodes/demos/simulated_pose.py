"""Publishes the simulated aircraft's odometry and fix, as mavros would."""

import numpy as np
from geometry_msgs.msg import Point, Quaternion
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import NavSatFix, NavSatStatus
from std_msgs.msg import Header

from siamfcpp_ros.locating.geodesy import Fix, moved
from siamfcpp_ros.nodes.common.messages import time_message
from siamfcpp_ros.nodes.locator.outputs import filled
from siamfcpp_ros.simulation.aircraft import AerialWorld

ODOMETRY_PERIOD_NS, FIX_PERIOD_NS = 19_000_000, 190_000_000  # at least; the simulator's steps make them 50 and 5 Hz
ORIGIN = Fix(0.0, 48.0, 2.0, 150.0, np.zeros((3, 3)))


class SimulatedPose:
    def __init__(self, node: Node, world: AerialWorld) -> None:
        self._world = world
        self._odometry_at = self._fix_at = 0
        self._odometries = node.create_publisher(Odometry, "vehicle/odometry", qos_profile_sensor_data)
        self._fixes = node.create_publisher(NavSatFix, "vehicle/fix", qos_profile_sensor_data)

    def publish(self, now: int, time: float) -> None:
        """`now` is in nanoseconds, and is `time` in the world."""
        if 0 <= now - self._odometry_at < ODOMETRY_PERIOD_NS:
            return
        self._odometry_at, stamp = now, time_message(now)
        position, quaternion = self._world.sensors.pose(time, self._world.aircraft.pose(time))
        odometry = Odometry(header=Header(stamp=stamp, frame_id="map"), child_frame_id="base_link")
        pose = odometry.pose.pose
        pose.position, pose.orientation = filled(Point, position), filled(Quaternion, quaternion)
        self._odometries.publish(odometry)
        if not 0 <= now - self._fix_at < FIX_PERIOD_NS:
            self._fix_at = now
            status = NavSatStatus(status=NavSatStatus.STATUS_FIX, service=NavSatStatus.SERVICE_GPS)
            fix = NavSatFix(header=Header(stamp=stamp, frame_id="base_link"), status=status)
            fix.latitude, fix.longitude, fix.altitude = moved(ORIGIN, np.array(position))
            self._fixes.publish(fix)
