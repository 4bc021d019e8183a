"""What the autopilot says about its aircraft."""

import math
from collections import deque
from statistics import median
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from siamfcpp_ros.mavlink import readings
from siamfcpp_ros.mavlink.clock import TimeSync
from siamfcpp_ros.mavlink.link import AUTOPILOT, Link
from siamfcpp_ros.mavlink.readings import Airframe, DownwardRange, GlobalPosition, LocalPosition, Triple, offset
from siamfcpp_ros.mavlink.requests import Requester

STALE = 0.5  # seconds beyond which an attitude or a position is not extrapolated
SILENCE, HEARTBEAT_SILENCE = 1.6, 2.5  # seconds without an answer, or a heartbeat, that count as a broken link
COPTERS = {2, 3, 4, 13, 14, 15, 29, 35}  # values of MAV_TYPE


class Vehicle:
    def __init__(self, link: Link) -> None:
        self.link, self.clock, self.requests = link, TimeSync(link), Requester(link)
        self.parameter = self.requests.parameter
        self.is_ardupilot = self.is_px4 = self.is_copter = self.is_armed = self.is_in_follow_mode = False
        self.version: tuple[int, ...] = ()
        self._heard_at = -math.inf
        self._airframe: Airframe | None = None
        self._local: LocalPosition | None = None
        self._gps: Any = None
        self._anchor: tuple[GlobalPosition, Triple] | None = None  # one moment's global and local position
        self._home: Any = None
        self._ranges: deque[DownwardRange] = deque(maxlen=3)

    def whole_parameter(self, name: str) -> int:
        """0 until it has been read."""
        return int(value) if math.isfinite(value := self.parameter(name)) else 0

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

    def handle(self, message: Any, now: float) -> readings.Reading | None:
        """Takes a message from any of the aircraft's components. Returns what it measures, if anything."""
        self.clock.handle(message, now)
        self.requests.handle(message, self.is_px4, self.is_in_follow_mode)
        if message.get_srcComponent() != AUTOPILOT:
            return None
        match message.get_type():
            case "HEARTBEAT":
                self._on_heartbeat(message, now)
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
                point = self._in_local_frame(message.lat, message.lon, message.terrain_height)
                return point and readings.TerrainPoint(now, point)
            case "HOME_POSITION":
                if self._home is None or not self.is_armed:  # a home that is set in flight may be in mid-air
                    self._home = message
                point = self._in_local_frame(self._home.latitude, self._home.longitude, self._home.altitude * 1e-3)
                return point and readings.HomePoint(now, point)
        return None

    def _on_heartbeat(self, message: Any, now: float) -> None:
        self.is_ardupilot = message.autopilot == mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA
        self.is_px4 = message.autopilot == mavlink.MAV_AUTOPILOT_PX4
        self.is_copter = (self.is_ardupilot or self.is_px4) and message.type in COPTERS
        self.is_armed = bool(message.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
        self.is_in_follow_mode, self._heard_at = in_follow_mode(message), now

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

    def _in_local_frame(self, latitude_e7: int, longitude_e7: int, altitude: float) -> Triple | None:
        if self._anchor is None or not math.isfinite(altitude) or abs(latitude_e7) > 90e7:
            return None
        aircraft, (x, y, z) = self._anchor
        level = offset(aircraft, aircraft._replace(latitude=latitude_e7 * 1e-7, longitude=longitude_e7 * 1e-7))
        return x + level.real, y + level.imag, z + altitude - aircraft.altitude


def in_follow_mode(heartbeat: Any) -> bool:
    if heartbeat.autopilot == mavlink.MAV_AUTOPILOT_PX4:
        return bool(heartbeat.custom_mode >> 16 == 8 << 8 | 4)  # sub-mode FOLLOW_TARGET of main mode AUTO
    is_arducopter = heartbeat.autopilot == mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA and heartbeat.type in COPTERS
    return is_arducopter and heartbeat.custom_mode == 23
