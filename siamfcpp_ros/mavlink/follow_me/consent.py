"""Follow-me's consent: the aircraft moves only from the pilot's selecting the follow mode until the first break."""

import enum
import math
from collections import deque
from dataclasses import dataclass
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import State
from siamfcpp_ros.mavlink.follow_me.guidance import CARRIED, Guidance, Sighting
from siamfcpp_ros.mavlink.follow_me.sender import TargetSender
from siamfcpp_ros.mavlink.target import TargetPlace, TargetView
from siamfcpp_ros.mavlink.vehicle import Vehicle, in_follow_mode
from siamfcpp_ros.settings import setting

PERIOD = 0.1
SETTLING = 1.0  # seconds for which a target must pass the gate
GAP = 0.5  # seconds of failing the gate that count as a break
STALL = 1.5  # seconds between two steps, after which the autopilot may have given the target up
REST = 2.0  # seconds for which the standstill is sent, so that the autopilot's own filter comes to rest
OTHERS_LIFE = 3.0  # seconds for which what was heard of another aircraft or sender counts
TELLING, REMINDING = 1.0, 5.0  # the least seconds between two texts, and those between repeats of a stop
NEAREST = 5.0  # metres of height and of stand-off, under which their shares cannot be guarded


@dataclass(frozen=True)
class FollowMeSettings:
    system_id: int = setting(200, "The sender of FOLLOW_TARGET.", 1, 255)
    max_range: float = setting(100.0, "Metres over the ground.", 1, 2000)
    max_speed: float = setting(15.0, "The target's, in metres a second.", 0.1, 100)
    max_error: float = setting(7.0, "The place's standard deviation, metres.", 0.1, 100)


class Phase(enum.Enum):
    """The values are for the pilot."""

    WAITING = "Follow-me waits: {}"
    READY = "Follow-me ready: select the follow mode"
    FOLLOWING = "Follow-me: following"
    BRAKING = "Follow-me stops: {}"
    HOLDING = "Follow-me off: {}"


Cue = enum.Enum("Cue", "PASSED FAILED FOLLOW_MODE OTHER_MODE AT_REST LINK_LOST")

# FOLLOWING is reached only from READY, and READY only outside the follow mode.
TRANSITIONS = {
    (Phase.WAITING, Cue.PASSED): Phase.READY,
    (Phase.WAITING, Cue.FOLLOW_MODE): Phase.HOLDING,
    (Phase.READY, Cue.FOLLOW_MODE): Phase.FOLLOWING,
    (Phase.READY, Cue.FAILED): Phase.WAITING,
    (Phase.READY, Cue.LINK_LOST): Phase.WAITING,
    (Phase.FOLLOWING, Cue.FAILED): Phase.BRAKING,
    (Phase.FOLLOWING, Cue.OTHER_MODE): Phase.READY,
    (Phase.FOLLOWING, Cue.LINK_LOST): Phase.HOLDING,
    (Phase.BRAKING, Cue.AT_REST): Phase.HOLDING,
    (Phase.BRAKING, Cue.OTHER_MODE): Phase.WAITING,
    (Phase.BRAKING, Cue.LINK_LOST): Phase.HOLDING,
    (Phase.HOLDING, Cue.OTHER_MODE): Phase.WAITING,
}


