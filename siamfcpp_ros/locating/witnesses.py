"""What the camera itself says of the target's range, whatever the ground's height is taken to be.

The box grows as the target nears, the lines of sight to a standing target cross where it stands, and a line of sight
that stays put while the aircraft speeds up belongs to something that the aircraft carries, or to its shadow.
Points and directions on the ground are complex numbers: east is real, and north imaginary.
"""

import cmath
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from siamfcpp_ros.locating.footing import WIDTHS, fit_shapes
from siamfcpp_ros.locating.terrain import BOX, PARALLAX, SURVEYS, Level

STEP = 0.25  # seconds of frames whose median is one sight
SECOND = round(1 / STEP)
MEMORY = 8.0  # seconds of sights that are kept
SIZE_DRIFT = 0.08  # of a tracker's box, as a share of its size
SAME_HEADING = 1 + 10 * np.eye(len(WIDTHS))[..., None]  # the odds that the target is still seen from the same side
BOX_SETTLING = 2.0  # seconds in which the tracker fits the operator's box to the object
WORST_COMPASS = math.radians(25)
LEAST_PARALLAX = math.radians(1.5)  # the standard deviation of the lines of sight
CROSSING, RAY_NOISE = 0.04, 0.01  # how far they may miss one point: the larger share of the baseline, or of the height
STRAIGHT = 0.3  # metres by which a straight path may bend
ATTITUDE_DRIFT = math.radians(0.5)  # its standard deviation over the whole memory
LEAST_LAG = 0.25  # seconds by which any aircraft lags behind the target that it follows
LEAST_SPEED_CHANGE = 2.0  # metres a second


class Sights(NamedTuple):
    """One row for each sight."""

    time: np.ndarray
    camera: np.ndarray  # its position
    ray: np.ndarray
    airframe_ray: np.ndarray
    size: np.ndarray  # upright, in radians; NaN if unknown

    @property
    def runs(self) -> np.ndarray:
        """How far each ray goes over the ground for a metre down."""
        return _level(self.ray) / -self.ray[..., 2]


class Witnesses:
    """Of one target."""

    def __init__(self, tilt_error: float, heading_error: float) -> None:
        self.growth, self.parallax, self.carried = BoxGrowth(tilt_error), Parallax(tilt_error, heading_error), Carried()
        self._frames: list[np.ndarray] = []
        self._sights: deque[np.ndarray] = deque()

    @property
    def levels(self) -> list[Level]:
        return [level for level in (self.growth.level, self.parallax.level) if level]

    def see(self, sight: np.ndarray, believed: Level) -> None:
        """`sight` is the fields of `Sights` in a row, and `believed` the ground that the frame was located on."""
        if self._frames and not 0 <= sight[0] - self._frames[0][0] < STEP - 1e-3:
            self._sights.append(np.median(self._frames, axis=0))
            self._frames.clear()
            while not 0 <= self._sights[-1][0] - self._sights[0][0] <= MEMORY:
                self._sights.popleft()
            times, *columns = np.split(np.array(self._sights), [1, 4, 7, 10], axis=1)
            sights = Sights(times[:, 0], *columns)
            height = max(sights.camera[-1, 2] - believed.height, 1e-3)
            self.growth.see(sights, height, believed)
            self.parallax.see(sights, height)
            self.carried.see(sights, height)
        self._frames.append(sight)


class BoxGrowth:
    """The object keeps its size, so its box tells the range as a multiple of an earlier one.

    A car that turns also grows. Its box's proportions tell how it is turned, for each shape that it may have.
    """

    def __init__(self, tilt_error: float) -> None:
        self.level: Level | None = None
        self._tilt_error = tilt_error
        self._first_time = math.inf
        self._error = math.inf  # of the earlier range, as a share of it
        self._surveyed = False  # that range came from a source which looks at the target
        self._weights = self._scales = np.zeros(0)  # of each heading and shape: how well it fitted, and its size
        self._run = 0.0
        self._grounds: deque[float] = deque(maxlen=SECOND + 1)

    def see(self, sights: Sights, height: float, believed: Level) -> None:
        (across, along), sin, run = sights.size[-1], -sights.ray[-1, 2], abs(sights.runs[-1])
        if not 0 < across * along < math.inf:
            return
        weights, extents = fit_shapes(sin, (across, along), height)
        # For each heading and shape: the logarithm of the camera's height, by the box's width and by its height.
        heights = np.log(sin * np.array([WIDTHS / across, extents / along]))
        self._first_time = min(self._first_time, sights.time[-1])
        settling, surveyed = sights.time[-1] - self._first_time < BOX_SETTLING, believed.source in SURVEYS
        better = believed.error / height < self._error / 2 or surveyed > self._surveyed
        if settling or better:
            scales = math.log(height) - heights
            self._scales = scales if better else (self._scales + scales) / 2
            self._weights, self._run = weights, run
            self._error, self._surveyed = believed.error / height, surveyed
            self._grounds.clear()
        if settling:
            return
        # Rows are the heading then, and columns the heading now. For the true pair, the box's two sides agree.
        by_width, by_height = self._scales[:, :, None] + heights[:, None]
        agreement = np.exp(-(((by_width - by_height) / SIZE_DRIFT) ** 2) / 2) + 1e-9
        chances = self._weights[:, None] * weights * SAME_HEADING * agreement
        mean = np.average(guesses := (by_width + by_height) / 2, weights=chances)
        spread = math.sqrt(np.average((guesses - mean) ** 2, weights=chances))
        self._grounds.append(sights.camera[-1, 2] - math.exp(mean))
        ground = float(np.median(self._grounds))
        share = math.hypot(self._error, SIZE_DRIFT, spread, self._tilt_error * (run - self._run))
        self.level = Level(BOX, ground, share * min(sights.camera[-1, 2] - ground, height))


