"""The parameters that choose the model, the engine and the tracking settings."""

import dataclasses
from collections.abc import Callable

import cv2
from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from siamfcpp_ros.engines.selection import ENGINE_NAMES, open_engine
from siamfcpp_ros.live.session import Session
from siamfcpp_ros.model.tracker_model import load_model
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.tracking.settings import Settings
from siamfcpp_ros.tracking.tracker import Tracker


def declare_tracker(node: Node, session: Session) -> Callable[[], Tracker]:
    """Returns what opens one. The session is given the settings, now and whenever they change."""
    model = load_model(declare(node, "model", "default", "A shipped model's name, or a model's folder."))
    name = declare(node, "engine", "auto", "What runs the network. auto takes the fastest.", choices=ENGINE_NAMES)
    threads = declare(node, "threads", 1, "CPU threads for the network.", 1, 256)
    cv2.setNumThreads(threads)  # by default it has one for each core, and they spin after every crop
    plain = declare(node, "plain", False, "The paper's short-term procedure, which never reports a loss.")
    defaults = Settings.of(model)
    values = dataclasses.asdict(defaults)

    def change(parameters: list[Parameter]) -> SetParametersResult:
        values.update({each.name: float(each.value) for each in parameters if each.name in values})
        session.settings = defaults.changed(values)
        return SetParametersResult(successful=True)

    # Callbacks run last first, so this one sees only values that every declaration's check has passed.
    node.add_on_set_parameters_callback(change)
    for each in dataclasses.fields(Settings):
        low, high = each.metadata["range"]
        declare(node, each.name, float(values[each.name]), each.metadata["description"], low, high, live=True)
    return lambda: Tracker(engine=open_engine(model, name, threads), plain=plain)
