"""Draws an object's image into a crop under a change of pose, and follows its box through that change.

Coordinates are continuous: pixel i spans i..i+1. A box is (left, top, right, bottom).
"""

from dataclasses import dataclass

import cv2
import numpy as np

from siamfcpp_ros.datasets.objects import Sighting

# Objects seldom fill their box's corners, so an octagon predicts a turned object's box better than the box does.
OCTAGON = np.array([(0.2, 0), (0.8, 0), (1, 0.2), (1, 0.8), (0.8, 1), (0.2, 1), (0, 0.8), (0, 0.2)])
BEND_KNOT_SPACING = 28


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


def context_side(size: np.ndarray) -> float:
    """The side of the square that a template covers."""
    return float(np.sqrt(np.prod(size + size.mean())))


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
