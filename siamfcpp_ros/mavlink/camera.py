"""MAVLink's camera protocol, as far as tracking goes. Its image coordinates run from 0 to 1, from the top left."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.estimate import NO_BOX, Box, State
from siamfcpp_ros.mavlink.link import Link

STATUS = mavlink.MAVLINK_MSG_ID_CAMERA_TRACKING_IMAGE_STATUS
INFORMATION = mavlink.MAVLINK_MSG_ID_CAMERA_INFORMATION
SETTINGS = mavlink.MAVLINK_MSG_ID_CAMERA_SETTINGS
OLD_REQUESTS = {
    mavlink.MAV_CMD_REQUEST_CAMERA_INFORMATION: INFORMATION,
    mavlink.MAV_CMD_REQUEST_CAMERA_SETTINGS: SETTINGS,
}
# Each tracking command, and which of its parameters names a camera.
CAMERA_PARAMETER = {
    mavlink.MAV_CMD_CAMERA_TRACK_POINT: 3,
    mavlink.MAV_CMD_CAMERA_TRACK_RECTANGLE: 4,
    mavlink.MAV_CMD_CAMERA_STOP_TRACKING: 0,
}
COASTING_FLAG = 8  # older releases of pymavlink lack it
DEFAULT_INTERVAL = 0.2
SILENCE = 1.0  # seconds without a word from the tracker
ANSWER_TIME = 2.0
ROUNDING = 1e-4  # by which a coordinate may be outside 0..1

Answer = Callable[[bool, str], None]


class Tracking(Protocol):
    """Each returns False if the tracker cannot be asked. Otherwise it calls `answer(success, reason)` later."""

    def choose(self, box: Box, answer: Answer) -> bool: ...
    def stop(self, answer: Answer) -> bool: ...


@dataclass(frozen=True)
class View:
    state: State = State.NO_CAMERA
    target_id: int = 0
    box: Box = NO_BOX
    size: tuple[int, int] = (0, 0)


class Camera:
    def __init__(self, link: Link, tracking: Tracking, now: float) -> None:
        self._link, self._tracking = link, tracking
        self._started = self._seen_at = self._heartbeat_due = self._status_due = now
        self._view = View()
        self._interval = DEFAULT_INTERVAL
        self._showed_box = False
        self._waiting: dict[tuple[Any, ...], tuple[float, Any]] = {}  # commands with the tracker, and their deadlines

    def see(self, view: View, now: float) -> None:
        last, self._view, self._seen_at = self._view, view, now
        if view.state is State.LOST and view.target_id == last.target_id and math.isfinite(last.box.x):
            self._link.say("Tracker: target lost")

    def tick(self, now: float) -> None:
        if now - self._seen_at > SILENCE:
            self._view = View()
        if now >= self._heartbeat_due:
            self._heartbeat_due = _next(self._heartbeat_due, 1.0, now)
            kind, autopilot = mavlink.MAV_TYPE_CAMERA, mavlink.MAV_AUTOPILOT_INVALID
            self._link.mav.heartbeat_send(kind, autopilot, 0, 0, mavlink.MAV_STATE_ACTIVE)
        if now >= self._status_due:
            self._status_due = _next(self._status_due, self._interval, now)
            self._send_status()
        for key in [key for key, (deadline, _) in self._waiting.items() if now > deadline]:
            self._acknowledge(self._waiting.pop(key)[1], mavlink.MAV_RESULT_FAILED, "no answer")

    def handle(self, message: Any, now: float) -> None:
        if message.get_type() not in ("COMMAND_LONG", "COMMAND_INT") or message.target_system != self._link.system:
            return
        if message.target_component not in (self._link.component, mavlink.MAV_COMP_ID_ALL):
            return
        fifth = message.x if message.get_type() == "COMMAND_INT" else message.param5
        values = [message.param1, message.param2, message.param3, message.param4, fifth]
        if message.command in CAMERA_PARAMETER:
            camera = values[CAMERA_PARAMETER[message.command]]
            # Unused parameters are 0 or NaN, and INT32_MAX in COMMAND_INT.
            if math.isnan(camera) or camera in (0, self._link.component, 2**31 - 1):
                self._track(message, values, now)
            else:
                self._decline(message, mavlink.MAV_RESULT_DENIED)
        elif message.command == mavlink.MAV_CMD_SET_MESSAGE_INTERVAL:
            self._set_interval(message, now)
        elif message.command == mavlink.MAV_CMD_REQUEST_MESSAGE or message.command in OLD_REQUESTS:
            self._send_requested(message, OLD_REQUESTS.get(message.command, message.param1), now)
        else:
            self._decline(message, mavlink.MAV_RESULT_UNSUPPORTED)

    def _track(self, command: Any, values: list[float], now: float) -> None:
        key = (command.get_srcSystem(), command.get_srcComponent(), command.command, repr(values))
        if key in self._waiting:
            return  # sent again, because the answer is not there yet

        def answer(success: bool, reason: str) -> None:
            if self._waiting.pop(key, None):
                result = mavlink.MAV_RESULT_ACCEPTED if success else mavlink.MAV_RESULT_DENIED
                self._acknowledge(command, result, "" if success else reason)

        self._waiting[key] = now + ANSWER_TIME, command
        if command.command == mavlink.MAV_CMD_CAMERA_STOP_TRACKING:
            asked = self._tracking.stop(answer)
        elif not all(self._view.size):
            asked = False
        elif box := _box(values[: 2 if command.command == mavlink.MAV_CMD_CAMERA_TRACK_POINT else 4], self._view.size):
            asked = self._tracking.choose(box, answer)
        else:
            return answer(False, "that is empty or outside the picture")
        if not asked:
            del self._waiting[key]
            self._acknowledge(command, mavlink.MAV_RESULT_TEMPORARILY_REJECTED, "not running, or no camera")

    def _set_interval(self, command: Any, now: float) -> None:
        microseconds = command.param2
        if command.param1 != STATUS or not (microseconds == -1 or 0 <= microseconds < math.inf):
            return self._decline(command, mavlink.MAV_RESULT_DENIED)
        self._interval = microseconds * 1e-6 or DEFAULT_INTERVAL
        self._status_due = math.inf if microseconds == -1 else now
        self._acknowledge(command, mavlink.MAV_RESULT_ACCEPTED)

    def _send_requested(self, command: Any, wanted: float, now: float) -> None:
        if wanted not in (INFORMATION, SETTINGS, STATUS):
            return self._decline(command, mavlink.MAV_RESULT_DENIED)
        self._acknowledge(command, mavlink.MAV_RESULT_ACCEPTED)
        uptime, nan = int((now - self._started) * 1000) % 2**32, math.nan
        if wanted == INFORMATION:
            vendor, model = (list(name.ljust(32, b"\0")) for name in (b"siamfcpp_ros", b"SiamFC++ tracker"))
            flags = mavlink.CAMERA_CAP_FLAGS_HAS_TRACKING_POINT | mavlink.CAMERA_CAP_FLAGS_HAS_TRACKING_RECTANGLE
            width, height = (min(side, 65535) for side in self._view.size)
            send = self._link.mav.camera_information_send
            send(uptime, vendor, model, 0, nan, nan, nan, width, height, 0, flags, 0, b"")
        elif wanted == SETTINGS:
            self._link.mav.camera_settings_send(uptime, mavlink.CAMERA_MODE_VIDEO, nan, nan)
        else:
            self._send_status()

    def _send_status(self) -> None:
        view, nan = self._view, math.nan
        has_box = view.state in (State.TRACKING, State.COASTING) and all(view.size) and math.isfinite(sum(view.box))
        if has_box:
            (x, y, width, height), (right, bottom) = view.box, view.size
            edges = x / right, y / bottom, (x + width) / right, (y + height) / bottom
            status = mavlink.CAMERA_TRACKING_STATUS_FLAGS_ACTIVE | COASTING_FLAG * (view.state is State.COASTING)
            fields = status, mavlink.CAMERA_TRACKING_MODE_RECTANGLE, mavlink.CAMERA_TRACKING_TARGET_DATA_IN_STATUS
            corners = [min(max(edge, 0), 1) for edge in edges]
        else:
            # QGroundControl takes its box away only on IDLE, so a loss is IDLE, and so is the first word of a fault.
            fault = view.state is State.NO_CAMERA and not self._showed_box
            status = mavlink.CAMERA_TRACKING_STATUS_FLAGS_ERROR if fault else mavlink.CAMERA_TRACKING_STATUS_FLAGS_IDLE
            fields, corners = (status, mavlink.CAMERA_TRACKING_MODE_NONE, 0), [nan] * 4
        self._showed_box = has_box
        self._link.mav.camera_tracking_image_status_send(*fields, nan, nan, nan, *corners)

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
