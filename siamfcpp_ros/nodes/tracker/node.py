"""The tracker node. Its topics and parameters are in docs/node.md."""

import functools
from collections.abc import Callable

import cv2
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from siamfcpp_ros.engines.selection import ENGINE_NAMES, open_engine
from siamfcpp_ros.live.hints import HintSource
from siamfcpp_ros.live.history import History
from siamfcpp_ros.live.loop import LiveTracking
from siamfcpp_ros.live.requests import Chooser
from siamfcpp_ros.live.session import Report, Session
from siamfcpp_ros.live.supervisor import supervise
from siamfcpp_ros.live.targets import MAX_TARGETS
from siamfcpp_ros.live.worker import Background
from siamfcpp_ros.model.tracker_model import load_model
from siamfcpp_ros.msg import Track
from siamfcpp_ros.nodes.common.parameters import declare, declare_settings
from siamfcpp_ros.nodes.tracker.bearings import Bearings
from siamfcpp_ros.nodes.tracker.camera import Camera
from siamfcpp_ros.nodes.tracker.candidates import listen_for_candidates
from siamfcpp_ros.nodes.tracker.diagnostics import Diagnostics
from siamfcpp_ros.nodes.tracker.overlays import Overlays
from siamfcpp_ros.nodes.tracker.recording import FlightRecording
from siamfcpp_ros.nodes.tracker.requests import RequestServer
from siamfcpp_ros.nodes.tracker.results import ResultPublisher
from siamfcpp_ros.nodes.tracker.viewers import Viewers
from siamfcpp_ros.tracking.settings import Settings
from siamfcpp_ros.tracking.tracker import Tracker

CLOSING_SECONDS = 1.0


class TrackerNode(LifecycleNode):
    def __init__(self) -> None:
        super().__init__("tracker")
        seconds = declare(self, "history_seconds", 3.0, "How far back a target may be chosen.", 0, 60)
        megabytes = declare(self, "history_megabytes", 256.0, "The most memory that those frames take.", 0, 16384)
        timeout = declare(self, "camera_timeout", 0.5, "Seconds without a frame until NO_CAMERA.", 0.05, 3600)
        autostart = declare(self, "autostart", True, "Configure and activate without a lifecycle manager.")
        max_targets = declare(self, "max_targets", MAX_TARGETS, "How many targets may be followed at once.", 1, 32)
        bearings, history = Bearings(self), History(seconds, int(megabytes * 1e6))
        results = ResultPublisher(self, bearings, lambda: self._live.health.dropped, self._published)
        session = Session(history, HintSource(timeout, bearings.focal_length), results, max_targets)
        self._live: LiveTracking = LiveTracking(session, timeout)
        listen_for_candidates(self, session.hints)
        self._engine = Background("engine", functools.partial(supervise, self._live, self._declare_tracker(session)))
        self._camera, self._overlays = Camera(self, self._live), Overlays(self)
        self._recording, self._chooser = FlightRecording(self, self._camera.recorded_topic), Chooser(self._live)
        Viewers(self, self._overlays, RequestServer(self, self._chooser).choose, history.had)
        self._diagnostics = Diagnostics(self, self._live, self._camera, bearings, self._recording)
        if autostart:
            self.trigger_configure()
            self.trigger_activate()

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._engine.start()
        return super().on_configure(state)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._live.activate()
        self._camera.start()
        return super().on_activate(state)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._camera.stop()
        self._live.pause()
        return super().on_deactivate(state)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._release()
        return super().on_cleanup(state)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._release()
        return super().on_shutdown(state)

    def destroy_node(self) -> None:
        self._chooser.close()
        self._release()
        self._live.close(CLOSING_SECONDS)
        self._overlays.close()
        self._camera.copies.worker.close()
        self._recording.recorder.close()
        super().destroy_node()

    def _declare_tracker(self, session: Session) -> Callable[[], Tracker]:
        """Returns what opens one. The session is given the settings, now and whenever they change."""
        model = load_model(declare(self, "model", "default", "A shipped model's name, or a model's folder."))
        name = declare(self, "engine", "auto", "What runs the network. auto takes the fastest.", choices=ENGINE_NAMES)
        threads = declare(self, "threads", 1, "CPU threads for the network.", 1, 256)
        cv2.setNumThreads(threads)  # by default it has one for each core, and they spin after every crop
        plain = declare(self, "plain", False, "The paper's short-term procedure, which never reports a loss.")
        change = functools.partial(setattr, session, "settings")
        change(declare_settings(self, Settings.of(model), on_change=change))
        return lambda: Tracker(engine=open_engine(model, name, threads), plain=plain)

    def _release(self) -> None:
        self._camera.stop()
        self._live.pause()
        self._engine.stop()
        self._live.order(self._live.session.use, None)

    def _published(self, track: Track, report: Report) -> None:
        self._overlays.offer(track.header, report.frame, report.overview)
        self._diagnostics.note(report, track.latency)
