"""Words a station as the FOLLOW_TARGET that puts the aircraft there. Each autopilot adds an offset of its own.

ArduCopter keeps the offset that it had from the first place that it was sent. PX4, with its orbit frozen by
FLW_TGT_MAX_VEL, stays FLW_TGT_DST north of the place and FLW_TGT_HT above it, so it is sent a place that far from the
station. It also keeps the last message for ever, and flies to it when the mode is selected, unless the altitude is NaN.
"""

import math

from siamfcpp_ros.geometry.attitude import turn
from siamfcpp_ros.mavlink.follow_me.guidance import Sighting
from siamfcpp_ros.mavlink.readings import GlobalPosition, moved
from siamfcpp_ros.mavlink.target import TargetPlace
from siamfcpp_ros.mavlink.vehicle import Vehicle

INTERVAL, IDLE_INTERVAL = 0.15, 1.0  # the least seconds between messages, which are also forwarded to the pilot's radio
POSITION, VELOCITY, ATTITUDE = 1, 2, 8  # ArduPilot reads only what these bits name, and PX4 ignores them
ARDUPILOT_MEMORY = 4.0  # seconds; it forgets a place after 3
PX4_FUSION = 0.55  # it takes a position only every half second
PX4_TURN = math.radians(45)  # that the aircraft may have to make, to face the place
ERASE_AFTER = 0.02


class TargetSender:
    def __init__(self, vehicle: Vehicle, system: int) -> None:
        self._mav, self._vehicle, self._parameter = vehicle.link.sender(system), vehicle, vehicle.parameter
        self._origin = self._place = 0.0, 0.0  # the latitude and longitude for a station of zero, and as last sent
        self._altitude, self._heading, self._velocity = math.nan, 0.0, 0j
        self._sent_at = self._placed_at = -math.inf
        self._erase_at = math.inf

    def objection(self, sighting: Sighting, now: float) -> str:
        """Why this autopilot cannot start from here."""
        airframe = self._vehicle.airframe_at(now)
        if self._vehicle.is_px4:
            return "" if airframe and abs(turn(airframe.heading - math.pi)) < PX4_TURN else "turn the nose south"
        is_beyond = 0 < 0.9 * self._parameter("FOLL_DIST_MAX") < math.hypot(abs(sighting.offset), sighting.height)
        return "target beyond FOLL_DIST_MAX" if is_beyond else ""

    def start(self, aircraft: GlobalPosition, target: TargetPlace, now: float) -> None:
        """The altitude is chosen here and never changes, so the aircraft holds its height."""
        if airframe := self._vehicle.airframe_at(now):
            self._heading = airframe.heading
        if self._vehicle.is_px4:
            self._origin = moved(aircraft.latitude, aircraft.longitude, -1j * self._parameter("FLW_TGT_DST"))
            self._altitude = aircraft.altitude - self._parameter("FLW_TGT_HT")
        elif now - self._placed_at < ARDUPILOT_MEMORY:  # it has already taken its offset from the old place
            self._origin = self._place
        else:
            self._origin, self._altitude = (target.latitude, target.longitude), target.altitude
        self._sent_at = self._placed_at = -math.inf

    def send(self, station: complex, velocity: complex, now: float) -> None:
        if now - self._sent_at > INTERVAL:
            self._place, self._velocity = moved(*self._origin, station), velocity
            self._send(not self._vehicle.is_px4 or now - self._placed_at > PX4_FUSION, now)

    def stop(self, now: float) -> None:
        """The pilot has left the mode. ArduPilot would carry the place on, and might be put back in the mode."""
        self._velocity = 0j
        self._send(not self._vehicle.is_px4, now)

    def idle(self, now: float) -> None:
        """Outside the mode, this erases a place that PX4 may have from before this node started."""
        if self._vehicle.is_px4 and now - self._sent_at > IDLE_INTERVAL:
            self._send(False, now)

    def tick(self, now: float) -> None:
        """PX4's copy of a place is erased at once, so that none is left if the node dies or the link breaks."""
        if self._erase_at <= now < self._erase_at + IDLE_INTERVAL:
            self._send(False, now)

    def _send(self, with_place: bool, now: float) -> None:
        is_px4, zeros = self._vehicle.is_px4, [0, 0, 0]
        self._mav.follow_target_send(
            round(now * 1000),
            0 if is_px4 else POSITION | VELOCITY | ATTITUDE,  # MAVLink 2 leaves out the zeros at a message's end
            *(round(degrees * 1e7) for degrees in self._place),
            self._altitude if with_place else math.nan,
            [self._velocity.imag, self._velocity.real, 0],
            zeros,
            [0, *zeros] if is_px4 else [math.cos(self._heading / 2), 0, 0, math.sin(self._heading / 2)],
            zeros,
            zeros,
            0,
        )
        self._sent_at, self._erase_at = now, now + ERASE_AFTER if is_px4 and with_place else math.inf
        if with_place:
            self._placed_at = now
