"""A gimbal's attitude and rates, and their forms in ROS's axes (REP 103: x forward, y left, z up)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Quaternion = tuple[float, float, float, float]  # x, y, z, w


class Rates(NamedTuple):
    yaw: float  # right positive
    pitch: float  # up positive

    def about_ros_axes(self) -> tuple[float, float]:
        """About y and z. Both are right-handed, so positive is down and left."""
        return 0.0 - self.pitch, 0.0 - self.yaw

    @classmethod
    def from_ros_axes(cls, y: float, z: float) -> "Rates":
        return cls(0.0 - z, 0.0 - y)


STILL = Rates(0.0, 0.0)


class Attitude(NamedTuple):
    """Yaw, then roll, then pitch. That is the order of a gimbal's joints, and it is regular looking straight down."""

    yaw: float
    pitch: float
    roll: float = 0.0  # right side down positive

    def matrix(self) -> np.ndarray:
        """Its columns are the camera's forward, left and up."""
        (cy, sy), (cp, sp), (cr, sr) = ((math.cos(angle), math.sin(angle)) for angle in self)
        unturned = np.array([[cp, 0, -sp], [-sr * sp, cr, -sr * cp], [cr * sp, sr, cr * cp]])
        return np.array([[cy, sy, 0], [-sy, cy, 0], [0, 0, 1]]) @ unturned

    def heading(self) -> float:
        """Where the forward axis points, right positive. It differs from `yaw` in a bank with the nose up or down."""
        return self.yaw + math.atan2(math.sin(self.roll) * math.sin(self.pitch), math.cos(self.pitch))

    def quaternion(self) -> Quaternion:
        (cy, sy), (cp, sp), (cr, sr) = ((math.cos(angle / 2), math.sin(angle / 2)) for angle in self)
        x, y, z, w = sr * cp, -cr * sp, -sr * sp, cr * cp
        return cy * x + sy * y, cy * y - sy * x, cy * z - sy * w, cy * w + sy * z

    @classmethod
    def from_matrix(cls, rotation: np.ndarray) -> "Attitude":
        (_, xy, _), (_, yy, _), (zx, zy, zz) = rotation.tolist()
        return cls(math.atan2(xy, yy), math.atan2(zx, zz), math.asin(within(zy, (-1, 1))))

    @classmethod
    def from_quaternion(cls, quaternion: Sequence[float]) -> "Attitude | None":
        return cls.from_matrix(rotation_matrix(quaternion)) if is_rotation(quaternion) else None


def is_rotation(quaternion: Sequence[float]) -> bool:
    """Drivers send zeros or NaN for an unknown attitude."""
    return 0.9 < math.hypot(*quaternion) < 1.1


def rotation_matrix(quaternion: Sequence[float]) -> np.ndarray:
    """From x, y, z and w, of any length but zero."""
    norm = math.hypot(*quaternion)
    x, y, z, w = (value / norm for value in quaternion)
    first = w * w + x * x - 0.5, x * y - z * w, x * z + y * w
    second = x * y + z * w, w * w + y * y - 0.5, y * z - x * w
    third = x * z - y * w, y * z + x * w, w * w + z * z - 0.5
    return 2 * np.array([first, second, third])


def euler_matrix(yaw: float, pitch: float, roll: float) -> np.ndarray:
    """Turned right, tilted up, and then rolled about the forward axis, as an airframe's angles are given."""
    return Attitude(yaw, pitch).matrix() @ Attitude(0, 0, roll).matrix()


def direction(azimuth: float, elevation: float) -> np.ndarray:
    """The unit vector (forward, left, up)."""
    level = math.cos(elevation)
    return np.array([level * math.cos(azimuth), -level * math.sin(azimuth), math.sin(elevation)])


def bearing(vector: np.ndarray) -> np.ndarray:
    """The azimuth and elevation of (forward, left, up)."""
    forward, left, up = vector.tolist()
    return np.array([math.atan2(-left, forward), math.atan2(up, math.hypot(forward, left))])


def off_axis(bearings: np.ndarray) -> np.ndarray:
    """The angle from the optical axis of each azimuth and elevation."""
    return np.arccos(np.cos(bearings, dtype=float).prod(axis=-1))


def wrapped(angles: np.ndarray) -> np.ndarray:
    return (angles + math.pi) % math.tau - math.pi


def turn(angle: float) -> float:
    """The same angle, from -pi to pi."""
    return math.remainder(angle, math.tau)


def within(value: float, limits: tuple[float, float]) -> float:
    return min(max(value, limits[0]), limits[1])