class Parallax:
    """Lines of sight that cross in one point give the height of a standing target, and the heading's error."""

    def __init__(self, tilt_error: float, heading_error: float) -> None:
        self.level: Level | None = None
        self.heading_error = 0.0  # that the last sights suggest, or else the last that a curved path has proven
        self._proven_heading_error = 0.0
        self._tilt_error, self._usual_heading_error = tilt_error, heading_error
        self._crossing = 0j, 0j  # the crossing, and the turn that brings a ray onto it

    def see(self, sights: Sights, height: float) -> None:
        runs, (*_, top) = sights.runs, sights.camera[-1]
        stations = _level(sights.camera) + runs * (sights.camera[:, 2] - top)  # where each ray passes z = top
        self.heading_error = self._proven_heading_error
        if len(runs) > SECOND and (parallax := math.hypot(*sights.ray.std(axis=0))) > LEAST_PARALLAX:
            reach, miss = _fit(-runs, stations)
            # A target that keeps its velocity seems to stand too, but not from a curved path, and mostly to one side.
            bend, skew, baseline = _fit(sights.time, stations)[1], abs(cmath.phase(reach)), stations.std()
            curved = bend > 4 * miss + STRAIGHT
            near = 0 < reach.real < (3 if curved else 2) * height  # one that is being followed seems far below
            crosses = near and miss < max(CROSSING * baseline, RAY_NOISE * height)
            if crosses and curved:
                self.heading_error = self._proven_heading_error = skew
            elif crosses and skew < WORST_COMPASS:
                self.heading_error = max(skew, self.heading_error)
            if crosses and (curved or (bend < miss + STRAIGHT and skew < 3 * self._usual_heading_error)):
                drift = ATTITUDE_DRIFT * len(runs) * STEP / MEMORY
                share = math.hypot(drift / parallax, 2 * self._tilt_error * abs(runs.mean()), miss / baseline)
                self._crossing = np.mean(stations + reach * runs), reach / abs(reach)
                level = Level(PARALLAX, top - abs(reach), share * abs(reach))
                self.level = min(self.level or level, level, key=lambda each: each.error)
        if self.level:
            (crossing, turn), depth = self._crossing, top - self.level.height
            if abs(stations[-1] + depth * turn * runs[-1] - crossing) > CROSSING * depth / sights.ray[-1, 2] ** 2:
                self.level = None  # the target has left


class Carried:
    """An aircraft answers its target late, so the line of sight moves whenever their speed changes."""

    def __init__(self) -> None:
        self.is_carried = False
        self._most_movement = self._top_speed = self._least_movement = 0.0

    def see(self, sights: Sights, height: float) -> None:
        recent = Sights(*(column[-5 * SECOND :] for column in sights))
        if len(recent.time) <= 2 * SECOND:
            return
        velocities, times = _rates(_level(recent.camera), recent.time)
        self._most_movement = max(self._most_movement, height * _movement(recent))
        self._top_speed = max(self._top_speed, abs(velocities).max())
        if self._most_movement < LEAST_LAG * self._top_speed:  # it has never moved by itself
            movement, speed_change = self._most_movement, self._top_speed
        else:
            # The movement comes first. Through a steady acceleration the lag is steady too, so that does not count.
            movement = height * _movement(sights)
            speed_change = min(_span(velocities), 3 * _span(_rates(velocities, times)[0]))
        least = LEAST_LAG * speed_change if speed_change > LEAST_SPEED_CHANGE else 0
        self._least_movement = max(least, self._least_movement if self.is_carried else 0)
        self.is_carried = bool(movement < self._least_movement)


def _movement(sights: Sights) -> float:
    """For each metre of height. A shadow keeps its direction in the world, and a leg keeps it in the airframe."""
    return min(_span(sights.runs), math.hypot(*np.ptp(sights.airframe_ray, axis=0)) / sights.ray[-1, 2] ** 2)


def _level(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., 0] + 1j * vectors[..., 1]


def _span(points: np.ndarray) -> float:
    return float(abs(points - points[:, None]).max())


def _rates(values: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each over about a second, and their times."""
    before, after = times[:-SECOND], times[SECOND:]
    return (values[SECOND:] - values[:-SECOND]) / np.maximum(after - before, STEP), (before + after) / 2


def _fit(x: np.ndarray, y: np.ndarray) -> tuple[complex, float]:
    """The slope of the best line, and the root mean square of its misses."""
    x, y = x - x.mean(), y - y.mean()
    slope = np.vdot(x, y) / np.vdot(x, x)
    return complex(slope), float((y - slope * x).std())
