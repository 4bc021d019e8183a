"""Steers a gimbal by MAVLink's gimbal protocol v2, and gives way to anyone else who moves it.

The follower's rates are integrated here and sent as angles, because an angle holds when the messages stop and a rate
does not. Each command answers a report that has just arrived and shows no takeover, which keeps short the time in
which a pilot's command could be overridden unseen.
"""

import logging
import math
from collections import deque
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.geometry.attitude import STILL, Attitude, Rates
from siamfcpp_ros.mavlink.link import Link
from siamfcpp_ros.mavlink.mount import Aim, MountReader, MountReport
from siamfcpp_ros.mavlink.requests import FASTEST, Requester, Stream
from siamfcpp_ros.mavlink.rotations import to_mavlink, turn
from siamfcpp_ros.mavlink.takeover import RETRACT, StickWatch, Takeover, TakeoverWatch, is_gimbal_command, within
from siamfcpp_ros.mavlink.vehicle import AUTOPILOT, Vehicle

log = logging.getLogger(__name__)

LEVEL = mavlink.GIMBAL_MANAGER_FLAGS_ROLL_LOCK | mavlink.GIMBAL_MANAGER_FLAGS_PITCH_LOCK
FROM_NOSE = LEVEL | mavlink.GIMBAL_MANAGER_FLAGS_YAW_IN_VEHICLE_FRAME
FROM_NORTH = LEVEL | mavlink.GIMBAL_MANAGER_FLAGS_YAW_LOCK | mavlink.GIMBAL_MANAGER_FLAGS_YAW_IN_EARTH_FRAME
UNCHANGED, RELEASE = -1, -3
SILENCE = 0.15  # seconds without rates, after which they count as zero
HOLD = 1.0  # seconds of standing still, after which control is given back
RETRY = 0.5
STATUS_DELAY = 0.5  # a status this soon after a grant may have been sent before it
REPORT_LIFE = 0.5
HELD_UP = 0.002  # seconds by which a fresh report may be older than the quickest of late
IN_FLIGHT = 0.3  # seconds for which a command of ours may have crossed the pilot's
LONGEST_LEAD = math.radians(25)  # of the set-point over the gimbal, and of a command over the set-point
STOP_MARGIN = math.radians(1)


