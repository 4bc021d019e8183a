"""Rotations as MAVLink gives them: quaternions (w, x, y, z) and Euler angles in the order yaw, pitch, roll."""

import math
from collections.abc import Sequence

from siamfcpp_ros.geometry.attitude import Attitude

Rotation = tuple[float, float, float, float]
STRAIGHT_DOWN = math.radians(89.9)


def from_euler(roll: float, pitch: float, yaw: float) -> Rotation:
    (cr, sr), (cp, sp), (cy, sy) = ((math.cos(angle / 2), math.sin(angle / 2)) for angle in (roll, pitch, yaw))
    return product(product((cy, 0, 0, sy), (cp, 0, sp, 0)), (cr, sr, 0, 0))


def to_euler(rotation: Sequence[float]) -> tuple[float, float, float]:
    """Roll, pitch and yaw. Looking straight down, roll and yaw turn about one axis, and all of that is given as yaw."""
    w, x, y, z = rotation
    pitch = math.atan2(2 * (w * y - z * x), math.hypot(2 * (w * x + y * z), w * w - x * x - y * y + z * z))
    if pitch < -STRAIGHT_DOWN:
        return 0.0, pitch, turn(2 * math.atan2(z, w))
    roll = math.atan2(2 * (w * x + y * z), w * w - x * x - y * y + z * z)
    return roll, pitch, math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


def product(first: Sequence[float], second: Sequence[float]) -> Rotation:
    (a, b, c, d), (w, x, y, z) = first, second
    return (
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    )


def in_body(rotation: Rotation, vector: Sequence[float]) -> tuple[float, float, float]:
    """A vector of the outer frame, along the axes of a body that has this rotation."""
    w, x, y, z = rotation
    return product(product((w, -x, -y, -z), (0, *vector)), rotation)[1:]


def gimbal_attitude(rotation: Sequence[float]) -> Attitude | None:
    """None unless it is a rotation. MAVLink's axes are forward, right and down, and ROS's forward, left and up."""
    w, x, y, z = rotation
    return Attitude.from_quaternion((x, -y, -z, w))


def to_mavlink(attitude: Attitude) -> Rotation:
    x, y, z, w = attitude.quaternion()
    return w, x, -y, -z


def turn(angle: float) -> float:
    """The same angle, from -pi to pi."""
    return math.remainder(angle, math.tau)
