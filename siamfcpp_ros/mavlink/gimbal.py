"""Steers a gimbal by MAVLink's gimbal protocol v2, holding control only while there is something to follow."""

import logging
import math
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.geometry.attitude import STILL, Attitude, Rates
from siamfcpp_ros.mavlink.link import Link

log = logging.getLogger(__name__)

# Pitch is against the horizon, and yaw against the aircraft's nose, as the gimbal's stops are.
FLAGS = (
    mavlink.GIMBAL_MANAGER_FLAGS_ROLL_LOCK
    | mavlink.GIMBAL_MANAGER_FLAGS_PITCH_LOCK
    | mavlink.GIMBAL_MANAGER_FLAGS_YAW_IN_VEHICLE_FRAME
)
UNCHANGED, RELEASE = -1, -3
SILENCE = 0.15  # seconds without rates, after which the gimbal is stopped
HOLD = 1.0  # seconds of standing still, after which control is given back
RETRY = 0.5
STATUS_DELAY = 0.5  # a status this soon after a grant may have been sent before it
ATTITUDE_INTERVAL_US = 20_000


class GimbalClient:
    def __init__(self, link: Link, manager: int, device: int) -> None:
        """`manager` is the gimbal manager's component. `device` is the gimbal's id, or 0 for the only one."""
        self._link, self._manager, self._device = link, manager, device
        self._px4 = False
        self._target_id = 0
        self._moved_at = self._steered_at = self._asked_at = -math.inf
        self._asks = 0  # that have had no grant
        self._granted_at: float | None = None
        self._followed = False  # this target has had the gimbal
        self._yielded = False
        self._reporter: tuple[int, int] | None = None

    def see_target(self, target_id: int) -> None:
        if target_id and target_id != self._target_id:
            self._followed, self._yielded = self._granted_at is not None, False
        self._target_id = target_id  # 0 too, as a tracker that starts again uses the same ids

    def steer(self, rates: Rates, now: float) -> None:
        rates = rates if math.isfinite(rates.yaw + rates.pitch) else STILL
        self._steered_at = now
        if rates != STILL:
            self._moved_at = now
        if self._granted_at is not None:
            self._send(rates)

    def tick(self, now: float) -> None:
        if self._yielded or now - self._moved_at > HOLD:
            self.release()
        elif self._granted_at is None and now - self._asked_at > RETRY:
            self._ask(now)
        elif now - self._steered_at > SILENCE:
            self.steer(STILL, now)

    def release(self) -> None:
        if self._granted_at is not None:
            self._send(STILL)
        if self._granted_at is not None or self._asks:
            self._configure(RELEASE, RELEASE)
        self._granted_at, self._asks = None, 0

    def handle(self, message: Any, now: float) -> Attitude | None:
        """Returns the gimbal's attitude, if the message gives it."""
        kind = message.get_type()
        if message.get_srcSystem() != self._link.system:
            return None
        if kind == "GIMBAL_DEVICE_ATTITUDE_STATUS":
            return self._attitude(message)
        if message.get_srcComponent() != self._manager:
            return None
        if kind == "HEARTBEAT":
            self._px4 = message.autopilot == mavlink.MAV_AUTOPILOT_PX4
        elif kind == "COMMAND_ACK" and message.command == mavlink.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE:
            to_us = message.target_system in (0, self._link.system)
            to_us &= message.target_component in (0, self._link.component)
            if self._asks and to_us and message.result == mavlink.MAV_RESULT_ACCEPTED:
                self._granted_at, self._asks, self._followed = now, 0, True
        elif kind == "GIMBAL_MANAGER_STATUS" and self._device in (0, message.gimbal_device_id):
            self._check_control((message.primary_control_sysid, message.primary_control_compid), now)
        return None

    def _ask(self, now: float) -> None:
        if self._asks == 4:
            log.warning("the gimbal manager (component %d) has not granted control; still asking", self._manager)
        self._asked_at, self._asks = now, self._asks + 1
        self._configure(self._link.system, self._link.component)
        attitude = mavlink.MAVLINK_MSG_ID_GIMBAL_DEVICE_ATTITUDE_STATUS
        self._command(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, attitude, ATTITUDE_INTERVAL_US, 0, 0, 0, 0, 0)

    def _check_control(self, holder: tuple[int, int], now: float) -> None:
        """Whoever takes the gimbal away keeps it until another target is chosen."""
        if self._yielded or holder == (self._link.system, self._link.component):
            return
        if now - self._granted_at > STATUS_DELAY if self._granted_at is not None else self._followed and any(holder):
            self._granted_at, self._asks, self._yielded = None, 0, True
            log.warning("gimbal control went to system %d, component %d; choose a target to follow again", *holder)
            self._link.say("Tracker: gimbal handed over", mavlink.MAV_SEVERITY_NOTICE)

    def _attitude(self, status: Any) -> Attitude | None:
        reporter = status.get_srcComponent(), status.gimbal_device_id
        if (self._device and self._device not in reporter) or self._reporter not in (None, reporter):
            return None
        # MAVLink's axes are forward, right and down.
        w, x, y, z = status.q
        attitude = Attitude.from_quaternion((x, -y, -z, w))
        if attitude and status.flags & mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME:
            attitude = attitude._replace(yaw=attitude.yaw - status.delta_yaw)
        elif status.flags & mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK and not (
            status.flags & mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME
        ):
            return None  # from north, with no heading to take off
        if attitude is None or not math.isfinite(attitude.yaw):
            return None
        self._reporter = reporter
        return attitude

    def _send(self, rates: Rates) -> None:
        address, nan = (self._link.system, self._manager, FLAGS, self._device), math.nan
        if self._px4:  # it has no handler for SET_PITCHYAW
            self._link.mav.gimbal_manager_set_attitude_send(*address, [nan] * 4, 0, rates.pitch, rates.yaw)
        else:
            self._link.mav.gimbal_manager_set_pitchyaw_send(*address, nan, nan, rates.pitch, rates.yaw)

    def _configure(self, system: int, component: int) -> None:
        configure = mavlink.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE
        self._command(configure, system, component, UNCHANGED, UNCHANGED, 0, 0, self._device)

    def _command(self, command: int, *values: float) -> None:
        self._link.mav.command_long_send(self._link.system, self._manager, command, 0, *values)
