"""The messages that move a gimbal. All give angles, because an angle holds when the messages stop and a rate does not.

ArduPilot obeys the last command from anyone, so an angle of ours can override a pilot's command that came just before
it. A beacon cannot: the mount is told once to look at a system, whose position is then sent, far along the aim.
"""

import math

from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.geometry.attitude import Attitude
from siamfcpp_ros.mavlink.mount import Aim, MountReader
from siamfcpp_ros.mavlink.readings import GlobalPosition
from siamfcpp_ros.mavlink.takeover import Takeover
from siamfcpp_ros.mavlink.vehicle import Vehicle

LEVEL = mavlink.GIMBAL_MANAGER_FLAGS_ROLL_LOCK | mavlink.GIMBAL_MANAGER_FLAGS_PITCH_LOCK
FROM_NOSE = LEVEL | mavlink.GIMBAL_MANAGER_FLAGS_YAW_IN_VEHICLE_FRAME
FROM_NORTH = LEVEL | mavlink.GIMBAL_MANAGER_FLAGS_YAW_LOCK | mavlink.GIMBAL_MANAGER_FLAGS_YAW_IN_EARTH_FRAME
UNCHANGED, RELEASE = -1, -3
BEACON_RANGE = 10_000.0  # metres
METRES_A_DEGREE = 111_319.5  # on ArduPilot's sphere
STEEPEST = math.radians(89)  # beyond it, the beacon's bearing is lost in the error of the aircraft's position


class GimbalCommands:
    def __init__(self, vehicle: Vehicle, mount: MountReader, manager: int) -> None:
        self._link, self._vehicle, self._mount, self._manager = vehicle.link, vehicle, mount, manager
        self._beacon = self._link.sender(mount.beacon_id)
        self.looks_at_beacon = False  # the mount has acknowledged that it does

    def configure(self, system: int, component: int) -> None:
        values = system, component, UNCHANGED, UNCHANGED, 0, 0, self._mount.device
        self._link.command(self._manager, mavlink.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE, *values)

    def aim(self, aim: Aim, locked: bool, now: float) -> None:
        """With `locked`, the yaw is from north."""
        flags, nan = FROM_NORTH if locked else FROM_NOSE, math.nan
        if locked and self._mount.takes_beacon and (aircraft := self._vehicle.position(now)):
            self._send_beacon(aim, aircraft)
            if self.looks_at_beacon:
                return
            self._link.command(self._manager, mavlink.MAV_CMD_DO_SET_ROI_SYSID, self._mount.beacon_id)
        elif self._vehicle.is_px4:  # it has no handler for SET_PITCHYAW
            address = self._link.system, self._manager, flags, self._mount.device
            x, y, z, w = Attitude(*aim).quaternion()
            self._link.mav.gimbal_manager_set_attitude_send(*address, (w, x, -y, -z), nan, nan, nan)
        else:
            self.looks_at_beacon = False
            self._send_angles(flags, aim)
        if locked and self._mount.reports_every_lock:
            self._send_angles(LEVEL)  # clears the manager's lock, and leaves the command in force

    def restore(self, takeover: Takeover) -> None:
        """Repeats what the pilot did, in case our last command arrived just after it."""
        if not self._vehicle.is_ardupilot:
            return
        if takeover is Takeover.STOWED:
            self._send_angles(mavlink.GIMBAL_MANAGER_FLAGS_RETRACT)
        elif takeover is Takeover.NEUTRAL:
            self._send_angles(mavlink.GIMBAL_MANAGER_FLAGS_NEUTRAL)
        elif takeover is Takeover.STICK and self._mount.number == 1:  # this command reaches only the first mount
            mode = mavlink.MAV_MOUNT_MODE_RC_TARGETING
            self._link.command(self._manager, mavlink.MAV_CMD_DO_MOUNT_CONTROL, 0, 0, 0, 0, 0, 0, mode)

    def _send_angles(self, flags: int, aim: Aim = Aim(math.nan, math.nan)) -> None:  # noqa: B008
        address = self._link.system, self._manager, flags, self._mount.device
        self._link.mav.gimbal_manager_set_pitchyaw_send(*address, aim.pitch, aim.yaw, math.nan, math.nan)

    def _send_beacon(self, aim: Aim, aircraft: GlobalPosition) -> None:
        pitch = max(aim.pitch, -STEEPEST)
        degrees = BEACON_RANGE * math.cos(pitch) / METRES_A_DEGREE
        latitude = aircraft.latitude + degrees * math.cos(aim.yaw)
        east = degrees * math.sin(aim.yaw) / math.cos(math.radians(aircraft.latitude + latitude) / 2)
        longitude, altitude = math.remainder(aircraft.longitude + east, 360), BEACON_RANGE * math.sin(pitch)
        position = round(latitude * 1e7), round(longitude * 1e7), round((aircraft.altitude + altitude) * 1000)
        self._beacon.global_position_int_send(0, *position, 0, 0, 0, 0, 0)
