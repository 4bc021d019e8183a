"""Reads a gimbal's reports, which each autopilot gives in a frame of its own, into one frame."""

import math
from typing import Any, NamedTuple

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.geometry.attitude import Attitude, euler_matrix, turn
from siamfcpp_ros.mavlink.link import AUTOPILOT
from siamfcpp_ros.mavlink.readings import Airframe
from siamfcpp_ros.mavlink.requests import FASTEST, Stream
from siamfcpp_ros.mavlink.vehicle import Vehicle

FRAMES = "auto", "horizon", "airframe"
SERVO, SIYI = 1, 8  # values of ArduPilot's MNT1_TYPE
SIYI_LAG = 1 / 1.5  # ArduPilot turns a SIYI gimbal at 1.5 times the angle that is left, each second
LOCK_FROM_PREVIOUS_MODE = 1  # a bit of ArduPilot's MNT1_OPTIONS
STATED_FRAME = mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME | mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME
BEACON_IDS = 100  # added to the aircraft's system id, so that aircraft on one link keep their beacons apart
STRAIGHT_DOWN = math.radians(89.9)
FORWARDED = 0.05  # seconds between the reports of a MAVLink gimbal, which all go to the pilot's radio too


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
    def __init__(self, vehicle: Vehicle, device: int, frame: str) -> None:
        """`device` is the gimbal's id, or 0 for the only one. `frame` is one of FRAMES."""
        self._vehicle, self.device, self._frame = vehicle, device, frame
        self._reporter: tuple[int, int] | None = None
        self.is_px4_servo = False
        self._announced = device if device > 6 else AUTOPILOT  # ids 1 to 6 are the autopilot's own gimbals
        self.yaw_stops, self.pitch_stops = (-math.pi, math.pi), (-math.pi / 2, math.pi / 2)

    def stream(self) -> Stream:
        """PX4 does not repeat the reports of a MAVLink gimbal, so that is asked itself."""
        self._stabilises_servos()  # so that its parameter is read before the first report
        component = self._reporter[0] if self._reporter else self._announced
        interval = FASTEST if component == AUTOPILOT else FORWARDED
        return Stream(component, mavlink.MAVLINK_MSG_ID_GIMBAL_DEVICE_ATTITUDE_STATUS, interval)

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

    @property
    def beacon_id(self) -> int:
        """The system that ArduPilot's first mount can be told to look at, or 0."""
        system = BEACON_IDS + self._vehicle.link.system
        return system if self.number == 1 and system < 128 else 0  # MNT1_SYSID_DFLT holds no more

    @property
    def takes_beacon(self) -> bool:
        """Whether the user has set the mount up for it, and the FOLLOW mode would not take it for its target."""
        parameter = self._vehicle.parameter
        if not 0 < self.beacon_id == self._parameter("SYSID_DFLT"):
            return False
        return parameter("FOLL_ENABLE") == 0 or 0 < parameter("FOLL_SYSID") != self.beacon_id

    def handle(self, message: Any, now: float) -> MountReport | None:
        kind = message.get_type()
        if kind == "GIMBAL_DEVICE_ATTITUDE_STATUS":
            return self._report(message, now)
        if kind == "HEARTBEAT" and message.type == mavlink.MAV_TYPE_GIMBAL:
            if not self.device and self._vehicle.is_px4:
                self._announced = message.get_srcComponent()
        elif kind == "GIMBAL_MANAGER_INFORMATION" and self.owns(message.gimbal_device_id):
            # For its servos, PX4 gives the whole range in degrees at each end.
            scale = math.radians(0.5) if self._vehicle.is_px4 and message.pitch_max > math.tau else 1
            if message.cap_flags & mavlink.GIMBAL_MANAGER_CAP_FLAGS_SUPPORTS_INFINITE_YAW:
                self.yaw_stops = -math.inf, math.inf
            elif message.yaw_min < message.yaw_max:
                self.yaw_stops = message.yaw_min * scale, message.yaw_max * scale
            if message.pitch_min < message.pitch_max:
                low, high = message.pitch_min * scale, message.pitch_max * scale
                self.pitch_stops = max(low, -math.pi / 2), min(high, math.pi / 2)
        return None

    def owns(self, device: int) -> bool:
        """Whether a gimbal manager's message about `device` is about this gimbal."""
        if self._vehicle.is_ardupilot:
            return device in (0, self.number)
        return self.device in (0, device)

    def _stabilises_servos(self) -> bool:
        if self._vehicle.is_px4:
            return self._vehicle.parameter("MNT_DO_STAB") == 1 and self.is_px4_servo
        return self._parameter("TYPE") == SERVO

    def _parameter(self, name: str) -> int:
        return self._vehicle.whole_parameter(f"MNT{self.number}_{name}") if self._vehicle.is_ardupilot else 0

    def _report(self, status: Any, now: float) -> MountReport | None:
        reporter = status.get_srcComponent(), status.gimbal_device_id
        if (self.device and self.device not in reporter) or self._reporter not in (None, reporter):
            return None
        w, x, y, z = status.q  # about forward, right and down
        if (attitude := Attitude.from_quaternion((x, -y, -z, w))) is None:
            return None
        time = self._vehicle.clock.time_of(status, now)
        airframe = self._vehicle.airframe_at(time)
        # Both autopilots report the joints of the servos that they stabilise, and flag them as against the horizon.
        # PX4 gives its servos' yaw from the nose, whatever its flags say.
        self.is_px4_servo = self._vehicle.is_px4 and reporter[0] == AUTOPILOT and not status.flags & STATED_FRAME
        if self._frame == "airframe" or (self._frame == "auto" and self._stabilises_servos()):
            report = airframe and _from_joints(attitude.matrix(), airframe, self.is_px4_servo, status.flags)
        elif math.isfinite(yaw := attitude.yaw - (0 if self.is_px4_servo else _nose(status, airframe))):
            attitude = attitude._replace(yaw=turn(yaw))
            report = MountReport(time, attitude, Aim(attitude.yaw, attitude.pitch), 0.0, airframe, status.flags)
        else:
            return None
        self._reporter = reporter if report else self._reporter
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


def _from_joints(packed: np.ndarray, airframe: Airframe, is_px4: bool, flags: int) -> MountReport:
    """The autopilot packs the servos' angles as Euler angles, though the joints' order is yaw, roll, pitch."""
    (xx, xy, _), (yx, yy, _), (zx, zy, zz) = packed.tolist()
    roll, pitch, yaw = math.atan2(zy, zz), math.atan2(zx, math.hypot(zy, zz)), math.atan2(-yx, xx)
    if pitch < -STRAIGHT_DOWN:  # only the sum of yaw and roll is left, so take the roll that levels the camera
        yaw = total = math.atan2(xy, yy)
        for _ in range(4):
            roll = -_leans(airframe, 0 if is_px4 else yaw)[0]
            yaw = turn(total - roll)
    camera = euler_matrix(0, airframe.pitch, airframe.roll) @ Attitude(yaw, pitch, roll).matrix()
    lean = _leans(airframe, 0 if is_px4 else yaw)[1]  # PX4 stabilises as if the gimbal looked ahead
    return MountReport(airframe.time, Attitude.from_matrix(camera), Aim(yaw, pitch + lean), lean, airframe, flags)


def _leans(airframe: Airframe, yaw: float) -> tuple[float, float]:
    """The roll and pitch that the autopilot subtracts to stabilise the mount, which is exact only for small angles."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    return airframe.roll * cos + airframe.pitch * sin, airframe.pitch * cos - airframe.roll * sin
