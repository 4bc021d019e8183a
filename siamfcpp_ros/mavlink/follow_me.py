"""Tells the autopilot where the target is, with FOLLOW_TARGET. The pilot selects the mode that acts on it."""

import dataclasses
import logging
import math
from dataclasses import dataclass
from typing import Any

import pymap3d
from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import State
from siamfcpp_ros.mavlink.link import Link
from siamfcpp_ros.mavlink.target import TargetPlace
from siamfcpp_ros.mavlink.vehicle import Vehicle, offset

log = logging.getLogger(__name__)

PERIOD = 0.1
HAS_POSITION, HAS_VELOCITY = 1, 2
SETTLING = 0.5  # seconds for which a target must pass the gate before it is sent
GAP = 0.5  # seconds of failing the gate that count as a loss; the autopilot bridges less
STANDSTILL = 1.2  # seconds for which the standstill is repeated: PX4 takes a velocity only twice a second
LARGEST_SPEED_ERROR = 3.0  # metres a second, beyond which the velocity is sent as unknown
CLIMB = 1.0  # metres a second by which the target's altitude may rise
HEARTBEAT_LIFE = 3.0
COPTERS = {2, 3, 4, 13, 14, 15, 29, 35}  # the values of MAV_TYPE that ArduCopter sends


@dataclass(frozen=True)
class FollowMeSettings:
    system_id: int = 200
    max_range: float = 100.0
    max_speed: float = 15.0
    max_error: float = 7.0
    resume_within: float = 3.0


def is_following(heartbeat: Any) -> bool | None:
    """Whether an aircraft is in its follow mode. None where we do not know that autopilot's modes."""
    if heartbeat.autopilot == mavlink.MAV_AUTOPILOT_PX4:
        return bool(heartbeat.custom_mode >> 16 == 8 << 8 | 4)  # sub-mode FOLLOW_TARGET of main mode AUTO
    if heartbeat.autopilot == mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA and heartbeat.type in COPTERS:
        return bool(heartbeat.custom_mode == 23)
    return None


