"""The tracker's parameters, and the engine's life: opened in the background, and again if it keeps failing."""

import dataclasses
import functools
import threading
import time
from concurrent.futures import Future

import cv2
from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from siamfcpp_ros.engines.selection import ENGINE_NAMES, open_engine
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.live.loop import LiveTracking, settle
from siamfcpp_ros.live.supervisor import ReopeningEngine
from siamfcpp_ros.model import load_model
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.tracking.settings import Settings
from siamfcpp_ros.tracking.tracker import Tracker

REOPEN_AFTER = 3.0  # seconds of nothing but faults


class TrackerSetup:
    """For the executor's thread."""

    def __init__(self, node: Node, live: LiveTracking) -> None:
        self._node, self._live = node, live
        model = load_model(declare(node, "model", "default", "A shipped model's name, or a model's folder."))
        name = declare(node, "engine", "auto", "What runs the network. auto takes the fastest.", choices=ENGINE_NAMES)
        threads = declare(node, "threads", 1, "CPU threads for the network.", 1, 256)
        cv2.setNumThreads(threads)  # by default it has one for each core, and they spin after every crop
        self._open = functools.partial(open_engine, model, name, threads)
        self._plain = declare(node, "plain", False, "The paper's short-term procedure, which never reports a loss.")
        self.engine: ReopeningEngine | None = None
        self._opening: Future[ReopeningEngine] | None = None
        self._opened = node.create_guard_condition(self._install)
        self._reopening: threading.Thread | None = None
        self._reopened_at = 0.0
        self._wanted = False
        try:
            self._settings = Settings().changed(model.spec.settings)
        except UserError as error:
            raise model.damaged(str(error)) from error
        # Callbacks run last first, so this one sees only values that every declaration's check has passed.
        node.add_on_set_parameters_callback(self._on_parameters)
        for each in dataclasses.fields(Settings):
            default, (low, high) = float(getattr(self._settings, each.name)), each.metadata["range"]
            declare(node, each.name, default, each.metadata["description"], low, high, live=True)

    def open(self) -> None:
        """Returns at once, as TensorRT may take minutes to build an engine."""
        if self._opening is None:
            self._opening = Future()
            self._opening.add_done_callback(lambda _: self._opened.trigger())
            work = self._opening, lambda: ReopeningEngine(self._open())
            threading.Thread(target=settle, args=work, name="opening", daemon=True).start()
        self._wanted = True

    def close(self) -> None:
        self._wanted = False
        engine, self.engine = self.engine, None
        if engine is not None:
            self._live.order(lambda session: session.use(None))
            self._live.order(lambda _: engine.close())

    def reopen_if_failing(self) -> None:
        engine, since = self.engine, self._live.health.failing_since
        if engine is None or since is None or (self._reopening is not None and self._reopening.is_alive()):
            return
        if time.monotonic() - max(since, self._reopened_at) >= REOPEN_AFTER:
            self._reopening = threading.Thread(target=self._reopen, args=(engine,), name="reopening", daemon=True)
            self._reopening.start()

    def _reopen(self, engine: ReopeningEngine) -> None:
        """Not on the tracking thread, as this may be a build of minutes, and the old engine may yet recover."""
        self._node.get_logger().warning("the engine keeps failing, so it is opened again")
        try:
            fresh = self._open()
            self._live.order(lambda _: engine.replace(fresh)).result()
            self._live.health.engine_worked()
        except Exception as error:
            self._live.health.engine_failed(error)
        self._reopened_at = time.monotonic()

    def _install(self) -> None:
        assert self._opening is not None
        engine, self._opening = self._opening.result(), None  # a failure to open ends the node
        self.engine = engine
        tracker = Tracker(engine=engine, plain=self._plain, settings=dataclasses.asdict(self._settings))
        self._live.order(lambda session: session.use(tracker))
        if self._wanted:
            self._node.get_logger().info(f"ready, on {engine} with model {engine.model.folder}")
        else:
            self.close()

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        names = dataclasses.asdict(self._settings)
        if values := {each.name: float(each.value) for each in parameters if each.name in names}:
            try:
                settings = self._settings = self._settings.changed(values)
            except UserError as error:
                return SetParametersResult(successful=False, reason=str(error))
            self._live.order(lambda session: session.change(settings))
        return SetParametersResult(successful=True)
