"""What the autopilot says about its aircraft. Times are on this computer's monotonic clock."""

import math
from typing import Any, NamedTuple

import pymap3d
from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.mavlink.clock import TimeSync
from siamfcpp_ros.mavlink.rotations import Rotation, from_euler, in_body

AUTOPILOT = mavlink.MAV_COMP_ID_AUTOPILOT1
STALE = 0.5  # seconds beyond which an attitude or a position is not extrapolated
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
    home_altitude: float  # likewise
    ellipsoid_altitude: float  # NaN unless the receiver gives both heights
    has_fix: bool


class DownwardRange(NamedTuple):
    time: float
    distance: float
    shortest: float
    longest: float
    field_of_view: float


class TerrainPoint(NamedTuple):
    time: float
    position: Triple  # in the frame of `LocalPosition`


Measurement = Airframe | LocalPosition | GlobalPosition | DownwardRange | TerrainPoint


class Vehicle:
    def __init__(self, clock: TimeSync) -> None:
        self._clock = clock
        self.heartbeat: Any = None
        self._airframe: Airframe | None = None
        self._local: LocalPosition | None = None
        self._gps: Any = None
        self._anchor: tuple[GlobalPosition, Triple] | None = None  # one moment's global and local position

    @property
    def is_ardupilot(self) -> bool:
        return self.heartbeat is not None and self.heartbeat.autopilot == mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA

    @property
    def is_px4(self) -> bool:
        return self.heartbeat is not None and self.heartbeat.autopilot == mavlink.MAV_AUTOPILOT_PX4

    def airframe_at(self, time: float) -> Airframe | None:
        return self._airframe.at(time) if self._airframe and abs(time - self._airframe.time) < STALE else None

    def position(self, now: float) -> GlobalPosition | None:
        """None without a recent fix."""
        return self._anchor[0] if self._anchor and now - self._anchor[0].time < 3 * STALE else None

    def sea_level_height(self, z: float) -> float:
        """The height above sea level of a local z."""
        return self._anchor[0].altitude + z - self._anchor[1][2] if self._anchor else math.nan

    def handle(self, message: Any, now: float) -> Measurement | None:
        """Returns what the message measures, if anything."""
        if message.get_srcComponent() != AUTOPILOT:
            return None
        match message.get_type():
            case "HEARTBEAT":
                self.heartbeat = message
            case "GPS_RAW_INT":
                self._gps = message
            case "ATTITUDE":
                return self._on_attitude(message, self._clock.time_of(message, now))
            case "LOCAL_POSITION_NED":
                return self._on_local_position(message, self._clock.time_of(message, now))
            case "GLOBAL_POSITION_INT":
                return self._on_global_position(message, self._clock.time_of(message, now))
            case "DISTANCE_SENSOR" if message.orientation == mavlink.MAV_SENSOR_ROTATION_PITCH_270:
                return _range(message, self._clock.time_of(message, now))
            case "TERRAIN_REPORT" if message.spacing:  # a spacing of zero means that there is no data
                return self._on_terrain(message, now)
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
        heights = altitude, altitude - message.relative_alt * 1e-3, altitude + separation
        place = GlobalPosition(time, message.lat * 1e-7, message.lon * 1e-7, *heights, has_fix)
        if has_fix and self._local and abs(seconds := time - self._local.time) < STALE:
            east, north, up = (p + v * seconds for p, v in zip(self._local.position, self._local.velocity, strict=True))
            self._anchor = place, (east, north, up)
        return place

    def _on_terrain(self, report: Any, now: float) -> TerrainPoint | None:
        if self._anchor is None or not math.isfinite(report.terrain_height) or abs(report.lat) > 90e7:
            return None
        aircraft, (x, y, z) = self._anchor
        east, north = offset(aircraft.latitude, aircraft.longitude, report.lat * 1e-7, report.lon * 1e-7)
        return TerrainPoint(now, (x + east, y + north, z + report.terrain_height - aircraft.altitude))


def offset(latitude: float, longitude: float, to_latitude: float, to_longitude: float) -> tuple[float, float]:
    """Metres east and north, from one place to another."""
    east, north, _ = pymap3d.geodetic2enu(to_latitude, to_longitude, 0, latitude, longitude, 0)
    return float(east), float(north)


def _range(message: Any, time: float) -> DownwardRange | None:
    if message.signal_quality == 1:  # an invalid signal
        return None
    centimetres = message.current_distance, message.min_distance, message.max_distance
    distance, shortest, longest = (length / 100 for length in centimetres)
    return DownwardRange(time, distance, shortest, longest, message.horizontal_fov)
