"""From a camera on an aircraft to the ground.

The world's axes are east, north and up. A body's, and a camera's, are forward, left and up (REP 103).
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from siamfcpp_ros.geometry.attitude import Attitude, Quaternion

UP = np.array([0.0, 0.0, 1.0])
CHI_SQUARE_95 = -2 * math.log(0.05)  # with two degrees of freedom


class BodyPose(NamedTuple):
    position: np.ndarray
    rotation: np.ndarray  # its columns are forward, left and up, in the world

    def relative_to(self, other: "BodyPose") -> "BodyPose":
        return BodyPose(other.rotation.T @ (self.position - other.position), other.rotation.T @ self.rotation)


class Mount(NamedTuple):
    """Where the camera sits on the airframe, and how it is turned. On a gimbal, the angles add to the reported ones."""

    offset: tuple[float, float, float] = (0.0, 0.0, 0.0)  # metres forward, left and up
    yaw: float = 0.0  # right positive
    pitch: float = 0.0  # up positive
    roll: float = 0.0  # about the optical axis, right side down positive

    def camera(self, vehicle: BodyPose, gimbal: Attitude | None) -> BodyPose:
        """`gimbal` is None for a fixed camera, which tilts with the airframe.

        A gimbal's yaw counts from the nose, but its pitch and roll from the horizon, so it takes only the heading.
        """
        if gimbal is None:
            rotation = vehicle.rotation @ Attitude(self.yaw, self.pitch).matrix()
        else:
            heading = math.atan2(vehicle.rotation[1, 0], vehicle.rotation[0, 0])
            rotation = Attitude(gimbal.yaw + self.yaw - heading, gimbal.pitch + self.pitch, gimbal.roll).matrix()
        if self.roll:
            rotation = rotation @ Attitude(0, 0, self.roll).matrix()
        return BodyPose(vehicle.position + vehicle.rotation @ self.offset, rotation)


def rotation_quaternion(rotation: np.ndarray) -> Quaternion:
    vector = cv2.Rodrigues(rotation)[0].ravel()
    half = math.hypot(*vector) / 2
    x, y, z = (vector * np.sinc(half / math.pi) / 2).tolist()
    return x, y, z, math.cos(half)


def meet_ground(origin: np.ndarray, ray: np.ndarray, height: float) -> np.ndarray:
    """Where a ray that points down reaches z = `height`."""
    return origin + ray * (height - origin[2]) / ray[2]


def along_ray(ray: np.ndarray) -> np.ndarray:
    """The 2x3 projection that slides a displacement along `ray` until it is level.

    The ground point p = c + t * ray moves by this times (dc + t * d_ray - dz * UP), where dz raises the ground.
    """
    x, y, z = ray.tolist()
    return np.array([[1, 0, -x / z], [0, 1, -y / z]])


def error_ellipse(covariance: np.ndarray) -> tuple[float, float, float]:
    """The 95% ellipse's long and short half-axes, and the long one's angle from east towards north."""
    (xx, xy), (_, yy) = covariance[:2, :2].tolist()
    mean, spread = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
    long, short = (math.sqrt(CHI_SQUARE_95 * max(variance, 0)) for variance in (mean + spread, mean - spread))
    return long, short, math.atan2(2 * xy, xx - yy) / 2


def level_error(covariance: np.ndarray) -> float:
    """The standard deviation along the ellipse's long axis, from a pose's 36 numbers. Zeros are an unknown one."""
    return error_ellipse(covariance.reshape(6, 6))[0] / math.sqrt(CHI_SQUARE_95) or math.nan
