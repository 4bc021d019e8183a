"""Objects cut out along their outlines, to be pasted into scenes with their shadows."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from siamfcpp_ros.datasets.objects import Sighting
from siamfcpp_ros.training import warping

MARGIN = 6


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
    box = warping.bounds(warping.offsets(sighting) @ linear.T)
    margin = MARGIN + 2 * bend
    width, height = np.ceil(box[2:] - box[:2] + 2 * margin).astype(int)
    pixels = np.full((height, width, 3), 110, np.uint8)
    points = warping.draw(image, sighting, warping.Pose(linear, margin - box[:2], bend), pixels, rng)
    mask = np.zeros((height, width), np.uint8)
    cv2.fillPoly(mask, [np.round((points - 0.5) * 8).astype(np.int32)], (255,), shift=3)
    alpha = cv2.GaussianBlur(mask, (5, 5), rng.uniform(0.5, 1.3)).astype(np.float32) / 255
    return Sprite(pixels, alpha, warping.bounds(points))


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
    reach = warping.bounds(np.array([(0, 0, 1), (width, 0, 1), (0, height, 1), (width, height, 1)]) @ flatten.T)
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
