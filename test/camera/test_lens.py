import math

import cv2
import numpy as np
import pytest
from sensor_msgs.msg import CameraInfo

from siamfcpp_ros.camera.lens import angle_rates, angles, calibrated_lens, lens_from_view
from siamfcpp_ros.errors import UserError

SIZE = (1920, 1080)
LENSES = {  # focal length, model, coefficients
    "ideal": (1600, "plumb_bob", []),
    "barrel": (1150, "plumb_bob", [-0.36, 0.17, 0.002, -0.003, -0.028]),
    "pincushion": (1400, "plumb_bob", [0.21, -0.15, -0.004, 0.002, 0.01]),
    "action camera": (1020, "rational_polynomial", [0.92, 0.14, 0.001, -0.0005, 0.002, 1.25, 0.36, 0.02]),
    "fisheye": (810, "equidistant", [-0.04, 0.012, -0.006, 0.0009]),
}


def matrix(focal):
    return np.array([[focal, 0, 948.3], [0, focal * 1.01, 551.9], [0, 0, 1]])


def lens_from_calibration(size, k, model="", d=(), binning=(0, 0), roi=(0, 0, 0, 0), trusted=True):
    info = CameraInfo(width=size[0], height=size[1], k=np.array(k, float), distortion_model=model, d=[*map(float, d)])
    info.binning_x, info.binning_y = binning
    info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height = roi
    return calibrated_lens(info, trusted=trusted)


def project(rays, focal, model, coefficients):
    rays, still = np.array(rays, float).reshape(-1, 1, 3), np.zeros(3)
    function = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    return function(rays, still, still, matrix(focal), np.array(coefficients or [0.0] * 5))[0].reshape(-1, 2)


def degrees_between(a, b):
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), np.sum(np.multiply(a, b), axis=-1)))


def rays_in_view(name):
    """Directions from the axis outwards, each line of them until it leaves the image, the corners included."""
    random = np.random.default_rng(0)
    corners = [math.atan2(y - 551.9, x - 948.3) for x in (0, SIZE[0]) for y in (0, SIZE[1])]
    for around in [*corners, *random.uniform(0, math.tau, 12)]:
        off = np.radians(np.arange(0, 89.9, 0.25))
        rays = np.column_stack([np.sin(off) * math.cos(around), np.sin(off) * math.sin(around), np.cos(off)])
        pixels = project(rays, *LENSES[name])
        inside = int(np.argmin(((pixels > -10) & (pixels < np.add(SIZE, 10))).all(axis=1)))
        assert inside > 40
        yield from zip(rays[:inside], pixels[:inside], strict=True)


@pytest.mark.parametrize("name", LENSES)
@pytest.mark.parametrize(("binning", "roi"), [((0, 0), (0, 0, 0, 0)), ((2, 4), (300, 120, 1280, 720))])
def test_rays_invert_opencvs_projection_out_to_the_corners(name, binning, roi):
    focal, model, coefficients = LENSES[name]
    lens = lens_from_calibration(SIZE, matrix(focal).ravel().tolist(), model, coefficients, binning, roi)
    rays, pixels = map(np.array, zip(*rays_in_view(name), strict=True))
    for corner in [(0, 0), (SIZE[0], 0), (0, SIZE[1]), SIZE]:
        assert np.linalg.norm(pixels - corner, axis=1).min() < 20
    found = [lens.ray(*pixel) for pixel in ((pixels - roi[:2]) / np.maximum(binning, 1)).tolist()]
    assert degrees_between(found, rays).max() < 1e-4
    assert lens.size == ((640, 180) if roi[2] else SIZE)


def test_a_fisheye_sees_behind_itself():
    lens = lens_from_calibration(SIZE, [500, 0, 960, 0, 500, 540, 0, 0, 1], "equidistant", [0, 0, 0, 0])
    assert angles(lens.ray(960 + 500 * math.radians(100), 540)) == pytest.approx((math.radians(100), 0))


def test_a_pixel_that_no_direction_reaches_has_no_ray():
    # r (1 - 0.5 r^2) never exceeds 0.544; its other roots point the opposite way.
    lens = lens_from_calibration(SIZE, [1000, 0, 0, 0, 1000, 0, 0, 0, 1], "plumb_bob", [-0.5, 0, 0, 0, 0])
    assert lens.ray(540, 0)[0] > 0
    for u in (550, 900, 3000, 1e30, math.nan):
        assert np.isnan(lens.ray(u, 0)).all()


def test_right_and_up_are_positive_and_the_field_of_view_spans_the_image():
    lens = lens_from_view((640, 480), math.radians(60))
    assert angles(lens.ray(319.5, 239.5)) == (0, 0)
    assert angles(lens.ray(639.5, 239.5)) == pytest.approx((math.radians(30), 0))
    assert angles(lens.ray(319.5, -0.5)) == pytest.approx((0, math.atan(0.75 * math.tan(math.radians(30)))))
    rates = angle_rates(lens.ray(319.5, 239.5), lens.ray(320.5, 237.5), 0.1)
    assert rates == pytest.approx((10 / lens.focal[0], 20 / lens.focal[0]), rel=1e-4)


@pytest.mark.parametrize(
    ("focal", "model", "coefficients", "cause"),
    [
        (-5, "plumb_bob", [], "positive"),
        (900, "plumb_bob", [math.nan], "finite"),
        (900, "double_sphere", [0.1, 0.5], "double_sphere"),
        (900, "rational_polynomial", [0.01] * 12, "12 distortion"),
    ],
)
def test_a_calibration_that_cannot_be_followed_is_refused(focal, model, coefficients, cause):
    with pytest.raises(UserError, match=cause):
        lens_from_calibration(SIZE, matrix(focal).ravel().tolist(), model, coefficients)


@pytest.mark.parametrize("made_for", [(320, 240), (640, 480), (1920, 1080), (1280, 960), (1024, 576)])
def test_a_matrix_made_for_another_size_is_noticed(made_for):
    as_far_off_as_real_lenses = [900, 0, 700, 0, 900, 320, 0, 0, 1]
    lens_from_calibration((1280, 720), as_far_off_as_real_lenses, trusted=False)
    with pytest.raises(UserError, match="made for {}x{}".format(*made_for)):
        lens_from_calibration((1280, 720), [900, 0, made_for[0] / 2, 0, 900, made_for[1] / 2, 0, 0, 1], trusted=False)
