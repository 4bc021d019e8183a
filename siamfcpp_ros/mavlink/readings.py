"""What an autopilot measures. Times are on this computer's monotonic clock."""

import math
from typing import Any, NamedTuple

import numpy as np
import pymap3d

from siamfcpp_ros.geometry.attitude import euler_matrix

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

    def rotation(self) -> np.ndarray:
        """Its columns are forward, left and up, against east, north and up."""
        return euler_matrix(self.heading - math.pi / 2, self.pitch, self.roll)


class LocalPosition(NamedTuple):
    """East, north and up from the autopilot's origin."""

    time: float
    position: Triple
    velocity: Triple
    airframe: Airframe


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


class FieldOfView(NamedTuple):
    horizontal: float  # radians


Reading = Airframe | LocalPosition | GlobalPosition | DownwardRange | TerrainPoint | FieldOfView


def offset(origin: Any, place: Any) -> complex:
    """Metres east, and north times i, between two things that have a latitude and a longitude."""
    east, north, _ = pymap3d.geodetic2enu(place.latitude, place.longitude, 0, origin.latitude, origin.longitude, 0)
    return complex(east, north)


def moved(latitude: float, longitude: float, metres: complex) -> tuple[float, float]:
    latitude, longitude, _ = pymap3d.enu2geodetic(metres.real, metres.imag, 0, latitude, longitude, 0)
    return float(latitude), float(longitude)
