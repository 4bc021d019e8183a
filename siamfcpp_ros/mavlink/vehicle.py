"""What the autopilot says about its aircraft. Times are on this computer's monotonic clock."""

import math
from collections import deque
from statistics import median
from typing import Any, NamedTuple

import pymap3d
from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.mavlink.clock import TimeSync
from siamfcpp_ros.mavlink.link import Link
from siamfcpp_ros.mavlink.rotations import Rotation, from_euler, in_body

AUTOPILOT = mavlink.MAV_COMP_ID_AUTOPILOT1
STALE = 0.5  # seconds beyond which an attitude or a position is not extrapolated
SILENCE, HEARTBEAT_SILENCE = 1.6, 2.5  # seconds without an answer, or a heartbeat, that count as a broken link
COPTERS = {2, 3, 4, 13, 14, 15, 29, 35}  # values of MAV_TYPE
Triple = tuple[float, float, float]


class Airframe(NamedTuple):
    """The aircraft's attitude against north, east and down."""

    time: float
    roll: float
    pitch: float
    heading: float
    rates: Triple  # about the forward, right and down axes

    def at(self, time: float) -> "Airframe":
        (p, q, r), seconds = self.rates, time - self.time
        # Gyro rates become Euler rates. Pointing straight up they are singular, so the cosine has a floor.
        turning = (q * math.sin(self.roll) + r * math.cos(self.roll)) / max(math.cos(self.pitch), 0.1)
        rolling, pitching = p + turning * math.sin(self.pitch), q * math.cos(self.roll) - r * math.sin(self.roll)
        angles = self.roll + rolling * seconds, self.pitch + pitching * seconds, self.heading + turning * seconds
        return Airframe(time, *angles, self.rates)

    def in_ros_axes(self) -> Rotation:
        """Forward, left and up, against east, north and up."""
        return from_euler(self.roll, -self.pitch, math.pi / 2 - self.heading)


class LocalPosition(NamedTuple):
    """East, north and up from the autopilot's origin."""

    time: float
    position: Triple
    velocity: Triple
    airframe: Airframe

    def body_velocity(self) -> Triple:
        return in_body(self.airframe.in_ros_axes(), self.velocity)


class GlobalPosition(NamedTuple):
    time: float
    latitude: float
    longitude: float
    altitude: float  # above sea level
    ellipsoid_altitude: float  # NaN unless the receiver gives both heights
    has_fix: bool
    velocity: complex = 0j  # east, and north times i

    def at(self, time: float) -> "GlobalPosition":
        latitude, longitude = moved(self.latitude, self.longitude, self.velocity * (time - self.time))
        return self._replace(time=time, latitude=latitude, longitude=longitude)


class Waypoint(NamedTuple):
    latitude: float
    longitude: float
    altitude: float  # above sea level


class DownwardRange(NamedTuple):
    time: float
    distance: float
    shortest: float
    longest: float
    field_of_view: float


class TerrainPoint(NamedTuple):
    time: float
    position: Triple  # in the frame of `LocalPosition`


class HomePoint(TerrainPoint):
    """The ground at take-off."""


Measurement = Airframe | LocalPosition | GlobalPosition | DownwardRange | TerrainPoint


