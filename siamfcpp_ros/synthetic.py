"""Generated drone footage with true boxes: a vehicle on a winding road, under a camera that chases it.

Lengths are in units of the ground, of which the picture's shorter side shows about `VIEW`.
"""

import functools
import math
from collections.abc import Iterator

import cv2
import numpy as np

from siamfcpp_ros.estimate import NO_BOX, Box
from siamfcpp_ros.imaging.frame import BgrFrame, Frame
from siamfcpp_ros.sources import Source

VIEW = 400
TILE = 1024  # the ground repeats, so footage can be of any length
SPEED = 90  # a second
VEHICLE = (60, 30)
CANOPY = (150, 130)
SPRITE_DETAIL = 2  # pixels a unit
PAINTS = [(40, 40, 215), (20, 200, 245), (220, 110, 20), (20, 120, 250), (190, 50, 190)]


class Footage(Source):
    """The same arguments give the same frames, in any order.

    With `occluder`, trees hide the whole vehicle for a second in the middle, and a part of it for 0.7 s either side.
    """

    length: int

    def __init__(
        self,
        size: tuple[int, int] = (640, 480),
        length: int = 150,
        fps: float = 30,
        seed: int = 0,
        occluder: bool = False,
    ) -> None:
        self.size, self.length, self.fps = size, length, fps
        self._ground = ground(seed)
        self._vehicle = vehicle(seed)
        self._canopy = canopy(seed) if occluder else None
        self._phases = np.random.default_rng(seed).uniform(0, 2 * math.pi, 4)
        self._start = 237.0 * seed % TILE

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        return ((index / self.fps, BgrFrame(self.picture(index))) for index in range(self.length))

    def picture(self, index: int) -> np.ndarray:
        """A new BGR picture."""
        view = self._view(index)
        from_picture = np.linalg.inv(view)[:2]
        from_picture[:, 2] %= TILE
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        picture = cv2.warpAffine(self._ground, from_picture, self.size, flags=flags, borderMode=cv2.BORDER_WRAP)
        paste(picture, self._vehicle, view @ self._pose(index))
        if self._canopy is not None:
            paste(picture, self._canopy, view @ self._pose(self.length // 2))
        return picture

    def box(self, index: int) -> Box:
        """Where the vehicle is, seen or not."""
        low, high = extent(self._view(index) @ self._pose(index), *VEHICLE)
        return Box.around(*((low + high) / 2).tolist(), *(high - low).tolist())

    def visible(self, index: int) -> float:
        """About how much of the vehicle shows, 0..1."""
        if self._canopy is None:
            return 1.0
        distance = np.linalg.norm((self._pose(index) - self._pose(self.length // 2))[:2, 2])
        return float(np.clip((distance - (CANOPY[0] - VEHICLE[0]) / 2) / VEHICLE[0], 0, 1))

    def truth(self) -> np.ndarray:
        """(length, 4) boxes, NaN where the vehicle is hidden."""
        return np.array([self.box(index) if self.visible(index) else NO_BOX for index in range(self.length)])

    def _pose(self, index: int) -> np.ndarray:
        """From the vehicle to the ground."""
        x = self._start + SPEED * index / self.fps
        return _motion(math.atan(_road(x + 0.5) - _road(x - 0.5)), 1, x, _road(x))

    def _view(self, index: int) -> np.ndarray:
        """From the ground to the picture."""
        sway = np.sin(self._phases + np.array([0.7, 0.9, 0.4, 0.5]) * index / self.fps)
        x, y = self._pose(index)[:2, 2] + sway[:2] * (110, 70)
        zoom = min(self.size) / VIEW * (1 + 0.15 * sway[2])
        return _motion(0.2 * sway[3], zoom, self.size[0] / 2, self.size[1] / 2) @ _motion(0, 1, -x, -y)


def _road(x: float) -> float:
    return TILE / 2 + 60 * math.sin(2 * math.pi * x / TILE)


def _motion(angle: float, scale: float, x: float, y: float) -> np.ndarray:
    cos, sin = scale * math.cos(angle), scale * math.sin(angle)
    return np.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]])


def extent(motion: np.ndarray, width: float, height: float) -> tuple[np.ndarray, np.ndarray]:
    half = np.abs(motion[:2, :2]) @ (width / 2, height / 2)
    return motion[:2, 2] - half, motion[:2, 2] + half


def paste(picture: np.ndarray, sprite: np.ndarray, motion: np.ndarray) -> None:
    """Blend in a premultiplied BGRA sprite, whose centre `motion` places."""
    height, width = sprite.shape[:2]
    motion = motion @ _motion(0, 1 / SPRITE_DETAIL, 0, 0)
    low, high = extent(motion, width + 2, height + 2)
    (left, top), (right, bottom) = np.clip([low, high + 1], 0, picture.shape[1::-1]).astype(int).tolist()
    if right > left and bottom > top:
        motion = _motion(0, 1, -left, -top) @ motion @ _motion(0, 1, -(width - 1) / 2, -(height - 1) / 2)
        patch = cv2.warpAffine(sprite, motion[:2], (right - left, bottom - top)).astype(np.uint16)
        under = picture[top:bottom, left:right]
        under[:] = np.minimum(patch[..., :3] + under * (255 - patch[..., 3:]) // 255, 255)


def _noise(random: np.random.Generator, cells: int) -> np.ndarray:
    """Smooth, and seamless when tiled."""
    coarse = np.pad(random.standard_normal((cells, cells), np.float32), 1, "wrap")
    cell = TILE // cells
    return cv2.resize(coarse, None, fx=cell, fy=cell)[cell:-cell, cell:-cell]


@functools.lru_cache(maxsize=4)
def ground(seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    crops = np.array([(70, 125, 90), (85, 140, 120), (105, 150, 165), (75, 105, 125), (60, 110, 75)], np.uint8)
    tile = cv2.resize(crops[random.integers(5, size=(8, 4))], (TILE, TILE), interpolation=cv2.INTER_NEAREST)
    road = np.array([(x, round(_road(x))) for x in range(-32, TILE + 48, 16)], np.int32)
    for colour, width in (((150, 165, 170), 66), ((98, 96, 94), 56)):
        cv2.polylines(tile, [road], False, colour, width, cv2.LINE_AA)
    cv2.polylines(tile, list(road[:-1].reshape(-1, 2, 2)), False, (205, 205, 205), 2, cv2.LINE_AA)
    for x, y, radius in random.integers((30, 30, 6), (TILE - 30, TILE - 30, 19), (230, 3)).tolist():
        if abs(y - _road(x)) < 45 + radius:
            continue
        if radius < 18:
            for shift, colour, part in ((4, (40, 62, 48), 1), (0, (42, 88, 50), 1), (-2, (55, 112, 70), 0.6)):
                cv2.circle(tile, (x + shift, y + shift), round(radius * part), colour, cv2.FILLED, cv2.LINE_AA)
        else:
            for shift, colour, depth in ((4, (45, 58, 52), 30), (0, (125, 135, 150), 30), (0, (155, 165, 180), 15)):
                cv2.rectangle(tile, (x - 22 + shift, y - 15 + shift, 44, depth), colour, cv2.FILLED)
    shade = 6 * _noise(random, 16) + 5 * _noise(random, 64) + 5 * _noise(random, 256)
    return cv2.add(tile, cv2.merge([shade] * 3), dtype=cv2.CV_8U)


def vehicle(seed: int) -> np.ndarray:
    """Seen from above, heading right."""
    paint = np.array(PAINTS[seed % len(PAINTS)])
    sprite = np.zeros((VEHICLE[1] * SPRITE_DETAIL, VEHICLE[0] * SPRITE_DETAIL, 4), np.uint8)
    glass, white = (55, 42, 35), (240, 240, 240)
    for (x, y, width, height), colour in [
        *(((x, 0, 11, 30), (20, 20, 20)) for x in (7, 42)),
        ((0, 3, 60, 24), paint * 0.6),
        ((1, 1, 57, 28), paint * 0.75),
        ((2, 3, 56, 24), paint),
        *(((2, y, 56, 2), white) for y in (12, 16)),
        ((10, 4, 35, 22), glass),
        ((16, 6, 21, 18), paint),
        ((21, 9, 11, 12), white),
        ((24, 12, 5, 6), glass),
        *(((56, y, 3, 5), (200, 250, 255)) for y in (4, 21)),
    ]:
        rectangle = [side * SPRITE_DETAIL for side in (x, y, width, height)]
        cv2.rectangle(sprite, rectangle, (*map(int, colour), 255), cv2.FILLED)
    return cv2.GaussianBlur(sprite, (3, 3), 0)


def canopy(seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    size = np.array(CANOPY) * SPRITE_DETAIL
    sprite = np.zeros((size[1], size[0], 4), np.uint8)
    middle = (size // 2).tolist()
    cv2.ellipse(sprite, middle, (size // 2 - 1).tolist(), 0, 0, 360, (35, 68, 42, 255), cv2.FILLED)
    for angle, reach, light in random.uniform((0, 0, 0.7), (2 * math.pi, 1, 1.3), (260, 3)):
        centre = size / 2 + (size / 2 - 16) * math.sqrt(reach) * np.array([math.cos(angle), math.sin(angle)])
        cv2.circle(sprite, centre.astype(int).tolist(), 15, (45 * light, 95 * light, 55 * light, 255), cv2.FILLED)
    return sprite
