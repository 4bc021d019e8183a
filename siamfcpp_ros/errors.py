"""The one kind of error that a user is expected to read and mend."""

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

# Beside a system's ROS 2, pip on its own may replace the NumPy that ROS and OpenCV were built with.
_FLIGHT = "run scripts/install-flight"
_LAPTOP = "pip install {}, or beside a system's ROS 2 run scripts/install-flight --all"
_TRAINING = "install siamfcpp_ros with [train]"
REMEDIES = {
    **dict.fromkeys(
        [
            "av",
            "filelock",
            "msgspec",
            "onnx",
            "onnxruntime",
            "platformdirs",
            "pymap3d",
            "threadpoolctl",
            "tqdm",
            "yaml",
        ],
        _FLIGHT,
    ),
    **dict.fromkeys(["huggingface_hub", "pydantic", "safetensors", "torch"], _TRAINING),
    **dict.fromkeys(["apsw", "lz4", "rosbags"], _LAPTOP.format("rosbags")),
    **dict.fromkeys(["pymavlink", "serial"], "pip install pymavlink pyserial"),
    "backports": _LAPTOP.format("backports.zstd"),
    "cuda": f"{_FLIGHT}, or install siamfcpp_ros with [tensorrt]",
    "matplotlib": _LAPTOP.format("matplotlib"),
    "pygame": _LAPTOP.format("pygame-ce"),
    "rclpy": "source ROS 2, or install siamfcpp_ros with [ros]",
    "tensorrt": "on a Jetson, sudo apt install nvidia-jetpack; elsewhere, pip install tensorrt-cu12 or tensorrt-cu13",
    "transformers": "install siamfcpp_ros with [outline]",
    "trax": "pip install vot-trax",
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
