"""What the messages of every node need."""

import importlib
from collections.abc import Iterable
from typing import Any

from builtin_interfaces.msg import Time
from rclpy.qos import DurabilityPolicy, QoSProfile

from siamfcpp_ros.errors import UserError

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def message_class(type_name: str) -> Any:
    """Of a type as the ROS graph names it, such as sensor_msgs/msg/Image."""
    package, _, name = type_name.rpartition("/")
    try:
        return getattr(importlib.import_module(package.replace("/", ".")), name)
    except (ImportError, AttributeError) as error:
        debian = package.partition("/")[0].replace("_", "-")
        raise UserError(f"{type_name} is not installed: apt install ros-$ROS_DISTRO-{debian}") from error


def nanoseconds(stamp: Time) -> int:
    return stamp.sec * 10**9 + stamp.nanosec


def time_message(stamp_ns: int) -> Time:
    seconds, rest = divmod(stamp_ns, 10**9)
    return Time(sec=seconds, nanosec=rest)


def filled(kind: type, values: Iterable[float]) -> Any:
    """A message whose fields are x, y, z and perhaps w."""
    return kind(**{name: float(value) for name, value in zip("xyzw", values, strict=False)})
