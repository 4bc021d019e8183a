"""MAVLink's camera protocol: the commands and requests of a ground station.

Image coordinates run from 0 to 1, from the top left.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, Protocol

from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.mavlink.camera_status import CameraStatus
from siamfcpp_ros.mavlink.link import Link

IMAGE_STATUS = mavlink.MAVLINK_MSG_ID_CAMERA_TRACKING_IMAGE_STATUS
GEO_STATUS = mavlink.MAVLINK_MSG_ID_CAMERA_TRACKING_GEO_STATUS

OLD_REQUESTS = {
    mavlink.MAV_CMD_REQUEST_CAMERA_INFORMATION: mavlink.MAVLINK_MSG_ID_CAMERA_INFORMATION,
    mavlink.MAV_CMD_REQUEST_CAMERA_SETTINGS: mavlink.MAVLINK_MSG_ID_CAMERA_SETTINGS,
    mavlink.MAV_CMD_REQUEST_CAMERA_CAPTURE_STATUS: mavlink.MAVLINK_MSG_ID_CAMERA_CAPTURE_STATUS,
    mavlink.MAV_CMD_REQUEST_VIDEO_STREAM_INFORMATION: mavlink.MAVLINK_MSG_ID_VIDEO_STREAM_INFORMATION,
    mavlink.MAV_CMD_REQUEST_VIDEO_STREAM_STATUS: mavlink.MAVLINK_MSG_ID_VIDEO_STREAM_STATUS,
}
START_RECORDING, STOP_RECORDING = mavlink.MAV_CMD_VIDEO_START_CAPTURE, mavlink.MAV_CMD_VIDEO_STOP_CAPTURE
# Each command that the tracker carries out, and which of its parameters names a camera.
CAMERA_PARAMETER = {
    mavlink.MAV_CMD_CAMERA_TRACK_POINT: 3,
    mavlink.MAV_CMD_CAMERA_TRACK_RECTANGLE: 4,
    mavlink.MAV_CMD_CAMERA_STOP_TRACKING: 0,
    START_RECORDING: 2,
    STOP_RECORDING: 1,
}
DEFAULT_INTERVALS = {IMAGE_STATUS: 0.2, GEO_STATUS: 0.5}
SHORTEST_INTERVAL = 0.01
ANSWER_TIME, RECORDER_ANSWER_TIME = 2.0, 10.0
ROUNDING = 1e-4  # by which a coordinate may be outside 0..1

Answer = Callable[[bool, str], None]


class TrackerServices(Protocol):
    """Each returns False if the tracker cannot be asked. Otherwise it calls `answer(success, reason)` later."""

    def choose(self, box: Box, answer: Answer) -> bool: ...
    def stop(self, answer: Answer) -> bool: ...
    def record(self, on: bool, answer: Answer) -> bool: ...


class CameraServer:
    def __init__(self, link: Link, tracker: TrackerServices, status: CameraStatus) -> None:
        self._link, self._tracker, self._status = link, tracker, status
        self._intervals = {mavlink.MAVLINK_MSG_ID_HEARTBEAT: 1.0, **DEFAULT_INTERVALS}
        self._due = dict.fromkeys(self._intervals, -math.inf)
        self._waiting: dict[tuple[Any, ...], tuple[float, Any]] = {}  # commands with the tracker, and their deadlines

    def tick(self, now: float) -> None:
        for message_id, due in self._due.items():
            if now >= due:
                self._due[message_id] = _next(due, self._intervals[message_id], now)
                self._status.stream(message_id, now)
        for key in [key for key, (deadline, _) in self._waiting.items() if now > deadline]:
            self._acknowledge(self._waiting.pop(key)[1], mavlink.MAV_RESULT_FAILED, "no answer")

    def handle(self, message: Any, now: float) -> None:
        if message.get_type() not in ("COMMAND_LONG", "COMMAND_INT") or message.target_system != self._link.system:
            return
        if message.target_component not in (self._link.component, mavlink.MAV_COMP_ID_ALL):
            return
        fifth = message.x if message.get_type() == "COMMAND_INT" else message.param5
        values = [message.param1, message.param2, message.param3, message.param4, fifth]
        if message.command in (START_RECORDING, STOP_RECORDING) and not self._status.can_record:
            self._decline(message, mavlink.MAV_RESULT_UNSUPPORTED)
        elif message.command in CAMERA_PARAMETER:
            camera = values[CAMERA_PARAMETER[message.command]]
            # Unused parameters are 0 or NaN, and INT32_MAX in COMMAND_INT.
            if math.isnan(camera) or camera in (0, self._link.component, 2**31 - 1):
                self._pass_on(message, values, now)
            else:
                self._decline(message, mavlink.MAV_RESULT_DENIED)
        elif message.command == mavlink.MAV_CMD_SET_MESSAGE_INTERVAL:
            self._set_interval(message, now)
        elif message.command == mavlink.MAV_CMD_REQUEST_MESSAGE or message.command in OLD_REQUESTS:
            self._send_requested(message, OLD_REQUESTS.get(message.command, message.param1), now)
        elif message.command == mavlink.MAV_CMD_VIDEO_START_STREAMING and self._status.video:
            self._acknowledge(message, mavlink.MAV_RESULT_ACCEPTED)  # it always runs
        else:
            self._decline(message, mavlink.MAV_RESULT_UNSUPPORTED)

    def _pass_on(self, command: Any, values: list[float], now: float) -> None:
        key = (command.get_srcSystem(), command.get_srcComponent(), command.command, repr(values))
        if key in self._waiting:
            return  # sent again, because the answer is not there yet
        answer, size = functools.partial(self._answer, key), self._status.view.size
        records = command.command in (START_RECORDING, STOP_RECORDING)
        self._waiting[key] = now + (RECORDER_ANSWER_TIME if records else ANSWER_TIME), command
        if records:
            asked = self._tracker.record(command.command == START_RECORDING, answer)
        elif command.command == mavlink.MAV_CMD_CAMERA_STOP_TRACKING:
            asked = self._tracker.stop(answer)
        elif not all(size):
            asked = False
        elif box := _box(values[: 2 if command.command == mavlink.MAV_CMD_CAMERA_TRACK_POINT else 4], size):
            asked = self._tracker.choose(box, answer)
        else:
            return answer(False, "that is empty or outside the picture")
        if not asked:
            del self._waiting[key]
            self._acknowledge(command, mavlink.MAV_RESULT_TEMPORARILY_REJECTED, "not running, or no camera")

    def _answer(self, key: tuple[Any, ...], success: bool, reason: str) -> None:
        if key in self._waiting:
            result = mavlink.MAV_RESULT_ACCEPTED if success else mavlink.MAV_RESULT_DENIED
            self._acknowledge(self._waiting.pop(key)[1], result, "" if success else reason)

    def _set_interval(self, command: Any, now: float) -> None:
        message_id, microseconds = command.param1, command.param2
        if message_id not in DEFAULT_INTERVALS or not (microseconds == -1 or 0 <= microseconds < math.inf):
            return self._decline(command, mavlink.MAV_RESULT_DENIED)
        self._intervals[message_id] = max(microseconds * 1e-6 or DEFAULT_INTERVALS[message_id], SHORTEST_INTERVAL)
        self._due[message_id] = math.inf if microseconds == -1 else now
        self._acknowledge(command, mavlink.MAV_RESULT_ACCEPTED)

    def _send_requested(self, command: Any, message_id: float, now: float) -> None:
        if answer := self._status.message(message_id, now):
            self._acknowledge(command, mavlink.MAV_RESULT_ACCEPTED)
            self._link.mav.send(answer)
        else:
            self._decline(command, mavlink.MAV_RESULT_DENIED)

    def _decline(self, command: Any, result: int) -> None:
        """A command to every component is left for another to answer: a refusal from here would hide its success."""
        if command.target_component == self._link.component:
            self._acknowledge(command, result)

    def _acknowledge(self, command: Any, result: int, reason: str = "") -> None:
        sender = command.get_srcSystem(), command.get_srcComponent()
        self._link.mav.command_ack_send(command.command, result, 0, 0, *sender)
        if reason:
            self._link.say(f"Tracker: {reason}")


def _box(coordinates: list[float], size: tuple[int, int]) -> Box | None:
    """A point gives a box of no size, which is a click. A rectangle may have been dragged from any corner."""
    if not all(-ROUNDING <= value <= 1 + ROUNDING for value in coordinates):
        return None
    xs, ys = ([min(max(value, 0), 1) * side for value in coordinates[axis::2]] for axis, side in enumerate(size))
    if len(xs) == 1:
        return Box(min(xs[0], size[0] - 1.0), min(ys[0], size[1] - 1.0), 0.0, 0.0)
    box = Box(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))
    return box if min(box.width, box.height) >= 1 else None


def _next(due: float, interval: float, now: float) -> float:
    """Keeps the mean rate exact, without a burst after a stall."""
    return due + interval if due + interval > now else now + interval / 2
