"""Follows a box's size closely while it keeps changing one way, and slowly while it only swings, as a walker's does."""

import math

from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.tracking.hypotheses import RECENT_SECONDS
from siamfcpp_ros.tracking.scene import blend_rate


class Smoother:
    """Trigg and Leach's: the rate rises with the share of the recent errors that have one sign."""

    def __init__(self) -> None:
        self._mean, self._spread = 0.0, 0.03

    def rate(self, error: float, elapsed: float, least: float) -> float:
        share = blend_rate(elapsed, RECENT_SECONDS)
        self._mean += share * (error - self._mean)
        self._spread += share * (abs(error) + 1e-9 - self._spread)
        return least + (0.95 - least) * (self._mean / self._spread) ** 2


class Sizing:
    def __init__(self) -> None:
        self._growth, self._shape = Smoother(), Smoother()

    def follow(self, size: Vector, seen: Vector, elapsed: float, trust: float, least_rate: float) -> Vector:
        """`trust` is under 1 for a view that may be blurred or half covered."""
        wider, taller = math.log(seen.x / size.x), math.log(seen.y / size.y)
        growth, reshaping = (wider + taller) / 2, (wider - taller) / 2
        # The rates are for a tenth of a second. Faster frames bring more measurements, and less change between them.
        steps = math.sqrt(elapsed * 10) * trust
        growth *= 1 - (1 - self._growth.rate(growth, elapsed, least_rate)) ** steps
        reshaping *= 1 - (1 - 0.7 * self._shape.rate(reshaping, elapsed, least_rate)) ** steps
        return size * Vector(math.exp(growth + reshaping), math.exp(growth - reshaping))
