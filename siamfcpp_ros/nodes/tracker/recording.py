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
from siamfcpp_ros.nodes.common.messages import LATCHED
from siamfcpp_ros.nodes.common.parameters import declare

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
        self._state, self._announced = node.create_publisher(Bool, "recording", LATCHED), False
        self._state.publish(Bool(data=False))
        if command:
            node.create_service(SetBool, "record", self._on_request)
        elif self._wanted:
            raise UserError("recording needs rosbag2: apt install ros-$ROS_DISTRO-rosbag2")

    @property
    def failing(self) -> bool:
        return self._wanted and self.recorder.bag is None

    def check(self) -> str:
        """Call it every so often. Returns why no recorder could be started, if none could."""
        self._announce()  # before a recorder that has died is replaced
        try:
            if self._wanted:
                self.recorder.keep_recording(list(dict.fromkeys([self._image_topic(self._compact), *self._topics])))
            else:
                self.recorder.stop()
        except UserError as error:
            warn("recording", str(error))
            return str(error)
        finally:
            self._announce()
        return ""

    def _announce(self) -> None:
        if bool(self.recorder.bag) != self._announced:
            self._announced = not self._announced
            self._state.publish(Bool(data=self._announced))

    def _on_request(self, request: Any, response: Any) -> Any:
        self._wanted = request.data
        problem = self.check()
        response.success = not self.failing
        if response.success:
            response.message = f"recording into {self.recorder.bag}" if request.data else "not recording"
        else:
            response.message = problem or "the recorder keeps ending: see the log"
        return response
