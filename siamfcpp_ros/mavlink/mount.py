"""Reads a gimbal's reports, which each autopilot gives in a frame of its own, into one frame."""

import math
from typing import Any, NamedTuple

from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.geometry.attitude import Attitude
from siamfcpp_ros.mavlink.clock import TimeSync
from siamfcpp_ros.mavlink.requests import Requester
from siamfcpp_ros.mavlink.rotations import (
    STRAIGHT_DOWN,
    from_euler,
    gimbal_attitude,
    product,
    to_euler,
    to_mavlink,
    turn,
)
from siamfcpp_ros.mavlink.vehicle import AUTOPILOT, Airframe, Vehicle

FRAMES = "auto", "horizon", "airframe"
SERVO, SIYI = 1, 8  # values of ArduPilot's MNT1_TYPE
SIYI_LAG = 1 / 1.5  # ArduPilot turns a SIYI gimbal at 1.5 times the angle that is left, each second
LOCK_FROM_PREVIOUS_MODE = 1  # a bit of ArduPilot's MNT1_OPTIONS


class Aim(NamedTuple):
    yaw: float
    pitch: float


class MountReport(NamedTuple):
    time: float
    attitude: Attitude  # the camera's: yaw from the nose, and pitch and roll from the horizon
    aim: Aim  # the command that would hold this attitude, with yaw from the nose
    lean: float  # the pitch that the airframe adds to that of the gimbal's joint, where the report is of joints
    airframe: Airframe | None
    flags: int


class MountReader:
    def __init__(self, vehicle: Vehicle, clock: TimeSync, requests: Requester, device: int, frame: str) -> None:
        """`device` is the gimbal's id, or 0 for the only one. `frame` is one of FRAMES."""
        self._vehicle, self._clock, self._requests = vehicle, clock, requests
        self.device, self._frame = device, frame
        self._reporter: tuple[int, int] | None = None
        self._announced = device if device > 6 else AUTOPILOT  # ids 1 to 6 are the autopilot's own gimbals
        self.yaw_stops, self.pitch_stops = (-math.pi, math.pi), (-math.pi / 2, math.pi / 2)

    @property
    def component(self) -> int:
        """The component to ask for the attitude. PX4 does not repeat the reports of a MAVLink gimbal."""
        return self._reporter[0] if self._reporter else self._announced

    @property
    def number(self) -> int:
        """Which of ArduPilot's two mounts this is."""
        return 2 if 2 in (self.device, self._reporter and self._reporter[1]) else 1

    @property
    def lag(self) -> float:
        """The time constant with which the gimbal approaches a commanded angle, where it is known to be long."""
        return SIYI_LAG if self._parameter("TYPE") == SIYI else 0.0

    @property
    def reports_every_lock(self) -> bool:
        """Whether GIMBAL_MANAGER_STATUS shows the yaw lock of the last command, whoever sent it."""
        return bool(self._parameter("OPTIONS") & LOCK_FROM_PREVIOUS_MODE)

    def parameter_names(self) -> list[str]:
        return [f"MNT{self.number}_TYPE", f"MNT{self.number}_OPTIONS"]

    def handle(self, message: Any, now: float) -> MountReport | None:
        kind = message.get_type()
        if kind == "GIMBAL_DEVICE_ATTITUDE_STATUS":
            return self._report(message, now)
        if kind == "HEARTBEAT" and message.type == mavlink.MAV_TYPE_GIMBAL:
            if not self.device and self._vehicle.is_px4:
                self._announced = message.get_srcComponent()
        elif kind == "GIMBAL_MANAGER_INFORMATION" and self.owns(message.gimbal_device_id):
            if message.cap_flags & mavlink.GIMBAL_MANAGER_CAP_FLAGS_SUPPORTS_INFINITE_YAW:
                self.yaw_stops = -math.inf, math.inf
            elif message.yaw_min < message.yaw_max:
                self.yaw_stops = message.yaw_min, message.yaw_max
            if message.pitch_min < message.pitch_max:
                self.pitch_stops = max(message.pitch_min, -math.pi / 2), min(message.pitch_max, math.pi / 2)
        return None

    def owns(self, device: int) -> bool:
        """Whether a gimbal manager's message about `device` is about this gimbal."""
        if self._vehicle.is_ardupilot:
            return device in (0, self.number)
        return self.device in (0, device)

    def _parameter(self, name: str) -> int:
        value = self._requests.parameters.get(f"MNT{self.number}_{name}", 0)
        return int(value) if math.isfinite(value) else 0

    def _report(self, status: Any, now: float) -> MountReport | None:
        reporter = status.get_srcComponent(), status.gimbal_device_id
        if (self.device and self.device not in reporter) or self._reporter not in (None, reporter):
            return None
        if (attitude := gimbal_attitude(status.q)) is None:
            return None
        time = self._clock.time_of(status, now)
        airframe = self._vehicle.airframe_at(time)
        # ArduPilot flags a stabilised servo mount's angles as being against the horizon, but they are its joints'.
        if self._frame == "airframe" or (self._frame == "auto" and self._parameter("TYPE") == SERVO):
            report = _from_joints(status, airframe) if airframe else None
        elif math.isfinite(yaw := attitude.yaw - _nose(status, airframe)):
            attitude = attitude._replace(yaw=turn(yaw))
            report = MountReport(time, attitude, Aim(attitude.yaw, attitude.pitch), 0.0, airframe, status.flags)
        else:
            report = None
        if report:
            self._reporter = reporter
        return report


def _nose(status: Any, airframe: Airframe | None) -> float:
    """The yaw of the aircraft's nose in the report's frame, or NaN."""
    if status.flags & mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME:
        return 0.0
    if status.flags & mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME:
        # PX4's simulated gimbal leaves delta_yaw at zero. A real value is in the gimbal's own idea of north.
        if status.delta_yaw and math.isfinite(status.delta_yaw):
            return float(status.delta_yaw)
    elif not status.flags & mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK:
        return 0.0
    return airframe.heading if airframe else math.nan


def _from_joints(status: Any, airframe: Airframe) -> MountReport | None:
    """The autopilot packs the servos' angles as Euler angles, though the joints' order is yaw, roll, pitch."""
    roll, pitch, yaw = to_euler(status.q)
    if pitch < -STRAIGHT_DOWN:  # only the sum of yaw and roll is left, so take the roll that levels the camera
        total = yaw
        for _ in range(4):
            roll = -_leans(airframe, yaw)[0]
            yaw = turn(total - roll)
    joints = to_mavlink(Attitude(yaw, pitch, roll))
    attitude = gimbal_attitude(product(from_euler(airframe.roll, airframe.pitch, 0), joints))
    lean = _leans(airframe, yaw)[1]
    return attitude and MountReport(airframe.time, attitude, Aim(yaw, pitch + lean), lean, airframe, status.flags)


def _leans(airframe: Airframe, yaw: float) -> tuple[float, float]:
    """The roll and pitch that the autopilot subtracts to stabilise the mount, which is exact only for small angles."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    return airframe.roll * cos + airframe.pitch * sin, airframe.pitch * cos - airframe.roll * sin
