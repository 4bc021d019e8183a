"""Reads a calibration as ROS's camera_calibration, OpenCV or Kalibr writes it, or as a CameraInfo is printed."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml
from sensor_msgs.msg import CameraInfo

from siamfcpp_ros.errors import UserError

# Each field's other names, in lower case and without underscores.
SPELLINGS = {
    "image_width": "width",
    "image_height": "height",
    "resolution": "cameraresolution imagesize",
    "camera_matrix": "k mtx",
    "distortion_coefficients": "d dist distcoeffs distortioncoeffs",
    "rectification_matrix": "r",
    "projection_matrix": "p",
}
FISHEYE = {"equidistant", "equi", "fisheye", "kannala_brandt"}
RADIAL = {"plumb_bob", "rational_polynomial", "radtan", "radial-tangential"}
SAYS_NOTHING = {"", "pinhole", "none"}  # Kalibr calls a fisheye a pinhole with equidistant distortion


def read_calibration(name: str) -> CameraInfo:
    path = Path(name.removeprefix("file://")).expanduser()
    try:
        return _camera_info(_fields(path.read_bytes()))
    except OSError as error:
        raise UserError(f"cannot read the calibration {path}: {error.strerror}") from error
    except KeyError as error:
        raise UserError(f"the calibration {path} has no {error}") from error
    except UserError as error:
        raise UserError(f"the calibration {path} {error}") from error
    except (yaml.YAMLError, ElementTree.ParseError, AttributeError, TypeError, ValueError, AssertionError) as error:
        raise UserError(f"{path} is not a calibration as ROS, OpenCV or Kalibr writes it: {error}") from error


def _fields(content: bytes) -> dict[str, Any]:
    found: Any
    if b"<opencv_storage>" in content:
        found = {each.tag: each.findtext("data", each.text or "").split() for each in ElementTree.fromstring(content)}
    else:  # OpenCV's first line is not YAML. This loader passes over its tags, and leaves all values as text.
        found = next(yaml.load_all(re.sub(rb"%YAML.*", b"", content), yaml.BaseLoader), {})
    cameras = [key for key in found if re.fullmatch(r"cam\d+", key)]
    if len(cameras) > 1:
        raise UserError(f"describes {' and '.join(cameras)}: keep only this camera's part")
    names = {other: name for name, others in SPELLINGS.items() for other in [name.replace("_", ""), *others.split()]}
    fields = found[cameras[0]] if cameras else found
    return {names.get(key.lower().replace("_", ""), key.lower()): value for key, value in fields.items()}


def _camera_info(fields: dict[str, Any]) -> CameraInfo:
    d = _numbers(fields["distortion_coefficients"])
    model = _distortion_model(fields, d)
    if "intrinsics" in fields:
        fx, fy, cx, cy = _numbers(fields["intrinsics"])
        k = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    else:
        k = _numbers(fields["camera_matrix"]).reshape(3, 3)
    width, height = _numbers(fields.get("resolution") or [fields["image_width"], fields["image_height"]])
    if min(width, height, k[0, 0], k[1, 1]) <= 0:
        raise UserError("must give a size and focal lengths above 0")
    if k[2].tolist() != [0, 0, 1]:
        raise UserError("must give its camera matrix by rows, the last of which is 0, 0, 1")
    info = CameraInfo(width=int(width), height=int(height), distortion_model=model, d=d.tolist(), k=k.ravel())
    info.r = _numbers(fields.get("rectification_matrix", np.eye(3))).reshape(9)
    info.p = _numbers(fields.get("projection_matrix", k @ np.eye(3, 4))).reshape(12)
    info.binning_x, info.binning_y = (int(fields.get(f"binning_{axis}", 0)) for axis in "xy")
    for name in "x_offset", "y_offset", "width", "height":
        setattr(info.roi, name, int(fields.get("roi", {}).get(name, 0)))
    return info


def _distortion_model(fields: dict[str, Any], coefficients: np.ndarray) -> str:
    """Tools name it under different keys, and a fisheye that is taken for a pinhole is many degrees off."""
    said = {key: "".join(value).lower() for key, value in fields.items() if re.search("model|fisheye", key)}
    names = {said.get(key, "") for key in ("distortion_model", "camera_model", "model", "model_type", "lens_model")}
    for flag in said.keys() & {"fisheye", "fisheye_model", "is_fisheye"}:
        names.add("fisheye" if said[flag] in ("1", "true") else "pinhole")
    if unknown := names - FISHEYE - RADIAL - SAYS_NOTHING:
        raise UserError(f"has the model {min(unknown)!r}, not plumb_bob, rational_polynomial or equidistant")
    if names & FISHEYE and names & RADIAL:
        raise UserError(f"names two models, {min(names & FISHEYE)} and {min(names & RADIAL)}: keep the right one")
    if names == {""} and len(coefficients) == 4 and coefficients.any():
        raise UserError("may be a fisheye's or a pinhole's: add distortion_model, as equidistant or plumb_bob")
    return "equidistant" if names & FISHEYE else "rational_polynomial" if len(coefficients) > 5 else "plumb_bob"


def _numbers(matrix: Any) -> np.ndarray:
    numbers = np.array(matrix["data"] if isinstance(matrix, dict) else matrix, float).ravel()
    if not np.isfinite(numbers).all():
        raise ValueError("a number is not finite")
    return numbers
