"""Records a flight: from the start, or when `record` is called."""

from collections.abc import Callable
from typing import Any

from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.validate_topic_name import validate_topic_name
from std_msgs.msg import Bool
from std_srvs.srv import SetBool

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.live.health import warn
from siamfcpp_ros.live.recorder import Recorder, recorder_command
from siamfcpp_ros.nodes.common.messages import latched
from siamfcpp_ros.nodes.common.parameters import declare
from siamfcpp_ros.nodes.common.running import steady_timer

TOPICS = (
    *("camera_info", "camera/field_of_view", "target_choice", "tracker_input", "/diagnostics"),
    *("track", "tracks", "track/suspects", "track/prediction", "track/picture_motion", "track/camera_estimate"),
    *("gimbal/rates", "gimbal/attitude", "gimbal/steering", "gimbal/yaw_lock", "gimbal/range"),
    *("vehicle/odometry", "vehicle/fix", "vehicle/attitude", "vehicle/range", "vehicle/terrain", "vehicle/home"),
    *("target/odometry", "target/fix", "target/doubt"),
)


class FlightRecording:
    def __init__(self, node: Node, image_topic: Callable[[bool], str]) -> None:
        """`image_topic(compact)` names where the frames are now. Only one is recorded, or a camera would send both."""
        self._wanted = declare(node, "record.autostart", False, "Record from the start, without a call of `record`.")
        bag = declare(node, "record.bag", "", "The folder to record into. Empty is a new one named by the time.")
        self._compact = declare(node, "record.compact", False, "Record JPEG copies in place of raw frames.")
        more = declare(node, "record.topics", "", "Further topics to record, with spaces or commas between them.")
        names = [*TOPICS, *more.replace(",", " ").split()]
        try:
            self._topics = [node.resolve_topic_name(name) for name in names if validate_topic_name(name)]
        except InvalidTopicNameException as error:
            raise UserError(f"record.topics: {error}") from error
        self._image_topic, command = image_topic, recorder_command()
        self.recorder = Recorder([*command, *["--use-sim-time"] * node.get_parameter("use_sim_time").value], bag)
        self._announce = latched(node, Bool, "recording")
        self._announce(False)
        steady_timer(node, 1.0, self._check)
        if command:
            node.create_service(SetBool, "record", self._on_request)
        elif self._wanted:
            raise UserError("recording needs rosbag2: apt install ros-$ROS_DISTRO-rosbag2")

    @property
    def failing(self) -> bool:
        return self._wanted and self.recorder.bag is None

    def _check(self) -> str:
        """Returns why no recorder could be started, if none could."""
        self._announce(bool(self.recorder.bag))  # before a recorder that has died is replaced
        try:
            if self._wanted:
                self.recorder.keep_recording(list(dict.fromkeys([self._image_topic(self._compact), *self._topics])))
            else:
                self.recorder.stop()
        except UserError as error:
            warn(str(error), "recording")
            return str(error)
        finally:
            self._announce(bool(self.recorder.bag))
        return ""

    def _on_request(self, request: Any, response: Any) -> Any:
        self._wanted = request.data
        problem = self._check() or "the recorder keeps ending: see the log"
        done = f"recording into {self.recorder.bag}" if request.data else "not recording"
        response.success, response.message = not self.failing, problem if self.failing else done
        return response
