"""A location as ROS messages: odometry, a fix, markers and TF."""

import math
from collections.abc import Sequence

import numpy as np
from builtin_interfaces.msg import Duration, Time
from geometry_msgs.msg import Point, Quaternion, Transform, TransformStamped, Vector3
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import NavSatFix, NavSatStatus
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker

from siamfcpp_ros.geometry.ground import BodyPose, error_ellipse, rotation_quaternion
from siamfcpp_ros.locating.geodesy import Fix
from siamfcpp_ros.locating.locator import Location
from siamfcpp_ros.nodes.common.messages import filled
from siamfcpp_ros.nodes.common.parameters import declare

try:
    from tf2_msgs.msg import TFMessage
except ImportError:  # the ROS 2 wheels lack it
    TFMessage = None

UNKNOWN_VARIANCE = 1e6  # of the target's orientation and its rates, which are not estimated
OPTICAL_AXES = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # its columns are right, down and forward
MARKER_LIFE = Duration(sec=1)


class Outputs:
    def __init__(self, node: Node) -> None:
        self._camera_frame = declare(node, "camera_frame", "locator_camera", "The camera's optical frame in TF.")
        self._target_frame = declare(node, "target_frame", "target", "The target's frame. Its axes are the map's.")
        self.world_frame, self.vehicle_frame = "map", "base_link"
        self._odometries = node.create_publisher(Odometry, "target/odometry", 10)
        self._fixes = node.create_publisher(NavSatFix, "target/fix", 10)
        self._markers = node.create_publisher(Marker, "target/marker", 10)
        self._transforms = node.create_publisher(TFMessage, "/tf", 100) if TFMessage else None

    def publish(self, location: Location, stamp: Time) -> None:
        header = Header(stamp=stamp, frame_id=self.world_frame)
        odometry = Odometry(header=header, child_frame_id=self._target_frame)
        odometry.pose.pose.position = filled(Point, location.position)
        odometry.twist.twist.linear = filled(Vector3, location.velocity)
        odometry.pose.covariance = _with_angles(location.covariance)
        odometry.twist.covariance = _with_angles(location.velocity_covariance)
        self._odometries.publish(odometry)
        if self._markers.get_subscription_count():
            for marker in _markers(header, location):
                self._markers.publish(marker)
        if self._transforms is not None:
            frames = self.vehicle_frame, self._camera_frame, self._target_frame
            self._transforms.publish(TFMessage(transforms=transforms(location, stamp, frames)))

    def publish_fix(self, fix: Fix, stamp: Time, status: NavSatStatus) -> None:
        message = NavSatFix(header=Header(stamp=stamp, frame_id=self._target_frame), status=status)
        message.latitude, message.longitude, message.altitude = fix.latitude, fix.longitude, fix.altitude
        message.position_covariance = fix.covariance.ravel()
        message.position_covariance_type = NavSatFix.COVARIANCE_TYPE_KNOWN
        self._fixes.publish(message)


def transforms(location: Location, stamp: Time, frames: Sequence[str]) -> list[TransformStamped]:
    """From the vehicle to the camera, and on to the target; `frames` names the three."""
    camera = location.camera._replace(rotation=location.camera.rotation @ OPTICAL_AXES)
    links = camera.relative_to(location.vehicle), BodyPose(location.position, np.eye(3)).relative_to(camera)
    stamped = []
    for parent, child, (position, rotation) in zip(frames, frames[1:], links, strict=False):
        link = Transform(
            translation=filled(Vector3, position), rotation=filled(Quaternion, rotation_quaternion(rotation))
        )
        header = Header(stamp=stamp, frame_id=parent)
        stamped.append(TransformStamped(header=header, child_frame_id=child, transform=link))
    return stamped


def _markers(header: Header, location: Location) -> list[Marker]:
    """A ball on the target, and its 95% ellipse."""
    long, short, angle = error_ellipse(location.covariance)
    ball = Marker(header=header, ns="target", id=0, type=Marker.SPHERE, scale=Vector3(x=1.5, y=1.5, z=1.5))
    disc = Marker(header=header, ns="target", id=1, type=Marker.CYLINDER, scale=Vector3(x=2 * long, y=2 * short, z=0.1))
    disc.pose.orientation = Quaternion(z=math.sin(angle / 2), w=math.cos(angle / 2))
    for marker, opacity in (ball, 1.0), (disc, 0.3):
        marker.pose.position, marker.lifetime = filled(Point, location.position), MARKER_LIFE
        marker.color = ColorRGBA(r=1.0, g=0.45, a=opacity)
    return [ball, disc]


def _with_angles(covariance: np.ndarray) -> np.ndarray:
    whole = np.eye(6) * UNKNOWN_VARIANCE
    whole[:3, :3] = covariance
    return whole.ravel()
