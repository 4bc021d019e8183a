"""From the odometry's frame to latitude, longitude and height above the WGS 84 ellipsoid, never above sea level."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np
import pymap3d

from siamfcpp_ros.geometry.series import PoseHistory

FIX_LIFE = 5.0  # seconds


class Fix(NamedTuple):
    time: float
    latitude: float  # degrees
    longitude: float
    altitude: float  # above the ellipsoid; NaN if unknown
    covariance: np.ndarray  # east, north and up; zero if unknown


def is_on_earth(latitude: float, longitude: float) -> bool:
    """Receivers give NaN or two zeros before their first fix."""
    return abs(latitude) <= 90 and abs(longitude) <= 360 and (latitude, longitude) != (0, 0)


def moved(fix: Fix, offset: np.ndarray) -> tuple[float, float, float]:
    """The latitude, longitude and altitude that lie `offset` east, north and up from `fix`."""
    known = math.isfinite(fix.altitude)
    place = pymap3d.enu2geodetic(*offset.tolist(), fix.latitude, fix.longitude, fix.altitude if known else 0.0)
    return float(place[0]), float(place[1]), float(place[2]) if known else math.nan


class Georeference:
    """Ties the odometry's frame to the Earth at the aircraft, by a fix and the odometry of the same moment."""

    def __init__(self, poses: PoseHistory, counted_error: float) -> None:
        """`counted_error` is the aircraft's horizontal error that the covariances given to `fix` hold already."""
        self._poses, self._counted_error = poses, counted_error
        self.fixes: deque[Fix] = deque(maxlen=256)

    def fix(self, time: float, position: np.ndarray, covariance: np.ndarray) -> Fix | None:
        """None without a recent fix."""
        for fix in reversed(self.fixes):
            if abs(time - fix.time) <= FIX_LIFE and (pose := self._poses.pose(fix.time)) is not None:
                further = np.maximum(fix.covariance.diagonal() - self._counted_error**2 * np.array([1, 1, 0]), 0)
                return Fix(time, *moved(fix, position - pose[4:]), covariance + np.diag(further))
        return None
