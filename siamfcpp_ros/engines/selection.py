"""Opens an engine by name."""

from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.engines.onnx_runtime import OnnxRuntimeEngine
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model import Model

ENGINE_NAMES = ("auto", "onnxruntime")


def open_engine(model: Model, name: str = "auto", threads: int = 1) -> Engine:
    if name not in ENGINE_NAMES:
        raise UserError(f"unknown engine {name!r}: choose one of {', '.join(ENGINE_NAMES)}")
    return OnnxRuntimeEngine(model, threads)
