"""The parameters that choose the model, the engine and the tracking settings."""

import dataclasses
import functools

import cv2
from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.engines.selection import ENGINE_NAMES, open_engine
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.live.loop import LiveTracking
from siamfcpp_ros.model.tracker_model import load_model
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.tracking.settings import Settings
from siamfcpp_ros.tracking.tracker import Tracker


class TrackerParameters:
    def __init__(self, node: Node, live: LiveTracking) -> None:
        self._live = live
        model = load_model(declare(node, "model", "default", "A shipped model's name, or a model's folder."))
        name = declare(node, "engine", "auto", "What runs the network. auto takes the fastest.", choices=ENGINE_NAMES)
        threads = declare(node, "threads", 1, "CPU threads for the network.", 1, 256)
        cv2.setNumThreads(threads)  # by default it has one for each core, and they spin after every crop
        self.open_engine = functools.partial(open_engine, model, name, threads)
        self._plain = declare(node, "plain", False, "The paper's short-term procedure, which never reports a loss.")
        self._settings = Settings.of(model)
        # Callbacks run last first, so this one sees only values that every declaration's check has passed.
        node.add_on_set_parameters_callback(self._on_parameters)
        for each in dataclasses.fields(Settings):
            default, (low, high) = float(getattr(self._settings, each.name)), each.metadata["range"]
            declare(node, each.name, default, each.metadata["description"], low, high, live=True)

    def make_tracker(self, engine: Engine) -> Tracker:
        return Tracker(engine=engine, plain=self._plain, settings=dataclasses.asdict(self._settings))

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        names = dataclasses.asdict(self._settings)
        if values := {each.name: float(each.value) for each in parameters if each.name in names}:
            try:
                settings = self._settings = self._settings.changed(values)
            except UserError as error:
                return SetParametersResult(successful=False, reason=str(error))
            self._live.order(lambda session: session.change(settings))
        return SetParametersResult(successful=True)
