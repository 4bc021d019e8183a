"""Where to look next for a target that is not seen: where its colours stand out, and every place sooner or later."""

import math
from collections import deque
from collections.abc import Iterator

import cv2
import numpy as np

from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.tracking.colours import colour_bins, signature
from siamfcpp_ros.tracking.matcher import context_side
from siamfcpp_ros.tracking.scene import Scene

Place = tuple[Vector, Vector]  # the centre of a crop, and the size of the object to look for in it

# Sizes against the last trusted one, and how likely each is. The network finds a target up to 1.5 times off.
SCALES = {1.35: 1.0, 0.65: 0.3, 2.8: 0.3}
TILE_STEP = 0.82  # of a tile's side
MOST_TILES_A_SIDE = 40
SPREADING = 0.2  # template sides a second, by which the target's likely places spread
# The colours are mapped with this many samples across the target, but no more than that across the picture.
MAP_SAMPLES, MAP_WIDTH = 8, 320


class Sweep:
    def __init__(self, scene: Scene, last_seen: Vector, size: Vector, wide_ratio: float) -> None:
        self._scene, self._size, self._side, self._last_seen = scene, size, context_side(*size), complex(*last_seen)
        rows = []
        for scale, chance in SCALES.items():
            spacing = self._side * scale * wide_ratio * TILE_STEP
            across, down = (_axis(start, spacing, side) for start, side in zip(last_seen, scene.size, strict=True))
            rows += [(x, y, scale, chance, spacing) for x in across for y in down]
        x, y, self._scales, self._chances, self._spacings = np.array(rows).T
        self._centres = x + 1j * y
        self._visits, self._count = np.full(len(rows), -3.0), 0
        self._tried: deque[Vector] = deque(maxlen=MOST_TILES_A_SIDE // 2)  # against the background
        self._maps = 0
        self.balance = 0.0  # the passes spent on tiles, less those spent by colour

    def next_tile(self, predicted: Vector, unseen: float) -> Place:
        # The target most often returns where it vanished: in the image if the gimbal held on, or on the ground.
        distance = np.minimum(abs(self._centres - self._last_seen), abs(self._centres - complex(*predicted)))
        spread = (self._side * (0.8 + SPREADING * unseen)) ** 2 + self._spacings**2 / 4
        # The size takes time to change.
        chance = self._chances ** (1 + 1 / unseen) * self._spacings**2 / spread / (1 + distance**2 / spread) ** 2
        # Visits in proportion to the root of a place's chance give the shortest mean wait.
        best = int((np.sqrt(chance) * (self._count - self._visits)).argmax())
        self._visits[best], self._count = self._count, self._count + 1
        centre = self._centres[best]
        return Vector(float(centre.real), float(centre.imag)), self._size * float(self._scales[best])

    def by_colour(self, colours: np.ndarray) -> Iterator[Place]:
        """The places in this frame that have the target's `colours` while their surroundings do not, best first."""
        scene, self._maps = self._scene, self._maps + 1
        size = self._size * (1, 0.6, 1, 1.6)[self._maps % 4]
        step = max(math.sqrt(size.x * size.y) / MAP_SAMPLES, max(scene.size) / MAP_WIDTH, 1)
        columns, rows = (max(int(side / step), 1) for side in scene.size)
        bins = colour_bins(scene.frame.sample(0, 0, step, (columns, rows), scene.fill))
        # How much commoner each colour is on the target than in the picture, up to a limit.
        telling = colours / np.sqrt(signature(bins) ** 2 + colours**2 / 50 + 1e-4)
        likeness = telling.take(bins)
        width, height = (max(round(side / step), 2) for side in size)
        standing_out = cv2.blur(likeness, (width, height)) - cv2.blur(likeness, (3 * width, 3 * height))

        def pass_over(place: Vector) -> None:
            x, y = (round(each / step) for each in place)
            cv2.rectangle(standing_out, (x - width, y - height), (x + width, y + height), (0,), cv2.FILLED)

        for each in self._tried:
            pass_over(each + scene.drift)
        while (peak := cv2.minMaxLoc(standing_out))[1] > 0:
            place = Vector(*peak[3]) * step
            self._tried.append(place - scene.drift)
            pass_over(place)
            yield place, size
        self._tried.clear()


def _axis(start: float, spacing: float, side: float) -> list[float]:
    """Evenly spaced through `start`, so that no point of the image is over half a spacing from one."""
    spacing = max(spacing, side / MOST_TILES_A_SIDE)
    steps = np.arange(-round(start / spacing), round((side - start) / spacing) + 1)
    return (start + spacing * steps).clip(0, side - 1).tolist()
