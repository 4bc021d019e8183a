"""DDS is set up through the environment, before rclpy starts."""

import importlib.metadata
import os
import shutil

from siamfcpp_ros.interfaces import SHARE

PROFILE_VARIABLES = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
ROOM_NEEDED = 48 << 20  # the profile's segment, and Fast DDS's own files


def use_shared_memory() -> None:
    """Publish with the shipped profile, unless the user has their own, or /dev/shm is too small, as Docker's is."""
    distribution = _distribution()
    # Fast DDS 2 reads only the first variable. From Kilted on it is deprecated, and both are read.
    read = PROFILE_VARIABLES[:1] if distribution < "kilted" else PROFILE_VARIABLES
    # The localhost profile has no UDP transport, so it is right only where ROS adds its own on loopback.
    by_old_variable = distribution < "kilted" and os.environ.get("ROS_LOCALHOST_ONLY") == "1"
    by_new_variable = distribution > "humble" and os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST"
    name = "shared_memory_localhost.xml" if by_old_variable or by_new_variable else "shared_memory.xml"
    if not any(map(os.environ.get, read)) and shutil.disk_usage("/dev/shm").free > ROOM_NEEDED:
        os.environ[read[-1]] = str(SHARE / "config" / name)


def confine_to_this_machine() -> None:
    """DDS multicasts by default. This process and its children get a domain of their own, on loopback."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if _distribution() == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    os.environ["ROS_DOMAIN_ID"] = str(1 + os.getpid() % 100)
    for name in "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER":
        os.environ.pop(name, None)


def _distribution() -> str:
    """Distributions are named in alphabetical order. The ROS 2 wheels set no ROS_DISTRO, but rclpy's version tells."""
    if name := os.environ.get("ROS_DISTRO"):
        return name
    major = int(importlib.metadata.version("rclpy").partition(".")[0])
    return "humble" if major < 4 else "jazzy" if major < 9 else "kilted"
