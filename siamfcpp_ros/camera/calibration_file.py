"""Reads the YAML file that ROS's camera_calibration writes."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml
from sensor_msgs.msg import CameraInfo

from siamfcpp_ros.errors import UserError


def read_calibration(name: str) -> CameraInfo:
    path = Path(name.removeprefix("file://")).expanduser()
    try:
        content = yaml.safe_load(path.read_bytes())
        k = _numbers(content["camera_matrix"]).reshape(3, 3)
        r = _numbers(content.get("rectification_matrix", np.eye(3))).reshape(3, 3)
        p = _numbers(content.get("projection_matrix", k @ np.eye(3, 4))).reshape(3, 4)
        info = CameraInfo(width=int(content["image_width"]), height=int(content["image_height"]))
        info.distortion_model = str(content.get("distortion_model", "plumb_bob"))
        info.d = _numbers(content["distortion_coefficients"]).ravel().tolist()
    except OSError as error:
        raise UserError(f"cannot read the calibration {path}: {error.strerror}") from error
    except KeyError as error:
        raise UserError(f"the calibration {path} has no {error}") from error
    except (yaml.YAMLError, TypeError, ValueError, AssertionError) as error:
        raise UserError(f"{path} is not a calibration as camera_calibration writes it: {error}") from error
    if min(info.width, info.height, k[0, 0], k[1, 1]) <= 0:
        raise UserError(f"the calibration {path} must give a size and focal lengths above 0")
    info.k, info.r, info.p = k.ravel(), r.ravel(), p.ravel()
    return info


def _numbers(matrix: Any) -> np.ndarray:
    numbers = np.array(matrix["data"] if isinstance(matrix, dict) else matrix, float)
    if not np.isfinite(numbers).all():
        raise ValueError("a number is not finite")
    return numbers
