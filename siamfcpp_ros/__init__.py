"""SiamFC++ single-object tracking for ROS 2, and without it."""

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.tracking.settings import Settings
from siamfcpp_ros.tracking.tracker import Tracker

__all__ = ["Box", "Estimate", "Settings", "State", "Tracker", "UserError"]
