"""A node's entry in /diagnostics, and its warnings in the log."""

import math
import time
from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from std_msgs.msg import Header

REPEAT = 10.0  # seconds before one warning is logged again


class Status:
    def __init__(self, node: Node, subject: str) -> None:
        self._node, self._name = node, f"{node.get_fully_qualified_name()}: {subject}"
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._logged: dict[str, float] = {}

    def publish(
        self, message: str, values: Mapping[str, object], ok: bool, broken: bool = False, hardware: str = ""
    ) -> None:
        level = DiagnosticStatus.ERROR if broken else DiagnosticStatus.OK if ok else DiagnosticStatus.WARN
        status = DiagnosticStatus(level=level, name=self._name, hardware_id=hardware)
        status.message, status.values = message, [KeyValue(key=key, value=str(each)) for key, each in values.items()]
        header = Header(stamp=self._node.get_clock().now().to_msg())
        self._publisher.publish(DiagnosticArray(header=header, status=[status]))

    def warn(self, text: str) -> None:
        """Each text has a throttle of its own, so that a new reason is not hidden by the last."""
        if (now := time.monotonic()) - self._logged.get(text, -math.inf) >= REPEAT:
            self._logged[text] = now
            self._node.get_logger().warning(text)
