"""Steers a gimbal by MAVLink's gimbal protocol v2, and gives way to anyone else who moves it.

The follower's rates are integrated here into angles. Each command answers a report that has just arrived and shows no
takeover, which keeps short the time in which a pilot's command could be overridden unseen.
"""

import enum
import functools
import logging
import math
from collections import deque
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.geometry.attitude import STILL, Rates, turn, within
from siamfcpp_ros.mavlink.gimbal_commands import RELEASE, GimbalCommands
from siamfcpp_ros.mavlink.link import AUTOPILOT
from siamfcpp_ros.mavlink.mount import Aim, MountReader, MountReport
from siamfcpp_ros.mavlink.requests import FASTEST, Stream
from siamfcpp_ros.mavlink.takeover import RETRACT, StickWatch, Takeover, TakeoverWatch, is_gimbal_command
from siamfcpp_ros.mavlink.vehicle import Vehicle

log = logging.getLogger(__name__)

SILENCE = 0.15  # seconds without rates, after which they count as zero
HOLD = 1.0  # seconds of standing still, after which control is given back
RETRY = 0.5
STATUS_DELAY = 0.5  # a status this soon after a grant may have been sent before it
REPORT_LIFE = 0.5
HELD_UP = 0.002  # seconds by which a fresh report may be older than the quickest of late
IN_FLIGHT = 0.3  # seconds for which a command of ours may have crossed the pilot's
LONGEST_LEAD = math.radians(25)  # of the set-point over the gimbal, and of a command over the set-point
STOP_MARGIN = math.radians(1)


class Owner(enum.Enum):
    NOBODY = "not steered"
    ASKED = "waiting for control"
    TRACKER = "steered"
    PILOT = "left to the pilot"


Claim = enum.Enum("Claim", "NEEDED UNNEEDED GRANTED DROPPED TAKEOVER NEW_TARGET")

TRANSITIONS = {
    (Owner.NOBODY, Claim.NEEDED): Owner.ASKED,
    (Owner.NOBODY, Claim.TAKEOVER): Owner.PILOT,
    (Owner.ASKED, Claim.GRANTED): Owner.TRACKER,
    (Owner.ASKED, Claim.UNNEEDED): Owner.NOBODY,
    (Owner.ASKED, Claim.TAKEOVER): Owner.PILOT,
    (Owner.TRACKER, Claim.UNNEEDED): Owner.NOBODY,
    (Owner.TRACKER, Claim.DROPPED): Owner.ASKED,
    (Owner.TRACKER, Claim.TAKEOVER): Owner.PILOT,
    (Owner.PILOT, Claim.NEW_TARGET): Owner.NOBODY,
}
CLAIMING = Owner.ASKED, Owner.TRACKER


