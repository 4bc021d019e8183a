"""Feeds a locator by hand."""

import math

import numpy as np

from siamfcpp_ros.geometry.attitude import Attitude, bearing
from siamfcpp_ros.locating.locator import Bearing

LEVEL = (0, 0, 0, 1)
DOWN = Attitude(0, math.radians(-35))
ABOVE = np.array([0.0, 0, 40])


def sight(locator, time, target, position=ABOVE, gimbal=DOWN, size=(math.nan, math.nan)):
    """One frame from an aircraft that faces east."""
    locator.add_pose(time, position, LEVEL)
    locator.add_attitude(time, gimbal.quaternion())
    locator.see(Bearing(time, *bearing(gimbal.matrix().T @ np.subtract(target, position)), size))
    return next(locator.locations(), None)


def frames(seconds, start=0.0):
    return (start + np.arange(round(seconds * 30)) / 30).tolist()
