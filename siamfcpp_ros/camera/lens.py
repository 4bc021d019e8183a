"""From a pixel to a direction. The optical frame has x right, y down and z forward.

Plain floats throughout: for one point, NumPy's overhead is many times the arithmetic.
"""

import math
from dataclasses import dataclass
from typing import Any

from siamfcpp_ros.errors import UserError

Ray = tuple[float, float, float]
NO_RAY = (math.nan, math.nan, math.nan)
FISHEYE_MODELS = ("equidistant", "fisheye")
PINHOLE_MODELS = ("plumb_bob", "rational_polynomial", "")
OFF_CENTRE = 0.09  # of the image's side; a 640x480 matrix on 800x600 images is 0.1 off


@dataclass(frozen=True)
class Lens:
    """OpenCV's camera models, in the pixels of the delivered image.

    A point p, with s = |p|^2, is distorted to p * (1 + a1 s + .. + a4 s^4) / (1 + b1 s + .. + b3 s^3) plus the
    tangential terms. p is (x / z, y / z), or for a fisheye that direction scaled to the angle from the axis.
    """

    size: tuple[int, int]
    focal: tuple[float, float]
    centre: tuple[float, float]
    numerator: tuple[float, float, float, float] = (0, 0, 0, 0)
    denominator: tuple[float, float, float] = (0, 0, 0)
    tangential: tuple[float, float] = (0, 0)
    fisheye: bool = False

    def ray(self, u: float, v: float) -> Ray:
        """The unit vector towards a pixel. NaN where the calibration maps no direction to it."""
        x, y = self._undistort((u - self.centre[0]) / self.focal[0], (v - self.centre[1]) / self.focal[1])
        radius = math.hypot(x, y)
        angle = radius if self.fisheye else math.atan(radius)
        if not angle < math.pi:
            return NO_RAY
        scale = math.sin(angle) / radius if radius else 1
        return x * scale, y * scale, math.cos(angle)

    def _undistort(self, goal_x: float, goal_y: float) -> tuple[float, float]:
        """Newton's method from the centre outwards. OpenCV's five fixed-point steps miss a wide lens's corners."""
        (a1, a2, a3, a4), (b1, b2, b3), (p1, p2) = self.numerator, self.denominator, self.tangential
        last_x = last_y = 0.0
        step_x, step_y = goal_x, goal_y
        last_miss = math.inf
        for _ in range(40):
            x, y = last_x + step_x, last_y + step_y
            s = x * x + y * y
            below = 1 + s * (b1 + s * (b2 + s * b3)) or math.nan
            gain = (1 + s * (a1 + s * (a2 + s * (a3 + s * a4)))) / below
            slope = (a1 + s * (2 * a2 + s * (3 * a3 + s * 4 * a4)) - gain * (b1 + s * (2 * b2 + s * 3 * b3))) / below
            miss_x = goal_x - x * gain - 2 * p1 * x * y - p2 * (s + 2 * x * x)
            miss_y = goal_y - y * gain - 2 * p2 * x * y - p1 * (s + 2 * y * y)
            xx = gain + 2 * x * x * slope + 2 * p1 * y + 6 * p2 * x
            yy = gain + 2 * y * y * slope + 2 * p2 * x + 6 * p1 * y
            xy = 2 * (x * y * slope + p1 * x + p2 * y)
            determinant, miss = xx * yy - xy * xy, math.hypot(miss_x, miss_y)
            # Far enough out the polynomial folds back, and its roots there are not real directions.
            if not (gain > 0 and determinant > 0 and miss < last_miss):
                step_x, step_y = step_x / 2, step_y / 2
            elif miss < 1e-9:
                return x, y
            else:
                last_x, last_y, last_miss = x, y, miss
                step_x, step_y = (yy * miss_x - xy * miss_y) / determinant, (xx * miss_y - xy * miss_x) / determinant
        return math.nan, math.nan


