"""Chooses where to look next for a target that is not seen: likely places often, and every place sooner or later."""

import numpy as np

from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.tracking.matcher import context_side

# Sizes against the last trusted one, and how likely each is. The network finds a target up to 1.5 times off.
SCALES = (1.35, 1.0), (0.65, 0.3), (2.8, 0.3)
TILE_STEP = 0.82  # of a tile's side
MOST_TILES_A_SIDE = 40
# In template sides, how far the target is likely to be from where it was expected: at once, and after each second.
FIRST_REACH, SPREADING = 0.8, 0.17


class Sweep:
    def __init__(self, last_seen: Vector, size: Vector, wide_ratio: float, image: Vector) -> None:
        self._size, self._side, self._last_seen = size, context_side(*size), complex(*last_seen)
        rows = []
        for scale, chance in SCALES:
            spacing = self._side * scale * wide_ratio * TILE_STEP
            across, down = (_axis(start, spacing, side) for start, side in zip(last_seen, image, strict=True))
            rows += [(x, y, scale, chance, spacing) for x in across for y in down]
        x, y, self._scales, self._chances, self._spacings = np.array(rows).T
        self._centres = x + 1j * y
        self._visits, self._count = np.full(len(rows), -3.0), 0

    def next_tile(self, predicted: Vector, unseen: float) -> tuple[Vector, Vector]:
        """The centre of a crop, and the size of the object to look for in it."""
        # The target most often returns where it vanished: in the image if the gimbal held on, or on the ground.
        distance = np.minimum(abs(self._centres - self._last_seen), abs(self._centres - complex(*predicted)))
        spread = (self._side * (FIRST_REACH + SPREADING * unseen)) ** 2 + self._spacings**2 / 4
        # The size takes time to change.
        chance = (
            self._chances ** (1 + 1 / (0.3 + unseen)) * self._spacings**2 / spread / (1 + distance**2 / spread) ** 2
        )
        # Visits in proportion to the root of a place's chance give the shortest mean wait.
        best = int((np.sqrt(chance) * (self._count - self._visits)).argmax())
        self._visits[best], self._count = self._count, self._count + 1
        centre = self._centres[best]
        return Vector(float(centre.real), float(centre.imag)), self._size * float(self._scales[best])


def _axis(start: float, spacing: float, side: float) -> list[float]:
    """Evenly spaced through `start`, so that no point of the image is over half a spacing from one."""
    spacing = max(spacing, side / MOST_TILES_A_SIDE)
    steps = np.arange(-round(start / spacing), round((side - start) / spacing) + 1)
    return (start + spacing * steps).clip(0, side - 1).tolist()
