"""The height of the ground at the target, from whichever source knows it best."""

import math
import statistics
from collections import deque
from typing import NamedTuple

import numpy as np

from siamfcpp_ros.geometry.ground import meet_ground

LIFE = 5.0  # seconds for which a point of the ground is used
SMOOTHING = 0.7  # seconds of a source's points whose median is taken, which passes over a tree or a roof
HILLY = 0.1  # the slope assumed in choosing between a near, rough source and a far, exact one


class Level(NamedTuple):
    source: str
    height: float  # z in the odometry's frame
    error: float  # the standard deviation of the camera's height above it
    distance: float  # from the target to where it was measured


class GroundPoint(NamedTuple):
    time: float
    position: np.ndarray
    error: float


class Terrain:
    def __init__(self, slope: float) -> None:
        """`slope` is the ground's usual rise over run."""
        self._slope = slope
        self._points: dict[str, deque[GroundPoint]] = {}

    def add(self, source: str, point: GroundPoint) -> None:
        points = self._points.setdefault(source, deque(maxlen=64))
        while points and not 0 <= point.time - points[0].time <= SMOOTHING:
            points.popleft()
        points.append(point)

    def level(self, time: float, origin: np.ndarray, ray: np.ndarray) -> Level | None:
        """Where `ray`, which points down, meets the ground. None if nothing has been measured lately."""
        levels = []
        for source, points in self._points.items():
            if abs(time - points[-1].time) <= LIFE:
                height = statistics.median(float(point.position[2]) for point in points)
                east, north, _ = meet_ground(origin, ray, height) - points[-1].position
                levels.append(Level(source, height, points[-1].error, math.hypot(east, north)))
        if not levels:
            return None
        best = min(levels, key=lambda level: math.hypot(level.error, HILLY * level.distance))
        return best._replace(error=math.hypot(best.error, self._slope * best.distance))
