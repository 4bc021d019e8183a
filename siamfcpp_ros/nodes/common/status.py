"""A node's entries in /diagnostics."""

from collections.abc import Callable, Iterable

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node
from std_msgs.msg import Header

from siamfcpp_ros.nodes.common.running import steady_timer


def status(subject: str, is_well: bool, message: str, **values: object) -> DiagnosticStatus:
    pairs = [KeyValue(key=key, value=str(each)) for key, each in values.items()]
    level = DiagnosticStatus.OK if is_well else DiagnosticStatus.WARN
    return DiagnosticStatus(level=level, name=subject, message=message, values=pairs)


def diagnose(node: Node, check: Callable[[], Iterable[DiagnosticStatus]]) -> Callable[[], None]:
    """Publishes what `check` finds, once a second and whenever the returned function is called."""

    def publish() -> None:
        array = DiagnosticArray(header=Header(stamp=node.get_clock().now().to_msg()), status=list(check()))
        for each in array.status:
            each.name = f"{node.get_fully_qualified_name()}: {each.name}"
        publisher.publish(array)

    publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
    steady_timer(node, 1.0, publish)
    return publish
