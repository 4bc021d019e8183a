"""The tracker node. Its topics and parameters are in docs/node.md."""

from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from siamfcpp_ros.live.hints import HintSource
from siamfcpp_ros.live.history import History
from siamfcpp_ros.live.loop import LiveTracking
from siamfcpp_ros.live.session import Report
from siamfcpp_ros.live.supervisor import EngineSupervisor
from siamfcpp_ros.live.targets import MAX_TARGETS
from siamfcpp_ros.msg import Track
from siamfcpp_ros.nodes.common.camera_source import CameraSource
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.nodes.tracker.bearings import Bearings
from siamfcpp_ros.nodes.tracker.candidates import listen_for_candidates
from siamfcpp_ros.nodes.tracker.diagnostics import Diagnostics
from siamfcpp_ros.nodes.tracker.own_camera import OwnCamera
from siamfcpp_ros.nodes.tracker.parameters import TrackerParameters
from siamfcpp_ros.nodes.tracker.recording import FlightRecording
from siamfcpp_ros.nodes.tracker.requests import RequestServer
from siamfcpp_ros.nodes.tracker.results import ResultPublisher
from siamfcpp_ros.nodes.tracker.topic_camera import TopicCamera
from siamfcpp_ros.nodes.tracker.viewers import Viewers

CLOSING_SECONDS = 1.0


class TrackerNode(LifecycleNode):
    def __init__(self) -> None:
        super().__init__("tracker")
        seconds = declare(self, "history_seconds", 3.0, "How far back a target may be chosen.", 0, 60)
        megabytes = declare(self, "history_megabytes", 256.0, "The most memory that those frames take.", 0, 16384)
        timeout = declare(self, "camera_timeout", 0.5, "Seconds without a frame until NO_CAMERA.", 0.05, 3600)
        autostart = declare(self, "autostart", True, "Configure and activate without a lifecycle manager.")
        max_targets = declare(self, "max_targets", MAX_TARGETS, "How many targets may be followed at once.", 1, 32)
        bearings = Bearings(self)
        hints = HintSource(timeout, bearings.focal_length)
        results = ResultPublisher(self, bearings, lambda: self._live.health.dropped, self._published)
        self._live: LiveTracking = LiveTracking(History(seconds, int(megabytes * 1e6)), timeout, hints, results)
        listen_for_candidates(self, hints)
        parameters = TrackerParameters(self, self._live)
        self._supervisor = EngineSupervisor(self._live, parameters.open_engine, parameters.make_tracker, max_targets)
        failed = self.create_guard_condition(self._supervisor.failure.result)  # raises, which ends the node
        self._supervisor.failure.add_done_callback(lambda _: failed.trigger())
        self._camera = self._open_camera()
        self._requests = RequestServer(self, self._live, self._supervisor.why_not_ready)
        self._viewers = Viewers(self, self._requests.choose, self._live.history.had)
        self._recording = FlightRecording(self, self._camera.recorded_topic)
        self._diagnostics = Diagnostics(self, self._live, self._supervisor, self._camera, bearings, self._recording)
        # Not on ROS time, which may be paused.
        self.create_timer(1.0, self._check, clock=Clock(clock_type=ClockType.STEADY_TIME))
        if autostart:
            self.trigger_configure()
            self.trigger_activate()

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._supervisor.open()
        self._requests.chooser.prepare()
        return super().on_configure(state)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._live.watch_camera()
        self._camera.start()
        return super().on_activate(state)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._pause()
        return super().on_deactivate(state)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._supervisor.close()
        return super().on_cleanup(state)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._pause()
        self._supervisor.close()
        return super().on_shutdown(state)

    def destroy_node(self) -> None:
        self._requests.chooser.close()
        self._pause()
        self._supervisor.close()
        self._live.close(CLOSING_SECONDS)
        self._viewers.close()
        self._camera.close()
        self._recording.close()
        super().destroy_node()

    def _open_camera(self) -> OwnCamera | TopicCamera:
        transports, reliabilities = ("auto", "raw", "compressed"), ("auto", "reliable", "best_effort")
        transport = declare(self, "transport", "auto", "auto prefers raw images to compressed.", choices=transports)
        reliability = declare(self, "reliability", "auto", "auto follows the camera.", choices=reliabilities)
        source = CameraSource(self)
        if source.source is not None:
            return OwnCamera(self, self._live, source, transport)
        return TopicCamera(self, self._live, transport, reliability)

    def _pause(self) -> None:
        self._camera.stop()
        self._live.pause()

    def _check(self) -> None:
        self._recording.check()
        self._diagnostics.publish()

    def _published(self, track: Track, report: Report) -> None:
        self._viewers.offer(track.header, report.frame, report.overview)
        self._diagnostics.note(report, track.latency)
