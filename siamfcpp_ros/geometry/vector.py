"""A position, step, velocity or size in the image.

The network evicts NumPy's code from the processor's cache in every frame, so two numbers in an array cost many times
as much as two floats.
"""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(slots=True, unsafe_hash=True)  # never changed, but a frozen one is slow to make
class Vector:
    """Arithmetic is on each axis by itself."""

    x: float
    y: float

    def __iter__(self) -> Iterator[float]:
        return iter((self.x, self.y))

    def __add__(self, other: "Vector") -> "Vector":
        return Vector(self.x + other.x, self.y + other.y)

    def __sub__(self, other: "Vector") -> "Vector":
        return Vector(self.x - other.x, self.y - other.y)

    def __mul__(self, other: "Vector | float") -> "Vector":
        if isinstance(other, Vector):
            return Vector(self.x * other.x, self.y * other.y)
        return Vector(self.x * other, self.y * other)

    def __truediv__(self, other: "Vector | float") -> "Vector":
        if isinstance(other, Vector):
            return Vector(self.x / other.x, self.y / other.y)
        return Vector(self.x / other, self.y / other)

    def __pow__(self, power: float) -> "Vector":
        return Vector(self.x**power, self.y**power)

    def towards(self, other: "Vector", share: float) -> "Vector":
        return Vector(self.x + share * (other.x - self.x), self.y + share * (other.y - self.y))

    def clipped(self, low: float, high: "Vector | float") -> "Vector":
        """Where the limits cross, `high` holds."""
        most_x, most_y = (high.x, high.y) if isinstance(high, Vector) else (high, high)
        return Vector(min(max(self.x, low), most_x), min(max(self.y, low), most_y))


ZERO = Vector(0.0, 0.0)
