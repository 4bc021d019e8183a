"""DDS is set up through the environment, before rclpy starts."""

import os
import shutil
from pathlib import Path

from siamfcpp_ros.interfaces import SHARE

PROFILE_VARIABLES = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
ROOM_NEEDED = 48 << 20  # the profile's segment, and Fast DDS's own files


def use_shared_memory() -> None:
    """Publish with the shipped profile, unless the user has their own, or /dev/shm is too small, as Docker's is."""
    if not any(name in os.environ for name in PROFILE_VARIABLES) and shutil.disk_usage("/dev/shm").free > ROOM_NEEDED:
        os.environ[PROFILE_VARIABLES[0]] = str(shared_memory_profile())


def shared_memory_profile() -> Path:
    settings = os.environ.get("ROS_LOCALHOST_ONLY"), os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE")
    name = "shared_memory_localhost.xml" if "1" in settings or "LOCALHOST" in settings else "shared_memory.xml"
    return SHARE / "config" / name


def confine_to_this_machine() -> None:
    """DDS multicasts by default. This process and its children get a domain of their own, on loopback."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    os.environ["ROS_DOMAIN_ID"] = str(1 + os.getpid() % 100)
    for name in "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER":
        os.environ.pop(name, None)
