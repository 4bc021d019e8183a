"""What the messages of every node need."""

import functools
import importlib
import time
from collections.abc import Callable, Iterable
from typing import Any

from builtin_interfaces.msg import Time
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Header

from siamfcpp_ros.errors import UserError

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)  # hears either kind of publisher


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
    return Time(sec=stamp_ns // 10**9, nanosec=stamp_ns % 10**9)


def stamp_of(node: Node, header: Header, age: float = 0.0) -> int:
    """In nanoseconds. A message without a stamp counts as `age` seconds old, if that is plausible."""
    return nanoseconds(header.stamp) or node.get_clock().now().nanoseconds - round(age * 1e9 if abs(age) < 10 else 0)


def stamp_at(node: Node, moment: float) -> Time:
    """The node's time at a moment on `time.monotonic()`."""
    return time_message(max(node.get_clock().now().nanoseconds - round((time.monotonic() - moment) * 1e9), 0))


def latched(node: Node, kind: type, topic: str) -> Callable[[object], None]:
    """Publishes each value that differs from the last, as a message's `data`."""
    publisher = node.create_publisher(kind, topic, LATCHED)
    return functools.lru_cache(maxsize=1)(lambda value: publisher.publish(kind(data=value)))


def filled(kind: type, values: Iterable[float]) -> Any:
    """A message whose fields are x, y, z and perhaps w."""
    return kind(**{name: float(value) for name, value in zip("xyzw", values, strict=False)})
