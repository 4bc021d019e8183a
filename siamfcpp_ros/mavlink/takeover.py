"""Notices that someone else has moved the gimbal.

A stick, a switch, a region of interest or a ground station's command changes the mount's mode but not its owner, and
the autopilot tells nobody. So the takeover has to be read from the reports, before our next command undoes it.
"""

import enum
import math
from collections import deque
from collections.abc import Callable
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.geometry.attitude import turn, within
from siamfcpp_ros.mavlink.link import AUTOPILOT
from siamfcpp_ros.mavlink.mount import Aim, MountReader, MountReport

RETRACT, NEUTRAL = mavlink.GIMBAL_DEVICE_FLAGS_RETRACT, mavlink.GIMBAL_DEVICE_FLAGS_NEUTRAL
YAW_LOCK = mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK
COMMANDS = {
    mavlink.MAV_CMD_DO_MOUNT_CONFIGURE,
    mavlink.MAV_CMD_DO_MOUNT_CONTROL,
    mavlink.MAV_CMD_DO_GIMBAL_MANAGER_PITCHYAW,
    mavlink.MAV_CMD_DO_SET_ROI,
    mavlink.MAV_CMD_DO_SET_ROI_LOCATION,
    mavlink.MAV_CMD_DO_SET_ROI_WPNEXT_OFFSET,
    mavlink.MAV_CMD_DO_SET_ROI_SYSID,
}
SETPOINTS = "GIMBAL_MANAGER_SET_PITCHYAW", "GIMBAL_MANAGER_SET_ATTITUDE", "GIMBAL_MANAGER_SET_MANUAL_CONTROL"
STICKS = {1: (212, 213, 214), 2: (215, 216, 217)}  # ArduPilot's RC options, for each mount
RETRACT_SWITCH = {1: 27, 2: 113}
STICK_TRAVEL = 30  # microseconds of pulse width that count as a movement
TOLERANCE = math.radians(2)
TIMING_ERROR = 0.06  # seconds by which the gimbal's and the airframe's attitudes may be out of step
PURSUIT = 0.25  # seconds for which the gimbal may still be heading for an earlier command
PATIENCE = 1.0  # seconds of doubt, after which the gimbal counts as taken


class Takeover(enum.Enum):
    """The values are for the pilot."""

    STICK = "a stick moved"
    SWITCH = "retract switch"
    STOWED = "it is stowed"
    NEUTRAL = "set to neutral"
    COMMAND = "another command"
    OWNER = "control was taken"
    RESTART = "node restarted"


class StickWatch:
    """Watches the pilot's channels from the choice of a target, which may be long before our first command."""

    def __init__(self, mount: MountReader, parameter: Callable[[str], float]) -> None:
        self._mount, self._parameter = mount, parameter
        self._channels: dict[int, int] = {}

    def restart(self) -> None:
        self._channels.clear()

    def see(self, message: Any) -> Takeover | None:
        """Unlike the mount's mode, the channels still show a movement after a command of ours has overridden it."""
        for channel in range(1, min(message.chancount, 16) + 1):
            option, pulse = self._parameter(f"RC{channel}_OPTION"), getattr(message, f"chan{channel}_raw")
            if 800 < pulse < 2200 and abs(pulse - self._channels.setdefault(channel, pulse)) > STICK_TRAVEL:
                if option in STICKS[self._mount.number]:
                    return Takeover.STICK
                if option == RETRACT_SWITCH[self._mount.number]:
                    return Takeover.SWITCH
        return None


class TakeoverWatch:
    """Watches the gimbal from our first command for a target. Yaws are from north with `locked`, else the nose."""

    def __init__(self, mount: MountReader, locked: bool) -> None:
        self._mount, self.locked = mount, locked
        self._commands: deque[tuple[float, Aim]] = deque(maxlen=32)
        self._closest = math.inf  # that the gimbal has come to the last command
        self._confirmed_flags = 0  # the flags that have matched our commands; some gimbals never set theirs
        self._manager_unlocked = self._manager_locked_again = self._strayed = False
        self._certain_at = math.inf  # the last time without a doubt

    @property
    def in_doubt(self) -> bool:
        """While this holds, no command may be sent. That alone leaves the gimbal to whoever has taken it."""
        return self._strayed or self._manager_locked_again

    def commanded(self, aim: Aim, report: MountReport, now: float) -> None:
        self._commands.append((now, aim))
        self._closest, self._certain_at = self._error(report), now

    def see(self, report: MountReport, now: float) -> Takeover | None:
        wrong = (report.flags ^ (YAW_LOCK if self.locked else 0)) & (NEUTRAL | YAW_LOCK)
        if wrong & self._confirmed_flags:
            return Takeover.NEUTRAL if wrong & self._confirmed_flags & NEUTRAL else Takeover.COMMAND
        self._confirmed_flags |= ~wrong

        error, last = self._error(report), self._commands[-1][1]
        earlier = (_distance(aim, last) for time, aim in self._commands if report.time - time < PURSUIT)
        spin = math.hypot(*report.airframe.rates) if report.airframe else 0.0
        self._strayed = error > max([self._closest, *earlier]) + TOLERANCE + spin * TIMING_ERROR
        self._closest = min(self._closest, error)
        if not self.in_doubt:
            self._certain_at = now
        return Takeover.COMMAND if now - self._certain_at > PATIENCE else None

    def see_manager(self, status: Any) -> None:
        """We clear the manager's lock after each command, so it is set again only by someone else's."""
        if self._mount.reports_every_lock:
            locked = bool(status.flags & mavlink.GIMBAL_MANAGER_FLAGS_YAW_LOCK)
            self._manager_locked_again = locked and self._manager_unlocked
            self._manager_unlocked |= not locked

    def _error(self, report: MountReport) -> float:
        """How far the gimbal is from the last command, as far as its stops let it obey."""
        yaw, pitch = self._commands[-1][1]
        if self.locked and report.airframe:
            yaw = turn(yaw - report.airframe.heading)
        pitch = within(pitch - report.lean, self._mount.pitch_stops) + report.lean
        return _distance(report.aim, Aim(within(yaw, self._mount.yaw_stops), pitch))


def is_gimbal_command(message: Any, me: tuple[int, int]) -> bool:
    """Whether this is another's command to the gimbal, or its acceptance. Only some links carry those of others."""
    kind, sender, system = message.get_type(), (message.get_srcSystem(), message.get_srcComponent()), me[0]
    if kind == "COMMAND_ACK":
        accepted = message.result == mavlink.MAV_RESULT_ACCEPTED and message.command in COMMANDS
        return accepted and sender[0] == system and (message.target_system, message.target_component) != me
    commands = kind in SETPOINTS or (kind in ("COMMAND_LONG", "COMMAND_INT") and message.command in COMMANDS)
    # The autopilot passes our own commands on to some gimbals in this form.
    return commands and message.target_system in (0, system) and sender not in (me, (system, AUTOPILOT))


def _distance(one: Aim, other: Aim) -> float:
    return math.hypot(turn(one.yaw - other.yaw) * math.cos(one.pitch), one.pitch - other.pitch)
