"""The height of the ground at the target, from whichever source knows it best."""

import math
import statistics
from collections import deque
from typing import NamedTuple

import numpy as np

from siamfcpp_ros.geometry.ground import meet_ground

LIFE = 5.0  # seconds for which a point of the ground is used
SMOOTHING = 0.7  # seconds of a range finder's points whose median is taken, which passes over a tree or a roof
HILLY = 0.1  # the slope assumed in choosing between a near, rough source and a far, exact one


class Level(NamedTuple):
    source: str
    height: float  # z in the odometry's frame
    error: float  # the standard deviation of the camera's height above it
    distance: float  # from the target to where it was measured


class GroundPoint(NamedTuple):
    source: str
    time: float
    position: np.ndarray
    error: float


class Terrain:
    def __init__(self, slope: float) -> None:
        """`slope` is the ground's usual rise over run."""
        self._slope = slope
        self._mapped: deque[GroundPoint] = deque(maxlen=16)
        self._measured: dict[str, deque[GroundPoint]] = {}

    def add_mapped(self, point: GroundPoint) -> None:
        """A point of a terrain model, which may lie anywhere."""
        self._mapped.appendleft(point)  # of equally good ones, the newest is used

    def add_measured(self, point: GroundPoint) -> None:
        points = self._measured.setdefault(point.source, deque(maxlen=64))
        while points and not 0 <= point.time - points[0].time <= SMOOTHING:
            points.popleft()
        points.append(point)

    def level(self, time: float, origin: np.ndarray, ray: np.ndarray) -> Level | None:
        """Where `ray`, which points down, meets the ground. None if nothing has been heard lately."""
        heights = [(point, float(point.position[2])) for point in self._mapped]
        for points in self._measured.values():
            heights.append((points[-1], statistics.median(float(point.position[2]) for point in points)))
        levels = []
        for point, height in heights:
            if abs(time - point.time) <= LIFE:
                east, north, _ = meet_ground(origin, ray, height) - point.position
                levels.append(Level(point.source, height, point.error, math.hypot(east, north)))
        if not levels:
            return None
        best = min(levels, key=lambda level: math.hypot(level.error, HILLY * level.distance))
        return best._replace(error=math.hypot(best.error, self._slope * best.distance))
