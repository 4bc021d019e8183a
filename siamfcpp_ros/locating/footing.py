"""Where in its box an object stands.

A solid of height H whose footprint is D deep, seen from d below the horizon, fills H cos d + D sin d of its box's
height. The footprint's middle lies H cos d / 2 below the box's: near the bottom edge for a person seen from afar, and
in the middle for anything that is flat or seen from above. H is not known, so this averages over common shapes and
headings, weighted by how well each explains the proportions of the box, and roughly its size.
"""

import math

import numpy as np

from siamfcpp_ros.camera.lens import Lens
from siamfcpp_ros.estimate import Box
from siamfcpp_ros.geometry.ground import UP

SHAPES = np.array(
    [  # length, width and height, in metres
        (0.4, 0.55, 1.75),  # a person who stands
        (0.8, 0.55, 1.7),  # and one who runs
        (1.8, 0.6, 1.7),  # a cyclist
        (1.6, 0.6, 1.2),  # an animal
        (4.5, 1.8, 1.4),  # a car
        (5.5, 2.0, 2.2),  # a van
        (11.0, 2.5, 3.3),  # a lorry
        (6.0, 2.2, 0.8),  # a boat
        (1.8, 0.8, 0.1),  # a person who lies or swims
        (1.0, 1.0, 0.0),  # a marker on the ground
        (1.0, 1.0, 1.0),  # a crate
    ]
)
_HEADINGS = np.radians(np.arange(0, 91, 7.5))[:, None]
WIDTHS = SHAPES[:, 0] * np.sin(_HEADINGS) + SHAPES[:, 1] * np.cos(_HEADINGS)
DEPTHS = SHAPES[:, 0] * np.cos(_HEADINGS) + SHAPES[:, 1] * np.sin(_HEADINGS)
HEIGHTS = SHAPES[:, 2]
PROPORTION_ERROR = 0.2  # of the logarithm of a box's height over its width
SIZE_ERROR = 0.8  # of the logarithm of its width in metres
SMALLEST_BOX = 8  # pixels


def angular_size(lens: Lens, box: Box) -> tuple[float, float]:
    """The box's width and height, in radians."""
    u, v = box.centre
    halves = (box.width / 2, 0), (0, box.height / 2)
    width, height = (math.dist(lens.ray(u - du, v - dv), lens.ray(u + du, v + dv)) for du, dv in halves)
    return 2 * math.asin(min(width / 2, 1)), 2 * math.asin(min(height / 2, 1))


def tells_size(box: Box, size: tuple[int, int]) -> bool:
    """Whether the box is neither cut off by the picture's edge nor too small to show a change."""
    margin = min(box.x, box.y, size[0] - box.x - box.width, size[1] - box.y - box.height)
    return margin >= 1 and max(box.width, box.height) >= SMALLEST_BOX


def implied_lens(size: tuple[int, int], box: Box, azimuth: float, elevation: float) -> Lens | None:
    """The ideal, centred lens that gives this box this bearing. None if there is none, or the box is too central."""
    centre = (size[0] - 1) / 2, (size[1] - 1) / 2
    offset = complex(*box.centre) - complex(*centre)
    tangent = complex(math.tan(azimuth), -math.tan(elevation) / math.cos(azimuth))
    if not (abs(offset) > 0.1 and abs(tangent) > 0):
        return None
    focal = offset / tangent  # real, if the pixel and the ray lie the same way from the axis
    tolerance = 0.01 + 1 / abs(offset) if abs(offset) > 4 else 1e-3  # the centre may be off by half a pixel
    return Lens(size, (focal.real, focal.real), centre) if abs(focal.imag) < tolerance * focal.real else None


def upright_size(rotation: np.ndarray, ray: np.ndarray, size: tuple[float, float]) -> tuple[float, float]:
    """The box's size across and along the world's vertical, which may lean in the picture of a camera at `rotation`."""
    _, left, up = (UP - ray[2] * ray) @ rotation
    lean = math.atan2(left, up)
    across, along = abs(math.sin(lean)), abs(math.cos(lean))
    return math.hypot(size[0] * along, size[1] * across), math.hypot(size[0] * across, size[1] * along)


def fit_shapes(sin: float, size: tuple[float, float], altitude: float) -> tuple[np.ndarray, np.ndarray]:
    """The probability of each heading (row) and shape (column), and the metres of the box's height that it fills.

    `sin` is that of the depression, `size` is upright, and `altitude` is about how far the camera is above the ground.
    """
    width, height = size
    extents = HEIGHTS * math.sqrt(max(1 - sin * sin, 0)) + DEPTHS * sin
    misfits = (np.log(extents / WIDTHS * width / height) / PROPORTION_ERROR) ** 2
    misfits += (np.log(width * max(altitude, 1) / sin / WIDTHS) / SIZE_ERROR) ** 2
    weights = np.exp((misfits.min() - misfits) / 2) + 1e-30  # so that no shape's headings sum to zero
    return weights / weights.sum(), extents


def foot_ray(ray: np.ndarray, size: tuple[float, float], altitude: float) -> tuple[np.ndarray, np.ndarray]:
    """From the ray through the box's middle, that to the footprint's, and its standard deviation as a vector."""
    sin = -float(ray[2])
    cos = math.sqrt(max(1 - sin * sin, 0))
    if cos < 1e-6 or sin <= 0 or not 0 < size[0] * size[1] < math.inf:
        return ray, np.zeros(3)
    down = -(UP + sin * ray) / cos
    weights, extents = fit_shapes(sin, size, altitude)
    drops = HEIGHTS * cos / extents * size[1] / 2
    drop = np.vdot(weights, drops)
    spread = math.sqrt(np.vdot(weights, (drops - drop) ** 2))
    return ray * math.cos(drop) + down * math.sin(drop), down * spread