class GimbalClient:
    def __init__(
        self, link: Link, vehicle: Vehicle, mount: MountReader, requests: Requester, manager: int, command_rate: float
    ) -> None:
        """`manager` is the gimbal manager's component."""
        self._link, self._vehicle, self._mount, self._parameters = link, vehicle, mount, requests.parameters
        self._manager, self._period = manager, 1 / command_rate
        self.yaw_lock = False  # the heading is known, so a yaw rate is taken against the earth
        self.taken: Takeover | None = None
        self._has_target = False
        self._rates, self._rates_at, self._moved_at = STILL, -math.inf, -math.inf
        self._report: MountReport | None = None
        self._ages: deque[float] = deque(maxlen=8)  # of the last reports, as they were read
        self._answer_now = False
        self._setpoint: Aim | None = None  # yaw from the nose, and not wrapped
        self._advanced_at = self._sent_at = self._asked_at = -math.inf
        self._watch: TakeoverWatch | None = None
        self._sticks: StickWatch | None = None
        self._asks = 0  # that have had no grant
        self._granted_at: float | None = None
        self._warnings: set[str] = set()

    def streams(self) -> list[Stream]:
        status = FASTEST if self._mount.reports_every_lock else 0.1
        streams = [
            Stream(self._manager, mavlink.MAVLINK_MSG_ID_GIMBAL_MANAGER_STATUS, status),
            Stream(self._manager, mavlink.MAVLINK_MSG_ID_GIMBAL_MANAGER_INFORMATION, math.inf),
        ]
        return streams + [Stream(AUTOPILOT, mavlink.MAVLINK_MSG_ID_RC_CHANNELS, 0.05)] * self._vehicle.is_ardupilot

    def start_target(self) -> None:
        self._has_target, self.taken, self._watch, self._setpoint = True, None, None, None
        self._sticks = StickWatch(self._mount, self._parameters)

    def end_target(self, now: float) -> None:
        self.finish(now)
        self._has_target, self._watch, self._sticks, self._moved_at = False, None, None, -math.inf

    def steer(self, rates: Rates, now: float) -> None:
        self._advance(now)
        self._rates, self._rates_at = rates if math.isfinite(rates.yaw + rates.pitch) else STILL, now
        if self._rates != STILL:
            self._moved_at = now

    def see(self, report: MountReport, now: float) -> None:
        if report.airframe and not self.yaw_lock:
            self.yaw_lock, self._watch, self._setpoint = True, None, None
        if report.flags & RETRACT and (self._has_target or self._watch):
            self.give_way(Takeover.STOWED, now)
        if self.yaw_lock and report.airframe is None:
            return
        if self._setpoint and report.airframe and self._report and self._report.airframe:
            turned = turn(report.airframe.heading - self._report.airframe.heading)
            self._setpoint = self._setpoint._replace(yaw=self._setpoint.yaw - turned)
        self._report = report
        self._ages.append(now - report.time)
        # Where the manager's status tells of takeovers too, it is the one to answer: it follows the attitude.
        self._answer_now |= not self._mount.reports_every_lock
        if self._watch:
            self.give_way(self._watch.see(report, now), now)

    def handle(self, message: Any, now: float) -> None:
        kind, sender = message.get_type(), (message.get_srcSystem(), message.get_srcComponent())
        if self._sticks and sender != self._me and is_gimbal_command(message, self._link.system):
            self.give_way(Takeover.COMMAND, now)
        elif self._sticks and kind == "RC_CHANNELS" and sender == (self._link.system, AUTOPILOT):
            self.give_way(self._sticks.see(message), now)
        elif sender != (self._link.system, self._manager):
            return
        elif kind == "COMMAND_ACK" and message.command == mavlink.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE:
            to_us = message.target_system in (0, self._link.system)
            to_us &= message.target_component in (0, self._link.component)
            if self._asks and to_us and message.result == mavlink.MAV_RESULT_ACCEPTED:
                self._granted_at, self._asks = now, 0
        elif kind == "GIMBAL_MANAGER_STATUS" and self._mount.owns(message.gimbal_device_id):
            self._check_owner((message.primary_control_sysid, message.primary_control_compid), now)
            self._answer_now |= self._mount.reports_every_lock
            if self._watch:
                self._watch.see_manager(message)

    def tick(self, now: float) -> None:
        """Call this after each batch of messages."""
        answer, self._answer_now = self._answer_now, False
        self._advance(now)
        if self.taken or now - self._moved_at > HOLD:
            self._release()
        elif (report := self._steerable(now)) is None:
            self._setpoint = None
            if self._report is None:
                self._warn_once("the gimbal is not steered until it reports its attitude")
        elif self._granted_at is None:
            self._ask(now)
        elif answer and self._is_due(now):
            self._command(report, now)

    def finish(self, now: float) -> None:
        """Leaves the gimbal where it is, turning with the aircraft again, and gives control back."""
        if self._granted_at is not None and self._watch and (report := self._steerable(now)):
            self._send(report.aim, locked=False)
        self._release()

    def give_way(self, takeover: Takeover | None, now: float) -> None:
        """Leaves the gimbal alone until another target is chosen."""
        # A takeover that first shows as just another command may turn out to be one that can be restored.
        if takeover is None or self.taken not in (None, Takeover.COMMAND):
            return
        if now - self._sent_at < IN_FLIGHT:
            self._restore(takeover)
        if not self.taken:
            log.warning("the gimbal is left to the pilot (%s); choose a target to follow again", takeover.value)
            self._link.say(f"Tracker: gimbal handed over, {takeover.value}", mavlink.MAV_SEVERITY_NOTICE)
        self.taken = takeover

    @property
    def _me(self) -> tuple[int, int]:
        return self._link.system, self._link.component

    def _steerable(self, now: float) -> MountReport | None:
        report = self._report
        if self.taken or report is None or now - report.time > REPORT_LIFE or report.flags & RETRACT:
            return None
        return None if self._watch and self._watch.in_doubt else report

    def _is_due(self, now: float) -> bool:
        """A report that was held up on its way is passed over for the next, unless the command is overdue."""
        is_fresh = self._ages[-1] < min(self._ages) + HELD_UP
        return now - self._sent_at > (self._period - FASTEST / 2 if is_fresh else self._period + 2 * FASTEST)

    def _advance(self, now: float) -> None:
        seconds = min(now, self._rates_at + SILENCE) - self._advanced_at
        if self._setpoint and seconds > 0:
            self._setpoint = _moved(self._setpoint, self._rates, seconds)
        self._advanced_at = now

    def _command(self, report: MountReport, now: float) -> None:
        airframe, setpoint = report.airframe, self._setpoint or report.aim
        # A gimbal that is stuck or slow must not wind the set-point up.
        near = -LONGEST_LEAD, LONGEST_LEAD
        ahead = turn(setpoint.yaw - report.aim.yaw)
        pitch = report.aim.pitch + within(setpoint.pitch - report.aim.pitch, near)
        self._setpoint = self._within_stops(Aim(setpoint.yaw - ahead + within(ahead, near), pitch), report)

        # A command holds for a period, so it is the set-point of that period's middle.
        rates = self._rates if now - self._rates_at < SILENCE else STILL
        aim = self._within_stops(_moved(self._setpoint, rates, self._period / 2 + self._mount.lag), report)
        # PX4 takes a locked yaw for its servo outputs as being from the nose, unless MNT_DO_STAB is set.
        locked = self.yaw_lock and not (self._vehicle.is_px4 and self._mount.component == AUTOPILOT)
        aim = aim._replace(yaw=turn(aim.yaw + (airframe.heading if airframe and locked else 0)))
        self._send(aim, locked)
        self._sent_at = now
        if self._watch is None or self._watch.locked != locked:
            self._watch = TakeoverWatch(self._mount, locked)
            self._sticks = self._sticks or StickWatch(self._mount, self._parameters)
            option = f"MNT{self._mount.number}_OPTIONS"
            if option in self._parameters and not self._mount.reports_every_lock:
                self._warn_once(f"set bit 0 of {option}, or the pilot's region of interest may be overridden unseen")
        self._watch.commanded(aim, report, now)

    def _within_stops(self, aim: Aim, report: MountReport) -> Aim:
        # A locked yaw that a turn carries past 180 degrees would swing the gimbal a whole turn to its other stop.
        turning = abs(report.airframe.rates[2]) if report.airframe else 0.0
        margin = STOP_MARGIN + min(turning * 2 * self._period, math.pi / 2)
        low, high = self._mount.yaw_stops
        if math.isfinite(low):
            low, high = max(low, margin - math.pi), min(high, math.pi - margin)
        return Aim(within(aim.yaw, (low, high)), within(aim.pitch, self._mount.pitch_stops))

    def _send(self, aim: Aim, locked: bool) -> None:
        flags, nan = FROM_NORTH if locked else FROM_NOSE, math.nan
        if self._vehicle.is_px4:  # it has no handler for SET_PITCHYAW
            address = self._link.system, self._manager, flags, self._mount.device
            self._link.mav.gimbal_manager_set_attitude_send(*address, to_mavlink(Attitude(*aim)), nan, nan, nan)
        else:
            self._send_angles(flags, aim)
        if locked and self._mount.reports_every_lock:
            self._send_angles(LEVEL)  # clears the manager's lock, and leaves the command in force

    def _send_angles(self, flags: int, aim: Aim = Aim(math.nan, math.nan)) -> None:  # noqa: B008
        address = self._link.system, self._manager, flags, self._mount.device
        self._link.mav.gimbal_manager_set_pitchyaw_send(*address, aim.pitch, aim.yaw, math.nan, math.nan)

    def _restore(self, takeover: Takeover) -> None:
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

    def _check_owner(self, owner: tuple[int, int], now: float) -> None:
        if self._granted_at is None:
            taken = self._watch is not None and owner not in ((0, 0), self._me)
        elif owner == self._me:
            taken, self._granted_at = False, -math.inf  # no older status is on its way any more
        else:
            taken = now - self._granted_at > STATUS_DELAY
        if taken:
            self._granted_at, self._asks = None, 0
            self.give_way(Takeover.OWNER, now)

    def _ask(self, now: float) -> None:
        if now - self._asked_at > RETRY:
            if self._asks == 4:
                log.warning("the gimbal manager (component %d) has not granted control; still asking", self._manager)
            self._asked_at, self._asks = now, self._asks + 1
            self._configure(*self._me)

    def _release(self) -> None:
        if self._granted_at is not None or self._asks:
            self._configure(RELEASE, RELEASE)
        self._granted_at, self._asks, self._setpoint = None, 0, None
        if not self._has_target:
            self._watch = self._sticks = None

    def _warn_once(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            log.warning(text)

    def _configure(self, system: int, component: int) -> None:
        values = system, component, UNCHANGED, UNCHANGED, 0, 0, self._mount.device
        self._link.command(self._manager, mavlink.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE, *values)


def _moved(aim: Aim, rates: Rates, seconds: float) -> Aim:
    yaw, pitch = (within(rate * seconds, (-LONGEST_LEAD, LONGEST_LEAD)) for rate in rates)
    return Aim(aim.yaw + yaw, aim.pitch + pitch)
