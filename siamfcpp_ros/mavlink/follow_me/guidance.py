"""Where a following aircraft should be, and when it must stop. Level vectors are complex: east, and north times i.

The aircraft holds its height, and keeps the line of sight that it had at the start. The locator's range is taken only
then, so ground that the locator misjudges later cannot move the aircraft.
"""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from siamfcpp_ros.mavlink.readings import GlobalPosition, offset
from siamfcpp_ros.mavlink.target import TargetPlace, TargetView

ACCELERATION = 2.0  # metres a second squared; ArduCopter's default limit is 2.5
GAIN = 0.5  # metres a second for each metre from the wanted place
REACTION = 0.3  # seconds by which the aircraft brakes later than its station
LEAST_CLEARANCE, LEAST_STAND_OFF = 0.7, 0.65  # of those at the start; the rest, down to 0.6, is for error and braking
WARNING = 0.7  # seconds by which a shrinking stand-off is foreseen
LARGEST_JUMP = 0.15  # of the range
LARGEST_LAG = 12.0  # metres from the station to the aircraft
PARALLAX = math.radians(1.5)  # a turn of the line of sight that shows the target to move by itself
TRUSTED_METRES, TRUSTED_SECONDS = 20.0, 5.0  # how far the aircraft may go without it: the longer of the two
EASING = 1.0  # metres a second squared, by which it then slows until there is some
CARRIED = "target moves with aircraft"  # the locator says so in the same words


class Sighting(NamedTuple):
    """The target from the aircraft, at one exposure."""

    place: TargetPlace
    aircraft: GlobalPosition
    offset: complex
    height: float  # of the aircraft over the target
    box_height: float  # the same by the box's size, in lengths of the target
    ground_range: float  # by the range finder, or NaN

    @classmethod
    def of(cls, view: TargetView, place: TargetPlace, aircraft: GlobalPosition, ground_range: float) -> "Sighting":
        aircraft = aircraft.at(place.time)
        level, height = offset(aircraft, place), aircraft.altitude - place.altitude
        steepness = max(math.sin(math.atan2(height, abs(level))), 0.01)
        # From 20 to 70 degrees above, this is within a tenth of a car's length, whichever way the car points.
        pixels = max(view.box.width, view.box.height / math.sqrt(steepness), 1)
        focal_length = view.focal_length if view.focal_length > 0 else view.size[0]
        return cls(place, aircraft, level, height, steepness * focal_length / pixels, ground_range)

    def turn_from(self, other: "Sighting") -> float:
        """The angle between two lines of sight."""
        lines = [(each.offset.real, each.offset.imag, each.height) for each in (self, other)]
        return math.dist(*([side / math.hypot(*line) for side in line] for line in lines))


class Guidance:
    """Moves the station, which is the place that the aircraft is to hold, from where the aircraft was at the start."""

    def __init__(self, sightings: Sequence[Sighting], aircraft: GlobalPosition) -> None:
        self._origin, self._first = aircraft, sightings[-1]
        self._box_height = median(each.box_height for each in sightings)
        self.station, self.velocity = 0j, aircraft.velocity
        # Nothing is trusted at first, so the aircraft's own shadow does not start it moving.
        self._trusted_from, self._speed_limit = self._first, abs(aircraft.velocity)

    def danger(self, sightings: Sequence[Sighting], aircraft: GlobalPosition) -> str:
        """Why following must stop, if it must. Any one witness is enough."""
        first, last = self._first, sightings[-1]
        by_box = median(each.box_height for each in sightings) / self._box_height
        height_share = min(by_box, last.height / first.height)
        first_range = first.ground_range if first.ground_range > 0 else first.height
        if height_share < LEAST_CLEARANCE or last.ground_range < LEAST_CLEARANCE * first_range:
            return "ground too close"
        target = self._target(last, aircraft.time)
        ahead = target - offset(self._origin, aircraft) + (last.place.velocity - aircraft.velocity) * WARNING
        if abs(ahead) * min(height_share, 1) < LEAST_STAND_OFF * abs(first.offset):
            return "target too close"
        if len(sightings) > 1:
            jump = self._target(last, last.place.time) - self._target(sightings[-2], last.place.time)
            if abs(jump) > LARGEST_JUMP * math.hypot(abs(last.offset), last.height):
                return "target jumped"
        if abs(offset(self._origin, aircraft) - self.station) > LARGEST_LAG:
            return "aircraft does not keep up"
        is_carried = not self._speed_limit and abs(offset(self._trusted_from.aircraft, aircraft)) > TRUSTED_METRES / 2
        return CARRIED if is_carried else ""

    def advance(self, sighting: Sighting | None, seconds: float, now: float) -> None:
        """Without a sighting, it brakes."""
        wanted = 0j
        if sighting:
            self._limit_speed(sighting, seconds)
            wanted = _at_most(self._wanted_velocity(sighting, now), self._speed_limit)
        change = _at_most(wanted - self.velocity, ACCELERATION * seconds)
        self.station += (self.velocity + change / 2) * seconds
        self.velocity += change

    def _target(self, sighting: Sighting, time: float) -> complex:
        """Where the line of sight meets the ground of the start, carried forward to `time`."""
        seen = offset(self._origin, sighting.aircraft) + sighting.offset * self._first.height / sighting.height
        return seen + sighting.place.velocity * (time - sighting.place.time)

    def _wanted_velocity(self, sighting: Sighting, now: float) -> complex:
        wanted = sighting.place.velocity + GAIN * (self._target(sighting, now) - self._first.offset - self.station)
        # The target may have stopped where it was last seen, so the aircraft trails it by its braking distance.
        to_target = self._target(sighting, sighting.place.time) - self.station
        room, delay = max(abs(to_target) - abs(self._first.offset), 0), ACCELERATION * REACTION
        fastest = math.sqrt(2 * ACCELERATION * room + delay**2) - delay
        towards = to_target / max(abs(to_target), 1)
        return wanted - towards * max((wanted * towards.conjugate()).real - fastest, 0)

    def _limit_speed(self, sighting: Sighting, seconds: float) -> None:
        """A shadow or a crosshair looks like a target at the aircraft's velocity, until the aircraft slows."""
        trusted = max(TRUSTED_METRES, TRUSTED_SECONDS * abs(self.velocity))
        if sighting.turn_from(self._trusted_from) > PARALLAX:
            self._trusted_from, self._speed_limit = sighting, math.inf
        elif self._speed_limit < math.inf or abs(offset(self._trusted_from.aircraft, sighting.aircraft)) > trusted:
            self._speed_limit = max(min(self._speed_limit, abs(self.velocity)) - EASING * seconds, 0)


def _at_most(vector: complex, length: float) -> complex:
    return vector if abs(vector) <= length else vector * length / abs(vector)
