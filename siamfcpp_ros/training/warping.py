"""Draws an object into a crop under a change of pose, whole or cut out with its shadow, and follows its box.

Coordinates are continuous: pixel i spans i..i+1. A box is (left, top, right, bottom).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from siamfcpp_ros.datasets.indexed import Sighting

# Objects seldom fill their box's corners, so an octagon predicts a turned object's box better than the box does.
OCTAGON = np.array([(0.2, 0), (0.8, 0), (1, 0.2), (1, 0.8), (0.8, 1), (0.2, 1), (0, 0.8), (0, 0.2)])
BEND_KNOT_SPACING = 28

SPRITE_MARGIN = 6


@dataclass(frozen=True)
class Pose:
    """From an image to a crop: the object's centre goes to `centre`, and offsets from it through `linear`."""

    linear: np.ndarray
    centre: np.ndarray
    bend: float = 0  # deviation of a smooth random displacement, in crop pixels


def linear_map(angle: float = 0, stretch: float = 1, shear: float = 0, flip: bool = False) -> np.ndarray:
    """A 2x2 map that keeps areas; `stretch` multiplies width over height."""
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    side = np.sqrt(stretch)
    return turn @ np.array([[-side if flip else side, shear], [0, 1 / side]])


def offsets(sighting: Sighting) -> np.ndarray:
    """Points on the object's edge, relative to its box's centre."""
    return (OCTAGON - 0.5) * sighting.box[2:] if sighting.outline is None else sighting.outline + 0.5 - sighting.centre


def extent(sighting: Sighting, linear: np.ndarray) -> np.ndarray:
    """The object's width and height after a linear map."""
    return np.maximum(np.ptp(offsets(sighting) @ linear.T, axis=0), 1)


def bounds(points: np.ndarray) -> np.ndarray:
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def draw(image: np.ndarray, sighting: Sighting, pose: Pose, canvas: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw over `canvas`, which stays where the image does not reach. Returns the object's edge points there."""
    height, width = canvas.shape[:2]
    inverse = np.linalg.inv(pose.linear)
    to_image = np.column_stack([inverse, sighting.centre - 0.5 + inverse @ (0.5 - pose.centre)])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    cv2.warpAffine(image, to_image, (width, height), canvas, flags, cv2.BORDER_TRANSPARENT)
    points = offsets(sighting) @ pose.linear.T + pose.centre
    return _bend(canvas, points, pose.bend, rng) if pose.bend else points


def _bend(canvas: np.ndarray, points: np.ndarray, deviation: float, rng: np.random.Generator) -> np.ndarray:
    height, width = canvas.shape[:2]
    knots = rng.normal(0, deviation, (height // BEND_KNOT_SPACING + 2, width // BEND_KNOT_SPACING + 2, 2))
    field: np.ndarray = cv2.resize(knots.astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
    # The field says where each output pixel comes from, so a point's new place is found by iteration.
    moved = points
    for _ in range(3):
        column, row = np.clip(moved, 0, (width - 1, height - 1)).astype(int).T
        moved = points - field[row, column]
    field[..., 0] += np.arange(width, dtype=np.float32)
    field[..., 1] += np.arange(height, dtype=np.float32)[:, None]
    canvas[:] = cv2.remap(canvas, field, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
    return moved


@dataclass(frozen=True)
class Sprite:
    pixels: np.ndarray
    alpha: np.ndarray  # float32, 0..1
    box: np.ndarray  # the object's, within `pixels`

    def corner_for(self, centre: np.ndarray) -> np.ndarray:
        return np.round(centre - (self.box[:2] + self.box[2:]) / 2).astype(int)


@dataclass(frozen=True)
class Shadow:
    reach: np.ndarray  # where the top of an object falls, from its foot, in object heights
    darkness: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Shadow":
        reach = np.array([rng.uniform(-1.2, 1.2), rng.choice([-1, 1]) * rng.uniform(0.15, 0.7)])
        return cls(reach, rng.uniform(0.3, 0.8))


def cut_out(image: np.ndarray, sighting: Sighting, linear: np.ndarray, bend: float, rng: np.random.Generator) -> Sprite:
    """An object with no outline is cut along an octagon."""
    box = bounds(offsets(sighting) @ linear.T)
    margin = SPRITE_MARGIN + 2 * bend
    width, height = np.ceil(box[2:] - box[:2] + 2 * margin).astype(int)
    pixels = np.full((height, width, 3), 110, np.uint8)
    points = draw(image, sighting, Pose(linear, margin - box[:2], bend), pixels, rng)
    mask = np.zeros((height, width), np.uint8)
    cv2.fillPoly(mask, [np.round((points - 0.5) * 8).astype(np.int32)], (255,), shift=3)
    alpha = cv2.GaussianBlur(mask, (5, 5), rng.uniform(0.5, 1.3)).astype(np.float32) / 255
    return Sprite(pixels, alpha, bounds(points))


def paste(canvas: np.ndarray, cast: Sequence[tuple[Sprite, np.ndarray]], shadow: Shadow | None = None) -> None:
    """Each sprite about its centre. What stands lower in the picture is nearer."""
    if shadow:
        for sprite, centre in cast:
            _cast_shadow(canvas, sprite, centre, shadow)
    for sprite, centre in sorted(cast, key=lambda each: each[1][1]):
        _blend(canvas, sprite.pixels, sprite.alpha, sprite.corner_for(centre))


def _cast_shadow(canvas: np.ndarray, sprite: Sprite, centre: np.ndarray, shadow: Shadow) -> None:
    foot = sprite.box[3] - 1
    lean, drop = shadow.reach
    flatten = np.array([[1, -lean, lean * foot], [0, -drop, foot + drop * foot]])
    height, width = sprite.alpha.shape
    reach = bounds(np.array([(0, 0, 1), (width, 0, 1), (0, height, 1), (width, height, 1)]) @ flatten.T)
    flatten[:, 2] -= reach[:2]
    alpha = cv2.warpAffine(sprite.alpha, flatten, np.ceil(reach[2:] - reach[:2] + 1).astype(int).tolist())
    corner = sprite.corner_for(centre) + np.round(reach[:2]).astype(int)
    _blend(canvas, np.zeros((*alpha.shape, 3), np.uint8), alpha * np.float32(shadow.darkness), corner)


def _blend(canvas: np.ndarray, pixels: np.ndarray, alpha: np.ndarray, corner: np.ndarray) -> None:
    left, top = np.maximum(corner, 0)
    right, bottom = np.minimum(corner + alpha.shape[::-1], canvas.shape[1::-1])
    if left < right and top < bottom:
        part = np.s_[top - corner[1] : bottom - corner[1], left - corner[0] : right - corner[0]]
        under = canvas[top:bottom, left:right]
        under[:] = cv2.blendLinear(pixels[part], under, alpha[part], 1 - alpha[part])