class FollowMe:
    def __init__(self, vehicle: Vehicle, settings: FollowMeSettings) -> None:
        if settings.system_id == (link := vehicle.link).system:
            raise UserError(f"follow_me_system_id must differ from the aircraft's system_id, {link.system}")
        self._link, self._vehicle, self._settings = link, vehicle, settings
        self._sender = TargetSender(vehicle, settings.system_id)
        self.phase, self._reason = Phase.WAITING, ""
        self.refusal = ""  # what is wrong with the autopilot, if anything
        self.doubt = ""  # why the locator is unsure, if it says
        self._sightings: deque[Sighting] = deque(maxlen=round(SETTLING / PERIOD))
        self._guidance: Guidance | None = None  # while FOLLOWING or BRAKING
        self._stepped_at = self._passed_at = self._failed_at = self._moved_at = self._told_at = -math.inf
        self._other = "", -math.inf
        self._told = ""

    @property
    def text(self) -> str:
        return self.phase.value.format(self._reason)

    def interrupt(self, reason: str, now: float) -> None:
        self._sightings.clear()
        self._failed_at = now
        self._on(Cue.FAILED, now, reason)

    def handle(self, message: Any, now: float) -> None:
        """FOLLOW_TARGET names no receiver, and PX4 takes it from any sender."""
        kind, sender = message.get_type(), message.get_srcSystem()
        if kind == "HEARTBEAT" and sender != self._link.system and in_follow_mode(message):
            self._other = "another aircraft is following", now
        elif kind == "FOLLOW_TARGET" and sender != self._settings.system_id and self._vehicle.is_px4:
            self._other = "ground station sends its place", now

    def tick(self, view: TargetView, place: TargetPlace | None, now: float) -> None:
        seconds = now - self._stepped_at
        if seconds >= PERIOD:
            self._stepped_at = now
            if seconds < STALL and self._vehicle.is_linked(now):
                self._check(view, place, now)
                self._on(Cue.FOLLOW_MODE if self._vehicle.is_in_follow_mode else Cue.OTHER_MODE, now)
                self._move(seconds, now)
                self._tell(now)
            else:
                self._on(Cue.LINK_LOST, now, "the link was broken")
                self._failed_at, self._told = now, ""
        self._sender.tick(now)

    def _on(self, cue: Cue, now: float, reason: str = "") -> None:
        phase = TRANSITIONS.get((self.phase, cue), self.phase)
        if reason and self.phase not in (Phase.BRAKING, Phase.HOLDING):  # those keep the cause of the break
            self._reason = reason
        if phase is self.phase:
            return
        if phase is Phase.FOLLOWING and (aircraft := self._vehicle.position(now)):
            self._guidance = Guidance(self._sightings, aircraft)
            self._sender.start(aircraft, self._sightings[-1].place, now)
        elif phase is Phase.BRAKING:
            self._told_at = -math.inf
        elif self._guidance:
            if cue is Cue.OTHER_MODE:
                self._sender.stop(now)
            self._guidance = None
        self.phase, self._moved_at = phase, now

    def _check(self, view: TargetView, place: TargetPlace | None, now: float) -> None:
        aircraft = self._vehicle.position(now)
        if view.state is not State.TRACKING or not view.box.width * view.box.height * view.size[0] > 0:
            objection = "target not seen" if view.target_id else "no target"
        elif aircraft is None:
            objection = "aircraft has no position"
        elif place is None:
            objection = self.doubt or "target not located"
        else:
            sighting = Sighting.of(view, place, aircraft, self._vehicle.ground_range(now))
            if not (objection := self._objection(sighting, now)):
                self._sightings.append(sighting)
        if objection := self.refusal or objection:
            self._failed_at = now
            if aircraft is None or now - self._passed_at > GAP:
                self.interrupt(objection, now)
            return
        self._passed_at = now
        if self._guidance and aircraft and (danger := self._guidance.danger(self._sightings, aircraft)):
            self.interrupt(danger, now)
        elif now - self._failed_at > SETTLING:
            self._on(Cue.PASSED, now)

    def _objection(self, sighting: Sighting, now: float) -> str:
        """Why the target must not be followed. Each comparison is written so that NaN objects."""
        place, settings = sighting.place, self._settings
        # The range steers the aircraft only through its first value, and trailing the target makes it less certain.
        if self.doubt == CARRIED or not place.horizontal_error <= settings.max_error * (2 if self._guidance else 1):
            return self.doubt or "place too uncertain"
        if not abs(sighting.offset) <= settings.max_range:
            return "target too far"
        if place.speed > settings.max_speed:
            return "target too fast"
        if now - self._other[1] < OTHERS_LIFE:
            return self._other[0]
        if sighting.height <= (0 if self._guidance else NEAREST):
            return "too low over the target"
        if self._guidance:
            return ""
        return "too close to the target" if abs(sighting.offset) < NEAREST else self._sender.objection(sighting, now)

    def _move(self, seconds: float, now: float) -> None:
        if (guidance := self._guidance) is None:
            if not (self._vehicle.is_in_follow_mode or self.refusal):  # another release might fly to it
                self._sender.idle(now)
            return
        guidance.advance(self._sightings[-1] if self.phase is Phase.FOLLOWING else None, seconds, now)
        self._sender.send(guidance.station, guidance.velocity, now)
        if guidance.velocity or self.phase is Phase.FOLLOWING:
            self._moved_at = now
        elif now - self._moved_at > REST:
            self._on(Cue.AT_REST, now)

    def _tell(self, now: float) -> None:
        """A stop is repeated, since the link or the pilot's radio may have been down when it happened."""
        is_new = self.text != self._told
        if now - self._told_at > (TELLING if is_new else REMINDING if self.phase is Phase.HOLDING else math.inf):
            self._told, self._told_at = self.text, now
            is_well = self.phase in (Phase.READY, Phase.FOLLOWING)
            self._link.say(self.text, mavlink.MAV_SEVERITY_NOTICE if is_well else mavlink.MAV_SEVERITY_WARNING, is_new)
            if self.phase is Phase.HOLDING:
                self._link.say("Follow-me: leave the mode, then select it again", mavlink.MAV_SEVERITY_NOTICE, False)
