"""The height of the ground at the target: what each source says of it, and how far the others bear that out."""

import math
import statistics
from collections import deque
from typing import NamedTuple

import numpy as np

from siamfcpp_ros.geometry.ground import meet_ground

HOME, RANGE_FINDER, LASER, TERRAIN = "ground_height", "vehicle/range", "gimbal/range", "vehicle/terrain"
SURVEYS = LASER, TERRAIN  # these tell of the ground where the target is
BOX, PARALLAX = "box", "parallax"
RANGE_ERROR, TERRAIN_ERROR = 0.3, 2.0  # metres
LIFE = 5.0  # seconds for which a point of the ground is used
SMOOTHING = 0.7  # seconds of a range finder's points whose median is taken, which passes over a tree or a roof
HILLY = 0.15  # the slope that is allowed for where the ground is known not to be flat
UNSEEN_RISE = 0.12  # of the camera's height: a change of the ground that can hide in the drift of the box's size
REJECTED = 2.0  # standard deviations from which one source rules out another

GroundPoint = tuple[float, np.ndarray]  # when it was measured, and where it is


class Level(NamedTuple):
    source: str
    height: float  # z in the odometry's frame
    error: float  # the standard deviation of the camera's height above it
    distance: float = 0.0  # from the target to where it was measured

    def misfit(self, other: "Level") -> float:
        return abs(self.height - other.height) / math.hypot(self.error, other.error, 1e-3)


class Terrain:
    def __init__(self, slope: float) -> None:
        """`slope` is the ground's usual rise over run."""
        self._slope = slope
        self._points: dict[str, deque[GroundPoint]] = {each: deque(maxlen=64) for each in (RANGE_FINDER, *SURVEYS)}

    def add(self, source: str, time: float, position: np.ndarray) -> None:
        points = self._points[source]
        while points and not 0 <= time - points[-1][0] <= (LIFE if source == TERRAIN else SMOOTHING):
            points.pop()
        points.appendleft((time, position))  # of equally good ones, the newest is used

    def levels(self, time: float, origin: np.ndarray, ray: np.ndarray, home: np.ndarray, error: float) -> list[Level]:
        """One for each source that has been heard lately, where `ray` meets its ground.

        `error` is that of the aircraft's own height, which a range finder does not share.
        """

        def level(source: str, position: np.ndarray, height: float, error: float) -> Level:
            east, north, _ = meet_ground(origin, ray, height) - position
            return Level(source, float(height), error, math.hypot(east, north))

        levels = [level(HOME, home, home[2], error)]
        for source, points in self._points.items():
            if not points or abs(time - points[0][0]) > LIFE:
                continue
            if source == TERRAIN:
                mapped = (level(source, at, at[2], math.hypot(TERRAIN_ERROR, error)) for _, at in points)
                levels.append(min(mapped, key=lambda each: each.distance))
            else:
                height = statistics.median_low(at[2] for _, at in points)
                levels.append(level(source, points[0][1], height, RANGE_ERROR))
        surveyed = any(each.source in SURVEYS for each in levels)
        return [self._at_target(each, home[2], surveyed) for each in levels]

    def relief(self, from_home: float, travelled: float, height: float, error: float) -> float:
        """How far land that nothing measures may have left home's height, although no witness says so.

        The target was chosen `from_home` metres away, and the box watches over the metres `travelled` since.
        `error` is the stated one of the camera's `height`, so a low one says that the land is known to be flat.
        """
        return math.hypot(self._slope * from_home, min(HILLY * travelled, UNSEEN_RISE * height, 3 * error))

    def _at_target(self, level: Level, home_height: float, surveyed: bool) -> Level:
        """Allows for the slope between the target and where the level was measured."""
        rise = HILLY * level.distance
        if level.source in SURVEYS or not surveyed:
            # With nothing to the contrary the land is flat. Land that has left home's height may go on doing so.
            usual = 0 if level.source == HOME else self._slope * level.distance
            rise = math.hypot(usual, min(rise, abs(level.height - home_height)))
        return level._replace(error=math.hypot(level.error, rise))


def weigh(levels: list[Level], witnesses: list[Level]) -> tuple[Level, Level | None]:
    """The level that the others bear out best, and the one that disputes it most, if any does.

    The dispute is added to the error, unless two sources rule it out, of which one looks at the target.
    `witnesses` are too rough to be used themselves.
    """
    everyone = levels + witnesses

    def rank(level: Level) -> tuple[float, float]:
        opposition = sum(min(max(level.misfit(other), 1), 2 * REJECTED) for other in everyone)
        return opposition, math.inf if level.source == HOME else math.hypot(level.error, HILLY * level.distance)

    def dispute(other: Level) -> float:
        against = {each.source for each in everyone if each.misfit(best) < REJECTED < each.misfit(other)}
        if other.source == PARALLAX:
            against.discard(BOX)  # which tells only of changes in the range
        if len(against) > 1 and against != {HOME, RANGE_FINDER}:
            return 0
        return (other.height - best.height) ** 2 - other.error**2

    best = min([level for level in levels if level.source in SURVEYS] or levels, key=rank)
    rival = max(everyone, key=dispute)
    if dispute(rival) <= 0:
        return best, None
    return best._replace(error=math.sqrt(best.error**2 + dispute(rival))), rival


class RangeFinder:
    """Holds a range finder's readings until their frame comes, and drops those of one that is stuck."""

    STUCK = 2.0  # metres that the aircraft may climb or sink while the reading stays exactly the same

    def __init__(self) -> None:
        self._readings: deque[tuple[float, float]] = deque(maxlen=1024)
        self._repeated, self._first_height, self._stuck = math.nan, math.nan, False

    def add(self, time: float, distance: float) -> None:
        self._readings.append((time, distance))

    def newest(self, time: float, height: float) -> tuple[float, float] | None:
        """The time and the distance of the newest reading before a frame, which was taken from z = `height`."""
        reading = None
        # Later readings are left for later frames, unless they are from before the clock went back.
        while self._readings and not 1e-3 < self._readings[0][0] - time < LIFE:
            reading = self._readings.popleft()
        if reading and reading[1] != self._repeated:
            self._repeated, self._first_height, self._stuck = reading[1], height, False
        self._stuck |= abs(height - self._first_height) > self.STUCK
        return None if self._stuck else reading