def lens_from_view(size: tuple[int, int], horizontal_fov: float) -> Lens:
    """An ideal lens with square pixels that sees `horizontal_fov` radians from the left edge to the right."""
    return ideal_lens(size, size[0] / 2 / math.tan(horizontal_fov / 2))


def ideal_lens(size: tuple[int, int], focal: float) -> Lens:
    return Lens(size, (focal, focal), ((size[0] - 1) / 2, (size[1] - 1) / 2))


def horizontal_view(width: float, focal: float) -> float:
    """The radians that an ideal lens sees from the left edge to the right."""
    return 2 * math.atan(width / 2 / focal)


def shift_stretch(view: float) -> float:
    """How much further a turn shifts the whole picture than its centre, as a wide lens stretches the edges.

    The constants are fitted to the tracker's measurement of the background, in views of 30 to 100 degrees.
    """
    return min(1 + 0.12 * math.tan(view / 2) ** 2, 1.12)


def calibrated_lens(info: Any, rectified: bool = False, trusted: bool = False) -> Lens | None:
    """From a CameraInfo, or None if that holds no calibration."""
    matrix = (info.p.reshape(3, 4)[:, :3].ravel() if rectified else info.k).tolist()
    model, coefficients = ("", []) if rectified else (info.distortion_model, list(info.d))
    if matrix[0] == 0:
        return None
    if not (all(map(math.isfinite, (*matrix, *coefficients))) and matrix[0] > 0 and matrix[4] > 0):
        raise UserError("its focal lengths must be positive, and all its numbers finite")
    fisheye = model.lower() in FISHEYE_MODELS
    if any(coefficients) and not fisheye and model.lower() not in PINHOLE_MODELS:
        raise UserError(f"its distortion model is {model!r}, not plumb_bob, rational_polynomial or equidistant")
    if any(coefficients[4 if fisheye else 8 :]):
        raise UserError(f"it has {len(coefficients)} distortion coefficients, too many for {model!r}")
    # A matrix made for another size skews every bearing. K tells, as a stereo pair's rectification moves P's centre.
    x, y, width, height, roi = info.k[2], info.k[5], info.width, info.height, info.roi
    is_far = abs(x - width / 2) > OFF_CENTRE * width or abs(y - height / 2) > OFF_CENTRE * height
    if is_far and info.k[0] and not trusted:
        raise UserError(
            f"its principal point ({x:.0f}, {y:.0f}) is far from the centre of its {width}x{height} image, as if "
            f"the matrix were made for {2 * x:.0f}x{2 * y:.0f} (set trust_camera_info if it is right)"
        )
    # As in ROS's image_geometry, binning scales pixel indices, with no half-pixel shift.
    across, down = max(info.binning_x, 1), max(info.binning_y, 1)
    size = (roi.width or width) // across, (roi.height or height) // down
    focal = matrix[0] / across, matrix[4] / down
    centre = (matrix[2] - roi.x_offset) / across, (matrix[5] - roi.y_offset) / down
    d = [*coefficients, *[0.0] * 8]
    if fisheye:
        return Lens(size, focal, centre, (d[0], d[1], d[2], d[3]), fisheye=True)
    return Lens(size, focal, centre, (d[0], d[1], d[4], 0), (d[5], d[6], d[7]), (d[2], d[3]))


def angles(ray: Ray) -> tuple[float, float]:
    """Azimuth (right positive) and elevation (up positive): turn by the first, then tilt by the second."""
    x, y, z = ray
    return math.atan2(x, z), math.atan2(-y, math.hypot(x, z))


def angle_rates(earlier: Ray, later: Ray, seconds: float) -> tuple[float, float]:
    (azimuth, elevation), (next_azimuth, next_elevation) = angles(earlier), angles(later)
    return math.remainder(next_azimuth - azimuth, math.tau) / seconds, (next_elevation - elevation) / seconds
