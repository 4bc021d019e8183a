import math

import cv2
import numpy as np
import pytest

from siamfcpp_ros.geometry.attitude import Attitude, rotation_matrix
from siamfcpp_ros.geometry.ground import (
    UP,
    BodyPose,
    Mount,
    along_ray,
    error_ellipse,
    meet_ground,
    rotation_quaternion,
)


def turned(x=0.0, y=0.0, z=0.0):
    """Right-handed about z, then the new y, then the new x."""
    about = [cv2.Rodrigues(angle * axis)[0] for angle, axis in zip((x, y, z), np.eye(3), strict=True)]
    return about[2] @ about[1] @ about[0]


def test_quaternions_agree_with_opencv_both_ways():
    random = np.random.default_rng(0)
    for vector in [*random.normal(0, 2, (200, 3)), *(math.pi * np.eye(3))]:
        angle = np.linalg.norm(vector)
        quaternion = np.array([*(vector / angle * math.sin(angle / 2)), math.cos(angle / 2)])
        assert rotation_matrix(0.9 * quaternion) == pytest.approx(cv2.Rodrigues(vector)[0])
        assert abs(quaternion @ rotation_quaternion(cv2.Rodrigues(vector)[0])) == pytest.approx(1)


def test_a_gimbal_takes_only_the_heading_and_a_fixed_camera_the_whole_attitude():
    for roll, pitch, heading, yaw, tilt, lean in np.random.default_rng(1).uniform(-1.5, 1.5, (100, 6)):
        vehicle = BodyPose(np.array([1.0, 2, 3]), turned(roll, pitch, 2 * heading))
        on_gimbal = Mount((0.3, -0.2, 0.1), yaw=0.5).camera(vehicle, Attitude(yaw, tilt))
        assert on_gimbal.rotation == pytest.approx(turned(0, -tilt, 2 * heading - yaw - 0.5))
        assert on_gimbal.relative_to(vehicle).position == pytest.approx([0.3, -0.2, 0.1])
        fixed = Mount(yaw=yaw, pitch=tilt, roll=lean).camera(vehicle, None)
        assert fixed.rotation == pytest.approx(vehicle.rotation @ turned(lean, -tilt, -yaw))


def test_along_ray_is_the_derivative_of_meeting_the_ground():
    random = np.random.default_rng(2)
    for _ in range(100):
        origin, ray = random.uniform(20, 60, 3), random.uniform((-1, -1, -1), (1, 1, -0.2))
        shift, turn, (rise, *_) = random.normal(0, 1e-6, (3, 3))
        point = meet_ground(origin, ray, 5)
        moved = meet_ground(origin + shift, ray + turn, 5 + rise) - point
        reach = (5 - origin[2]) / ray[2]
        assert point[2] == pytest.approx(5)
        assert along_ray(ray) @ (shift + reach * turn - rise * UP) == pytest.approx(moved[:2], abs=1e-7)


def test_the_ellipse_holds_95_percent():
    covariance = np.array([[9.0, -5], [-5, 4]])
    long, short, angle = error_ellipse(covariance)
    points = np.random.default_rng(3).multivariate_normal((0, 0), covariance, 20000) @ turned(z=angle)[:2, :2]
    assert np.mean(np.hypot(*(points / (long, short)).T) < 1) == pytest.approx(0.95, abs=0.005)
