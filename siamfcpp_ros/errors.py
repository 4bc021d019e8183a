"""The one kind of error that a user is expected to read and mend."""

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

# A flight install lacks most of these. Plain names are advised, since installing this package with an extra would
# also replace a Jetson's OpenCV and NumPy.
_TRAINING = "install siamfcpp_ros with [train]"
REMEDIES = {
    "apsw": "pip install rosbags",
    "av": "pip install av",
    "backports": "pip install backports.zstd",
    "cuda": "run scripts/install-flight, or install siamfcpp_ros with [tensorrt]",
    "filelock": "run scripts/install-flight",
    "huggingface_hub": _TRAINING,
    "lz4": "pip install lz4",
    "matplotlib": "pip install matplotlib",
    "onnx": "run scripts/install-flight",
    "onnxruntime": "run scripts/install-flight",
    "platformdirs": "run scripts/install-flight",
    "pydantic": _TRAINING,
    "pygame": "pip install pygame-ce",
    "pymavlink": "pip install pymavlink pyserial",
    "rclpy": "source ROS 2, or install siamfcpp_ros with [ros]",
    "rosbags": "pip install rosbags",
    "ruamel": "pip install ruamel.yaml",
    "safetensors": _TRAINING,
    "serial": "pip install pyserial",
    "torch": _TRAINING,
    "tqdm": "pip install tqdm",
    "trax": "pip install vot-trax",
    "yaml": "pip install pyyaml",
}


class UserError(ValueError):
    """Bad input or a missing part. The command line prints the message without a traceback."""


@contextlib.contextmanager
def needed_for(feature: str) -> Iterator[None]:
    """Turns a failed import of an optional library into a `UserError` that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        if library not in REMEDIES:
            raise
        raise UserError(f"{feature} needs {library}, which is not installed: {REMEDIES[library]}") from error


def require(module: str, feature: str) -> Any:
    """Imports an optional library at the point where `feature` first needs it."""
    with needed_for(feature):
        return importlib.import_module(module)