class GimbalClient:
    def __init__(self, vehicle: Vehicle, mount: MountReader, manager: int, command_rate: float) -> None:
        """`manager` is the gimbal manager's component."""
        self._link, self._vehicle, self._mount = vehicle.link, vehicle, mount
        self._me = self._link.system, self._link.component
        self._manager, self._period = manager, 1 / command_rate
        self.yaw_lock = False  # the heading is known, so a yaw rate is taken against the earth
        self.owner, self.is_withheld = Owner.NOBODY, False
        self._commands = GimbalCommands(vehicle, mount, manager)
        self._takeover: Takeover | None = None  # the last one
        self._has_target = False
        self._rates, self._rates_at, self._moved_at = STILL, -math.inf, -math.inf
        self._report: MountReport | None = None
        self._ages: deque[float] = deque(maxlen=8)  # of the last reports, as they were read
        self._answer_now = False
        self._setpoint: Aim | None = None  # yaw from the nose, and not wrapped
        self._advanced_at = self._sent_at = self._asked_at = -math.inf
        self._watch: TakeoverWatch | None = None
        self._sticks = StickWatch(mount, vehicle.parameter)
        self._changed_at = -math.inf  # when the owner did
        self._warn_once = functools.cache(log.warning)

    def streams(self) -> list[Stream]:
        status = FASTEST if self._mount.reports_every_lock else 0.1
        streams = [
            Stream(self._manager, mavlink.MAVLINK_MSG_ID_GIMBAL_MANAGER_STATUS, status),
            Stream(self._manager, mavlink.MAVLINK_MSG_ID_GIMBAL_MANAGER_INFORMATION, math.inf),
        ]
        return streams + [Stream(AUTOPILOT, mavlink.MAVLINK_MSG_ID_RC_CHANNELS, 0.05)] * self._vehicle.is_ardupilot

    def start_target(self, now: float) -> None:
        self._has_target, self._watch, self._setpoint = True, None, None
        self._sticks.restart()
        self._on(Claim.NEW_TARGET, now)

    def end_target(self, now: float) -> None:
        self.finish(now)
        self._has_target, self._watch, self._moved_at = False, None, -math.inf

    def steer(self, rates: Rates, now: float) -> None:
        self._advance(now)
        self._rates, self._rates_at = rates if math.isfinite(rates.yaw + rates.pitch) else STILL, now
        if self._rates != STILL:
            self._moved_at = now

    def see(self, report: MountReport, now: float) -> None:
        if report.airframe and not self.yaw_lock:
            self.yaw_lock, self._watch, self._setpoint = True, None, None
        if report.flags & RETRACT and self._is_watching:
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
        if self._is_watching and is_gimbal_command(message, self._me):
            self.give_way(Takeover.COMMAND, now)
        elif kind == "RC_CHANNELS" and sender == (self._link.system, AUTOPILOT) and self._vehicle.is_ardupilot:
            if not self._is_watching:
                self._sticks.restart()
            self.give_way(self._sticks.see(message), now)
        elif sender != (self._link.system, self._manager):
            return
        elif kind == "COMMAND_ACK" and message.result == mavlink.MAV_RESULT_ACCEPTED:
            if message.target_system not in (0, self._me[0]) or message.target_component not in (0, self._me[1]):
                return
            if message.command == mavlink.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE:
                self._on(Claim.GRANTED, now)
            self._commands.looks_at_beacon |= message.command == mavlink.MAV_CMD_DO_SET_ROI_SYSID
        elif kind == "GIMBAL_MANAGER_STATUS" and self._mount.owns(message.gimbal_device_id):
            self._check_owner((message.primary_control_sysid, message.primary_control_compid), now)
            self._answer_now |= self._mount.reports_every_lock
            if self._watch:
                self._watch.see_manager(message)

    def tick(self, now: float) -> None:
        """Call this after each batch of messages."""
        answer, self._answer_now = self._answer_now, False
        self._advance(now)
        # PX4's Follow Me points a gimbal that has no owner, and not at the target.
        is_kept = self._has_target and self._vehicle.is_px4 and self._vehicle.is_in_follow_mode
        if self.is_withheld or not (is_kept or now - self._moved_at <= HOLD):
            self._on(Claim.UNNEEDED, now)
        elif (report := self._steerable(now)) is None:
            self._setpoint = None
            if self._report is None:
                self._warn_once("the gimbal is not steered until it reports its attitude")
        elif self.owner is not Owner.TRACKER:
            self._ask(now)
        elif answer and self._is_due(now):
            self._command(report, now)

    def finish(self, now: float) -> None:
        """Leaves the gimbal where it is, turning with the aircraft again, and gives control back."""
        if self.owner is Owner.TRACKER and self._watch and (report := self._steerable(now)):
            self._commands.aim(report.aim, False, now)
        self._on(Claim.UNNEEDED, now)

    def give_way(self, takeover: Takeover | None, now: float) -> None:
        """Leaves the gimbal alone until another target is chosen."""
        # A takeover that first shows as just another command may turn out to be one that can be restored.
        if takeover is None or (self.owner is Owner.PILOT and self._takeover is not Takeover.COMMAND):
            return
        if now - self._sent_at < IN_FLIGHT:
            self._commands.restore(takeover)
        if self.owner is not Owner.PILOT:
            self._link.say(f"Tracker: gimbal handed over, {takeover.value}", mavlink.MAV_SEVERITY_NOTICE, True)
        self._takeover = takeover
        self._on(Claim.TAKEOVER, now)

    def _on(self, claim: Claim, now: float) -> None:
        owner = TRANSITIONS.get((self.owner, claim), self.owner)
        if owner is self.owner:
            return
        # PX4 would strike our system id out of a new owner's.
        is_displaced = owner is Owner.PILOT and self._takeover is Takeover.OWNER
        if self.owner in CLAIMING and owner not in CLAIMING and not is_displaced:
            self._commands.configure(RELEASE, RELEASE)
        if owner not in CLAIMING:
            self._setpoint, self._watch = None, self._watch if self._has_target else None
        self.owner, self._changed_at = owner, now

    @property
    def _is_watching(self) -> bool:
        return self._has_target or self._watch is not None

    def _steerable(self, now: float) -> MountReport | None:
        report = self._report
        if self.owner is Owner.PILOT or report is None or now - report.time > REPORT_LIFE or report.flags & RETRACT:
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
        locked = self.yaw_lock and not self._mount.is_px4_servo  # PX4 turns those only from the nose
        if self._watch is None or self._watch.locked != locked:
            self._watch, self._commands.looks_at_beacon = TakeoverWatch(self._mount, locked), False
        aim = aim._replace(yaw=turn(aim.yaw + (airframe.heading if airframe and locked else 0)))
        self._commands.aim(aim, locked, now)
        self._sent_at = now
        self._watch.commanded(aim, report, now)

    def _within_stops(self, aim: Aim, report: MountReport) -> Aim:
        # A locked yaw that a turn carries past 180 degrees would swing the gimbal a whole turn to its other stop.
        turning = abs(report.airframe.rates[2]) if report.airframe else 0.0
        margin = STOP_MARGIN + min(turning * 2 * self._period, math.pi / 2)
        low, high = self._mount.yaw_stops
        if math.isfinite(low):
            low, high = max(low, margin - math.pi), min(high, math.pi - margin)
        return Aim(within(aim.yaw, (low, high)), within(aim.pitch, self._mount.pitch_stops))

    def _check_owner(self, owner: tuple[int, int], now: float) -> None:
        if owner == self._me:
            if self.owner is Owner.TRACKER:
                self._changed_at = -math.inf  # no older status is on its way any more
        elif self.owner is not Owner.TRACKER:
            if self._watch and owner[0]:
                self.give_way(Takeover.OWNER, now)
        elif owner == (0, self._link.component):  # PX4 strikes out the aircraft's system id as it leaves Follow Me
            self._on(Claim.DROPPED, now)
        elif now - self._changed_at > STATUS_DELAY:
            self.give_way(Takeover.OWNER, now)

    def _ask(self, now: float) -> None:
        self._on(Claim.NEEDED, now)
        if now - self._asked_at > RETRY:
            self._asked_at = now
            self._commands.configure(*self._me)
        if now - self._changed_at > 4 * RETRY:
            self._warn_once(f"the gimbal manager (component {self._manager}) has not granted control; still asking")


def _moved(aim: Aim, rates: Rates, seconds: float) -> Aim:
    yaw, pitch = (within(rate * seconds, (-LONGEST_LEAD, LONGEST_LEAD)) for rate in rates)
    return Aim(aim.yaw + yaw, aim.pitch + pitch)
