"""Opens an engine by name, or the fastest that this machine has."""

import ctypes
import logging
from importlib.util import find_spec

from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.engines.reference import LIMITS, Reference
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model import Model

ENGINE_NAMES = ("auto", "tensorrt", "tensorrt-rtx", "onnxruntime", "torch", "torch-cuda")
MODULES = {"tensorrt": "tensorrt", "tensorrt-rtx": "tensorrt_rtx", "torch": "torch", "torch-cuda": "torch"}
GPU_ENGINES = ("tensorrt", "tensorrt-rtx", "torch-cuda")  # fastest first
HEAVY = ("alexnet", "googlenet")
log = logging.getLogger(__name__)


def open_engine(model: Model, name: str = "auto", threads: int = 1) -> Engine:
    if name not in ENGINE_NAMES:
        raise UserError(f"unknown engine {name!r}: choose one of {', '.join(ENGINE_NAMES)}")
    if name == "auto":
        return _fastest(model, threads)
    if absence := why_absent(name):
        raise UserError(f"engine {name} cannot be used: {absence}")
    try:
        engine = _construct(model, name, threads)
        if name in GPU_ENGINES:
            _verify(engine)
    except (ImportError, OSError, RuntimeError, UserError) as error:
        raise UserError(f"engine {name} cannot be used: {error}") from error
    return engine


def why_absent(name: str) -> str | None:
    """What is plainly missing. This imports nothing, as torch alone takes seconds and hundreds of megabytes."""
    if name in GPU_ENGINES and not has_nvidia_driver():
        return "this machine has no NVIDIA driver"
    if name in MODULES and find_spec(MODULES[name]) is None:
        return f"the Python module {MODULES[name]} is not installed"
    if name.startswith("tensorrt") and find_spec("cuda") is None:
        return "cuda-bindings is not installed (install siamfcpp_ros with [tensorrt])"
    return None


def has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _fastest(model: Model, threads: int) -> Engine:
    # A light network is many small layers: eager torch would spend its time launching them, and start slowly.
    names = [name for name in GPU_ENGINES if name != "torch-cuda" or model.spec.architecture in HEAVY]
    reasons = []
    for name in names:
        if absence := why_absent(name):
            reasons.append(absence)
            continue
        try:
            engine = open_engine(model, name, threads)
            break
        except UserError as error:
            log.warning("%s", str(error))
            reasons.append(f"{name} failed")
    else:
        engine = open_engine(model, "onnxruntime", threads)
    log.info("engine: %s, as %s", str(engine), " and ".join(dict.fromkeys(reasons)) or "the fastest there is")
    return engine


def _construct(model: Model, name: str, threads: int) -> Engine:
    if name == "onnxruntime":
        from siamfcpp_ros.engines.onnx_runtime import OnnxRuntimeEngine

        return OnnxRuntimeEngine(model, threads)
    if name.startswith("torch"):
        from siamfcpp_ros.engines.pytorch import TorchEngine

        return TorchEngine(model, threads, cuda=name == "torch-cuda")
    from siamfcpp_ros.engines.tensor_rt import TensorRtEngine

    return TensorRtEngine(model, name)


def _verify(engine: Engine) -> None:
    """A GPU's kernels are chosen on the spot, and wrong ones would give confident wrong boxes."""
    deviation, limit = Reference.of(engine.model).deviation(engine), LIMITS[engine.precision]
    if not deviation.within(limit):
        engine.close()
        raise UserError(f"it differs from the model's reference outputs by {deviation}, where the limit is {limit}")