class Vehicle:
    def __init__(self, link: Link) -> None:
        self.system, self.clock = link.system, TimeSync(link)
        self.heartbeat: Any = None
        self.version: tuple[int, ...] = ()
        self._heard_at = -math.inf
        self._airframe: Airframe | None = None
        self._local: LocalPosition | None = None
        self._gps: Any = None
        self._anchor: tuple[GlobalPosition, Triple] | None = None  # one moment's global and local position
        self._home: Waypoint | None = None
        self._ranges: deque[DownwardRange] = deque(maxlen=3)

    @property
    def is_ardupilot(self) -> bool:
        return self.heartbeat is not None and self.heartbeat.autopilot == mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA

    @property
    def is_px4(self) -> bool:
        return self.heartbeat is not None and self.heartbeat.autopilot == mavlink.MAV_AUTOPILOT_PX4

    @property
    def is_copter(self) -> bool:
        return (self.is_ardupilot or self.is_px4) and self.heartbeat.type in COPTERS

    @property
    def is_armed(self) -> bool:
        return self.heartbeat is not None and bool(self.heartbeat.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)

    @property
    def is_in_follow_mode(self) -> bool:
        return self.heartbeat is not None and in_follow_mode(self.heartbeat)

    def is_linked(self, now: float) -> bool:
        """Whether the autopilot both hears and is heard."""
        return now - self.clock.answered_at[AUTOPILOT] < SILENCE and now - self._heard_at < HEARTBEAT_SILENCE

    def ground_range(self, now: float) -> float:
        """The range finder's distance, without its single stray readings. NaN while it sees nothing."""
        seen = [each for each in self._ranges if each.shortest < each.distance < each.longest and now - each.time < 1]
        return median(each.distance for each in seen) if len(seen) == self._ranges.maxlen else math.nan

    def airframe_at(self, time: float) -> Airframe | None:
        return self._airframe.at(time) if self._airframe and abs(time - self._airframe.time) < STALE else None

    def position(self, now: float) -> GlobalPosition | None:
        """None without a recent fix."""
        return self._anchor[0].at(now) if self._anchor and now - self._anchor[0].time < 3 * STALE else None

    def sea_level_height(self, z: float) -> float:
        """The height above sea level of a local z."""
        return self._anchor[0].altitude + z - self._anchor[1][2] if self._anchor else math.nan

    def handle(self, message: Any, now: float) -> Measurement | None:
        """Returns what the message measures, if anything."""
        if message.get_srcComponent() != AUTOPILOT:
            return None
        match message.get_type():
            case "HEARTBEAT":
                self.heartbeat, self._heard_at = message, now
            case "AUTOPILOT_VERSION":
                self.version = tuple(message.flight_sw_version.to_bytes(4, "big")[:3])
            case "GPS_RAW_INT":
                self._gps = message
            case "ATTITUDE":
                return self._on_attitude(message, self.clock.time_of(message, now))
            case "LOCAL_POSITION_NED":
                return self._on_local_position(message, self.clock.time_of(message, now))
            case "GLOBAL_POSITION_INT":
                return self._on_global_position(message, self.clock.time_of(message, now))
            case "DISTANCE_SENSOR" if message.orientation == mavlink.MAV_SENSOR_ROTATION_PITCH_270:
                return self._on_range(message, self.clock.time_of(message, now))
            case "TERRAIN_REPORT" if message.spacing:  # a spacing of zero means that there is no data
                point = self._in_local_frame(Waypoint(message.lat * 1e-7, message.lon * 1e-7, message.terrain_height))
                return point and TerrainPoint(now, point)
            case "HOME_POSITION":
                if self._home is None or not self.is_armed:  # a home that is set in flight may be in mid-air
                    self._home = Waypoint(message.latitude * 1e-7, message.longitude * 1e-7, message.altitude * 1e-3)
                point = self._in_local_frame(self._home)
                return point and HomePoint(now, point)
        return None

    def _on_attitude(self, message: Any, time: float) -> Airframe | None:
        angles = message.roll, message.pitch, message.yaw
        rates = message.rollspeed, message.pitchspeed, message.yawspeed
        if not math.isfinite(sum(angles + rates)):
            return None
        self._airframe = Airframe(time, *angles, rates)
        return self._airframe

    def _on_local_position(self, message: Any, time: float) -> LocalPosition | None:
        position, velocity = (message.y, message.x, -message.z), (message.vy, message.vx, -message.vz)
        airframe = self.airframe_at(time)
        if airframe is None or not math.isfinite(sum(position + velocity)):
            return None
        self._local = LocalPosition(time, position, velocity, airframe)
        return self._local

    def _on_global_position(self, message: Any, time: float) -> GlobalPosition:
        gps, altitude = self._gps, message.alt * 1e-3
        separation = (gps.alt_ellipsoid - gps.alt) * 1e-3 if gps and gps.alt_ellipsoid else math.nan
        has_fix = bool(message.lat or message.lon) and (gps is None or gps.fix_type >= mavlink.GPS_FIX_TYPE_3D_FIX)
        heights = altitude, altitude + separation
        place = GlobalPosition(time, message.lat * 1e-7, message.lon * 1e-7, *heights, has_fix)
        if has_fix and self._local and abs(seconds := time - self._local.time) < STALE:
            east, north, up = (p + v * seconds for p, v in zip(self._local.position, self._local.velocity, strict=True))
            self._anchor = place._replace(velocity=complex(*self._local.velocity[:2])), (east, north, up)
        return place

    def _on_range(self, message: Any, time: float) -> DownwardRange | None:
        if message.signal_quality == 1:  # an invalid signal
            return None
        centimetres = message.current_distance, message.min_distance, message.max_distance
        distance, shortest, longest = (length / 100 for length in centimetres)
        self._ranges.append(DownwardRange(time, distance, shortest, longest, message.horizontal_fov))
        return self._ranges[-1]

    def _in_local_frame(self, point: Waypoint) -> Triple | None:
        if self._anchor is None or not math.isfinite(point.altitude) or abs(point.latitude) > 90:
            return None
        aircraft, (x, y, z) = self._anchor
        level = offset(aircraft, point)
        return x + level.real, y + level.imag, z + point.altitude - aircraft.altitude


def in_follow_mode(heartbeat: Any) -> bool:
    if heartbeat.autopilot == mavlink.MAV_AUTOPILOT_PX4:
        return bool(heartbeat.custom_mode >> 16 == 8 << 8 | 4)  # sub-mode FOLLOW_TARGET of main mode AUTO
    is_arducopter = heartbeat.autopilot == mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA and heartbeat.type in COPTERS
    return is_arducopter and heartbeat.custom_mode == 23


def offset(origin: Any, place: Any) -> complex:
    """Metres east, and north times i, between two things that have a latitude and a longitude."""
    east, north, _ = pymap3d.geodetic2enu(place.latitude, place.longitude, 0, origin.latitude, origin.longitude, 0)
    return complex(east, north)


def moved(latitude: float, longitude: float, metres: complex) -> tuple[float, float]:
    latitude, longitude, _ = pymap3d.enu2geodetic(metres.real, metres.imag, 0, latitude, longitude, 0)
    return float(latitude), float(longitude)
