"""The tracker node. Its topics and parameters are in docs/node.md."""

import time

from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header

from siamfcpp_ros.live.history import History
from siamfcpp_ros.live.loop import LiveTracking
from siamfcpp_ros.live.session import Report, TargetChange
from siamfcpp_ros.live.supervisor import EngineSupervisor
from siamfcpp_ros.msg import TargetChoice, Track
from siamfcpp_ros.nodes.common import messages
from siamfcpp_ros.nodes.common.camera_source import CameraSource
from siamfcpp_ros.nodes.common.dds import use_shared_memory
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.nodes.tracker_parts.bearings import Bearings
from siamfcpp_ros.nodes.tracker_parts.diagnostics import Diagnostics
from siamfcpp_ros.nodes.tracker_parts.own_camera import OwnCamera
from siamfcpp_ros.nodes.tracker_parts.recording import Recording
from siamfcpp_ros.nodes.tracker_parts.requests import Requests
from siamfcpp_ros.nodes.tracker_parts.topic_camera import TopicCamera
from siamfcpp_ros.nodes.tracker_parts.tracker_parameters import TrackerParameters
from siamfcpp_ros.nodes.tracker_parts.viewers import Viewers

CLOSING_SECONDS = 1.0
CHOICES_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)  # a recorder may start late


class TrackerNode(LifecycleNode):
    def __init__(self) -> None:
        super().__init__("tracker")
        seconds = declare(self, "history_seconds", 3.0, "How far back a target may be chosen.", 0, 60)
        megabytes = declare(self, "history_megabytes", 256.0, "The most memory that those frames take.", 0, 16384)
        timeout = declare(self, "camera_timeout", 0.5, "Seconds without a frame until NO_CAMERA.", 0.05, 3600)
        autostart = declare(self, "autostart", True, "Configure and activate without a lifecycle manager.")
        self._active, self._frame_id = False, ""
        self._tracks = self.create_publisher(Track, "track", 10)
        self._choices = self.create_publisher(TargetChoice, "target_choice", CHOICES_QOS)
        self._detections = None
        if messages.Detection2DArray is not None:
            self._detections = self.create_publisher(messages.Detection2DArray, "detections", 10)
        else:
            self.get_logger().warning("vision_msgs is not installed, so there is no detections or target_detection")
        self._live = LiveTracking(History(seconds, int(megabytes * 1e6)), timeout, self._report, self._record)
        parameters = TrackerParameters(self, self._live)
        self._supervisor = EngineSupervisor(self._live, parameters.open_engine, parameters.make_tracker)
        failed = self.create_guard_condition(self._supervisor.failure.result)  # raises, which ends the node
        self._supervisor.failure.add_done_callback(lambda _: failed.trigger())
        self._camera = self._open_camera()
        self._requests = Requests(self, self._live, self._hindrance)
        self._diagnostics = Diagnostics(self, self._live)
        self._bearings = Bearings(self)
        self._viewers = Viewers(self, self._requests.choose, self._live.history.had)
        self._recording = Recording(self, self._camera.recorded_topic)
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
        self._active = True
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
        self._active = False
        self._camera.stop()
        self._live.pause()

    def _hindrance(self) -> str:
        if not self._active:
            return "the node is not active"
        return "" if self._supervisor.engine else "the engine is loading, which can take minutes the first time"

    def _check(self) -> None:
        self._recording.check()
        self._diagnostics.publish(self._hindrance(), str(self._supervisor.engine or "none"), self._camera.description)

    def _report(self, report: Report) -> None:
        if report.shot is not None:
            header = report.shot.header
            self._frame_id = header.frame_id
        else:
            header = Header(stamp=self.get_clock().now().to_msg(), frame_id=self._frame_id)
        track = messages.track_message(header, report)
        track.dropped_frames = self._live.health.dropped
        self._bearings.fill(track, report.estimate)
        if report.shot is not None:
            track.latency = time.monotonic() - report.shot.arrived
        self._tracks.publish(track)
        if self._detections is not None and self._detections.get_subscription_count():
            self._detections.publish(messages.detections_message(track))
        self._viewers.offer(header, report.frame, report.estimate)
        self._diagnostics.note(report, track.latency)
        if report.shot is None and self._active:
            self._live.health.warn("camera", f"no frames on {self._camera.description}, so nothing is tracked")

    def _record(self, choice: TargetChange) -> None:
        self._choices.publish(messages.choice_message(choice))


def main() -> None:
    use_shared_memory()  # or an overlay would fill the segment that `track` goes through
    run(TrackerNode)


if __name__ == "__main__":
    main()
