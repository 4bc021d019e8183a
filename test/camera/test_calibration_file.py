import re

import cv2
import numpy as np
import pytest

from siamfcpp_ros import UserError
from siamfcpp_ros.camera.calibration_file import read_calibration
from siamfcpp_ros.camera.lens import calibrated_lens

K, D = [260.0, 0, 161, 0, 262, 118, 0, 0, 1], [0.04, -0.01, 0.002, -3e-05]
ROS = f"image_width: 320\nimage_height: 240\ncamera_matrix: {{data: {K}}}\ndistortion_coefficients: {{data: {D}}}\n"
KALIBR = f"""cam0:
  camera_model: pinhole
  intrinsics: [260, 262, 161, 118]
  distortion_model: equidistant
  distortion_coeffs: {D}
  resolution: [320, 240]
"""
ECHOED = f"width: 320\nheight: 240\ndistortion_model: plumb_bob\nd: {D}\nk: {K}\nroi: {{width: 0}}\n---\n"


def read(tmp_path, text):
    (tmp_path / "camera.yaml").write_text(text)
    return read_calibration(str(tmp_path / "camera.yaml"))


@pytest.mark.parametrize(
    ("text", "model"),
    [
        (ROS + "distortion_model: equidistant", "equidistant"),
        (ROS + "camera_model: fisheye", "equidistant"),
        (ROS + "camera_model: pinhole", "plumb_bob"),
        ("\ufeff" + (ROS + "distortion_model: Plumb_Bob\n").replace("\n", "\r\n"), "plumb_bob"),
        (KALIBR, "equidistant"),
        (KALIBR.replace("equidistant", "radtan"), "plumb_bob"),
        (ECHOED, "plumb_bob"),
    ],
)
def test_each_tools_file_gives_the_same_lens(tmp_path, text, model):
    info = read(tmp_path, text)
    assert (info.width, info.height, info.k.tolist(), list(info.d), info.distortion_model) == (320, 240, K, D, model)


@pytest.mark.parametrize("name", ["a.yaml", "a.xml", "a.json"])
@pytest.mark.parametrize("fisheye", [0, 1])
def test_what_opencv_writes_is_read(tmp_path, name, fisheye):
    file = cv2.FileStorage(str(tmp_path / name), cv2.FILE_STORAGE_WRITE)
    sizes = {"image_width": 320, "image_height": 240, "fisheye_model": fisheye}
    for key, value in {**sizes, "cameraMatrix": np.reshape(K, (3, 3)), "dist_coeffs": np.array([D])}.items():
        file.write(key, value)
    file.release()
    info = read_calibration(str(tmp_path / name))
    assert (info.width, info.k.tolist(), list(info.d)) == (320, K, D)
    assert info.distortion_model == ("equidistant" if fisheye else "plumb_bob")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (ROS, "may be a fisheye's or a pinhole's"),
        (ROS + "camera_model: fisheye\ndistortion_model: plumb_bob", "names two models"),
        (KALIBR.replace("pinhole", "omni"), "has the model 'omni'"),
        (KALIBR + KALIBR.replace("cam0", "cam1"), "describes cam0 and cam1"),
        (ECHOED.replace("k:", "q:"), "has no 'camera_matrix'"),
        (ECHOED.replace(str(K), "[1, 2, 3]"), "is not a calibration"),
        (ECHOED.replace(str(K), str(np.reshape(K, (3, 3)).T.tolist())), "by rows"),
        (ECHOED.replace("260", "0"), "above 0"),
        (ECHOED.replace("0.04", "nan"), "not finite"),
        (ECHOED.replace("320", "wide"), "is not a calibration"),
        ("just words", "is not a calibration"),
    ],
)
def test_a_bad_or_doubtful_file_is_refused_with_its_cause(tmp_path, text, reason):
    with pytest.raises(UserError, match=re.escape(reason)):
        read(tmp_path, text)


def test_rectification_may_move_the_principal_point_far(tmp_path):
    stereo = ECHOED.replace("roi", "p: [250, 0, 215, -30, 0, 250, 118, 0, 0, 0, 1, 0]\nroi")
    assert calibrated_lens(read(tmp_path, stereo), rectified=True, trusted=False).centre == (215, 118)
    with pytest.raises(UserError, match="far from the centre"):
        calibrated_lens(read(tmp_path, stereo.replace("320", "640")), rectified=True, trusted=False)