class FollowMe:
    def __init__(self, link: Link, vehicle: Vehicle, settings: FollowMeSettings, now: float) -> None:
        if settings.system_id == link.system:
            raise UserError(f"follow_me_system_id must differ from the aircraft's system_id, {link.system}")
        self._link, self._vehicle, self._settings = link, vehicle, settings
        self._mav = link.sender(settings.system_id)
        self._ticked_at = self._good_at = self._bad_at = self._seen_at = now
        self._other_follower_at = -math.inf
        self._chosen = False  # the operator has chosen this target, and it has not been lost for long since
        self._followed = False  # this target has been sent
        self._sent: TargetPlace | None = None  # while the autopilot is acting on it
        self._stopped_at: float | None = None
        self._altitude = -math.inf
        self._told = ""

    def start_target(self, now: float) -> None:
        self._chosen, self._followed, self._told = True, False, ""
        self._seen_at = self._good_at = self._bad_at = now
        self.stand_still(now)

    def end_target(self, reason: str, now: float) -> None:
        """Nothing more is followed until the operator chooses a target."""
        self._chosen = False
        self.stand_still(now)
        self._tell(f"Follow-me off: {reason}")

    def handle(self, message: Any, now: float) -> None:
        if message.get_type() == "HEARTBEAT" and message.get_srcSystem() != self._link.system and is_following(message):
            self._other_follower_at = now

    def tick(self, state: State, place: TargetPlace | None, now: float) -> None:
        if state is State.TRACKING and now - self._seen_at <= self._settings.resume_within:
            self._seen_at = now
        if now - self._ticked_at < PERIOD:
            return
        self._ticked_at = now
        if self._chosen:
            self._follow(state, place, now)
        if self._sent and self._stopped_at is not None:
            if now - self._stopped_at < STANDSTILL:
                self._send(self._sent, now)
            else:
                self._sent = None

    def stand_still(self, now: float) -> None:
        """Without this, the autopilot would fly on at the target's last velocity for some seconds."""
        if self._sent and self._stopped_at is None:
            self._stopped_at = now
            self._sent = dataclasses.replace(_at(self._sent, now), north_speed=0.0, east_speed=0.0, speed_error=0.0)
            self._send(self._sent, now)

    def _follow(self, state: State, place: TargetPlace | None, now: float) -> None:
        objection = self._objection(place, now) if state is State.TRACKING else "target not seen"
        if objection:
            self._bad_at = now
        moving = self._sent is not None and self._stopped_at is None
        # The loss of a followed target lasts until it passes the gate again, though not until it has settled.
        lost_since = self._good_at if self._followed and objection else self._seen_at
        if now - lost_since > self._settings.resume_within:
            self.end_target("choose the target again", now)
        elif objection:
            if now - self._good_at > GAP:
                self.stand_still(now)
                self._tell(f"Follow-me waits: {objection}")
        elif place and (moving or now - self._bad_at > SETTLING):
            self._good_at, self._followed, self._stopped_at = now, True, None
            self._sent = dataclasses.replace(_at(place, now), altitude=self._held_altitude(place, now))
            self._send(self._sent, now)
            self._tell("Follow-me: sending the target", mavlink.MAV_SEVERITY_NOTICE)

    def _objection(self, place: TargetPlace | None, now: float) -> str:
        """Why the target must not be followed. Each comparison is written so that NaN objects."""
        aircraft, settings = self._vehicle.position(now), self._settings
        if aircraft is None:
            return "aircraft has no position"
        if place is None:
            return "target not located"
        if not place.horizontal_error <= settings.max_error:
            return "place too uncertain"
        distance = math.hypot(*offset(aircraft.latitude, aircraft.longitude, place.latitude, place.longitude))
        if not distance <= settings.max_range:
            return "target too far"
        if place.speed > settings.max_speed:
            return "target too fast"
        # FOLLOW_TARGET names no receiver.
        return "another aircraft is following" if now - self._other_follower_at < HEARTBEAT_LIFE else ""

    def _held_altitude(self, place: TargetPlace, now: float) -> float:
        """The autopilot keeps its height over the target, so while it follows, the target may rise but never sink."""
        aircraft, heartbeat = self._vehicle.position(now), self._vehicle.heartbeat
        altitude = max(place.altitude, aircraft.home_altitude) if aircraft else place.altitude
        if self._altitude > -math.inf and not (heartbeat and is_following(heartbeat) is False):
            altitude = min(max(altitude, self._altitude), self._altitude + CLIMB * PERIOD)
        self._altitude = altitude
        return altitude

    def _send(self, place: TargetPlace, now: float) -> None:
        # ArduPilot reads the capability bits and does not check for NaN. PX4 does the opposite.
        known, unknown = _has_velocity(place), [math.nan] * 3
        self._mav.follow_target_send(
            round(now * 1000),
            HAS_POSITION | HAS_VELOCITY * known,
            round(place.latitude * 1e7),
            round(place.longitude * 1e7),
            place.altitude,
            [place.north_speed, place.east_speed, 0.0] if known else unknown,
            unknown,
            [1, 0, 0, 0],
            [0, 0, 0],
            [place.horizontal_error, place.horizontal_error, place.vertical_error],
            0,
        )

    def _tell(self, text: str, severity: int = mavlink.MAV_SEVERITY_WARNING) -> None:
        if text != self._told:
            self._told = text
            self._link.say(text, severity)
            log.log(logging.WARNING if severity == mavlink.MAV_SEVERITY_WARNING else logging.INFO, text)


def _has_velocity(place: TargetPlace) -> bool:
    return math.isfinite(place.speed) and place.speed_error <= LARGEST_SPEED_ERROR


def _at(place: TargetPlace, time: float) -> TargetPlace:
    """Where the target is at `time`, if it keeps its velocity."""
    seconds = time - place.time
    east, north = (place.east_speed * seconds, place.north_speed * seconds) if _has_velocity(place) else (0, 0)
    latitude, longitude, _ = pymap3d.enu2geodetic(east, north, 0, place.latitude, place.longitude, 0)
    return dataclasses.replace(place, time=time, latitude=float(latitude), longitude=float(longitude))
