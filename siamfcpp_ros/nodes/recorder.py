"""Records topics into a bag where ROS 2 has no rosbag2, as with its wheels. The tracker node starts it."""

import argparse
import contextlib
import importlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from siamfcpp_ros.errors import UserError, require
from siamfcpp_ros.nodes.common.messages import message_class
from siamfcpp_ros.nodes.common.running import run, steady_timer

SEARCH_PERIOD = 0.1
SAVING_PERIOD = 0.5
DEPTH = 100
IDL_NAMES = {"boolean": "bool", "octet": "byte", "float": "float32", "double": "float64"}


class RecorderNode(Node):
    def __init__(self, bag: Path, topics: list[str], use_sim_time: bool) -> None:
        super().__init__("recorder", parameter_overrides=[Parameter("use_sim_time", value=use_sim_time)])
        rosbag2 = require("rosbags.rosbag2", "recording without rosbag2")
        self._typesys = importlib.import_module("rosbags.typesys")
        self._types = self._typesys.get_typestore(self._typesys.Stores.EMPTY)
        self._missing = set(topics)
        try:
            self._writer = rosbag2.Writer(bag, version=8, storage_plugin=rosbag2.StoragePlugin.MCAP)
            self._writer.open()
        except (OSError, rosbag2.WriterError) as error:
            raise UserError(f"cannot record into {bag}: {error}") from error
        steady_timer(self, SEARCH_PERIOD, self._search)
        steady_timer(self, SAVING_PERIOD, self._save)

    def destroy_node(self) -> None:
        with contextlib.suppress(OSError):  # a full disk, of which the log has told
            self._writer.close()
        super().destroy_node()

    def _save(self) -> None:
        """The writer would keep a megabyte to itself, and that dies with this process."""
        storage = self._writer.storage
        with _writing():
            if storage.chunk.msgs:
                storage.close_chunk()
            storage.bio.flush()

    def _search(self) -> None:
        for topic in tuple(self._missing):
            if publishers := self.get_publishers_info_by_topic(topic):
                self._missing.remove(topic)
                try:
                    self._subscribe(topic, publishers[0].topic_type, [each.qos_profile for each in publishers])
                except UserError as error:
                    self.get_logger().warning(f"{topic} is not recorded: {error}")

    def _subscribe(self, topic: str, type_name: str, offers: list[QoSProfile]) -> None:
        self._learn(type_name)
        connection = self._writer.add_connection(topic, type_name, typestore=self._types)
        qos = QoSProfile(depth=DEPTH)
        if any(each.reliability != ReliabilityPolicy.RELIABLE for each in offers):
            qos.reliability = ReliabilityPolicy.BEST_EFFORT
        if all(each.durability == DurabilityPolicy.TRANSIENT_LOCAL for each in offers):
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL

        def write(data: Any) -> None:
            with _writing():
                self._writer.write(connection, self.get_clock().now().nanoseconds, data)

        self.create_subscription(message_class(type_name), topic, write, qos, raw=True)

    def _learn(self, type_name: str) -> None:
        """Registers a message's definition, and those of its parts, from its generated class."""
        if type_name in self._types.fielddefs:
            return
        kind = message_class(type_name)
        for slot in kind.SLOT_TYPES:
            if hasattr(part := getattr(slot, "value_type", slot), "namespaces"):
                self._learn("/".join(part.namespaced_name()))
        fields = (f"{_msg_type(type_)} {name}" for name, type_ in kind.get_fields_and_field_types().items())
        self._types.register(self._typesys.get_types_from_msg("\n".join(fields), type_name))


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot record: {error}") from error


def _msg_type(idl: str) -> str:
    """As a .msg file spells a field's type: sequence<double, 3> is float64[<=3]."""
    if sequence := re.fullmatch(r"sequence<(.+?)(?:, (\d+))?>", idl):
        return f"{_msg_type(sequence[1])}[{f'<={sequence[2]}' if sequence[2] else ''}]"
    base, bracket, length = idl.partition("[")
    return IDL_NAMES.get(base, re.sub(r"<(\d+)>", r"<=\1", base)) + bracket + length


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", dest="bag", type=Path, required=True)
    parser.add_argument("--use-sim-time", action="store_true")
    parser.add_argument("--topics", action="store_true", dest="ignored")
    parser.add_argument("topics", nargs="+")
    given = parser.parse_args()
    run(lambda: RecorderNode(given.bag, given.topics, given.use_sim_time))
