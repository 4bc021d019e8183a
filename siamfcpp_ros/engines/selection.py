"""The table of engines. Opens one by name, or the fastest that this machine has."""

import contextlib
import ctypes
import logging
import pkgutil
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from siamfcpp_ros.engines.agreement import LIMITS, deviation_of
from siamfcpp_ros.engines.base import Backend, Engine, GraphEngine, LoadedGraph
from siamfcpp_ros.errors import REMEDIES, UserError
from siamfcpp_ros.model.folder import ModelFolder
from siamfcpp_ros.model.tracker_model import Model


class EngineKind(NamedTuple):
    backend: str  # module:class in this package, imported on use, as torch alone takes seconds to import
    needs: tuple[str, ...]  # Python modules
    gpu: bool


# Fastest first. `auto` takes the first GPU engine that works, and otherwise FALLBACK.
ENGINES = {
    "tensorrt": EngineKind("tensor_rt:TensorRtBackend", ("tensorrt", "cuda"), gpu=True),
    "tensorrt-rtx": EngineKind("tensor_rt:TensorRtBackend", ("tensorrt_rtx", "cuda"), gpu=True),
    "torch-cuda": EngineKind("pytorch:CudaGraphBackend", ("torch", "safetensors"), gpu=True),
    "onnxruntime": EngineKind("onnx_runtime:OnnxRuntimeBackend", ("onnxruntime",), gpu=False),
    "torch": EngineKind("pytorch:TorchBackend", ("torch", "safetensors"), gpu=False),
}
FALLBACK = "onnxruntime"
ENGINE_NAMES = ("auto", *ENGINES)
GPU_ENGINES = tuple(name for name, kind in ENGINES.items() if kind.gpu)
PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA = "0x10de"
IDLE_GPU = "running on the CPU beside an NVIDIA GPU, because {}. {}, and restart"
log = logging.getLogger(__name__)


def open_engine(model: Model, name: str = "auto", threads: int = 1) -> Engine:
    """Whatever goes wrong is raised as a UserError, which `auto` logs before it tries the next engine."""
    if name == "auto":
        return _fastest(model, threads)
    with _opening(model, name, threads) as backend:
        engine = GraphEngine(model, backend)
        # A GPU's kernels are chosen on the spot, and wrong ones would give confident wrong boxes.
        if ENGINES[name].gpu and not (deviation := deviation_of(engine)).within(limit := LIMITS[engine.precision]):
            raise UserError(f"it differs from the model's reference outputs by {deviation}, where the limit is {limit}")
        if not ENGINES[name].gpu and has_nvidia_gpu():
            engine.warning = IDLE_GPU.format(f"the engine is set to {name}", "Set it to auto")
        return engine


def open_graph(model: ModelFolder, graph: str, name: str = FALLBACK, threads: int = 1) -> LoadedGraph:
    """One graph of any model on the named engine, which stays open for as long as the result is kept."""
    with _opening(model, name, threads) as backend:
        return backend.load(graph)


def why_absent(name: str) -> str | None:
    """What is plainly missing. This imports nothing."""
    if ENGINES[name].gpu and not has_nvidia_driver():
        remedy = " (install it, or give Docker --runtime nvidia)" if has_nvidia_gpu() else ""
        return f"this machine has no NVIDIA driver{remedy}"
    for module in ENGINES[name].needs:
        if find_spec(module) is None:
            remedy = f" ({REMEDIES[module]})" if module in REMEDIES else ""
            return f"the Python module {module} is not installed{remedy}"
    return None


def has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def has_nvidia_gpu() -> bool:
    """The bus shows a card, or a Jetson's own bridges, where no driver is installed or passed to a container."""
    return has_nvidia_driver() or any(each.read_text().strip() == NVIDIA for each in PCI_DEVICES.glob("*/vendor"))


@contextlib.contextmanager
def _opening(model: ModelFolder, name: str, threads: int) -> Iterator[Backend]:
    """Gives the engine's backend, which is closed again only if the block fails."""
    if name not in ENGINES:
        raise UserError(f"unknown engine {name!r}: choose one of {', '.join(ENGINE_NAMES)}")
    try:
        if absence := why_absent(name):
            raise UserError(absence)
        with contextlib.ExitStack() as on_failure:
            backend = pkgutil.resolve_name(f"{__package__}.{ENGINES[name].backend}")(model, name, threads)
            on_failure.callback(backend.close)
            yield backend
            on_failure.pop_all()
    except Exception as error:  # a native library can raise anything: TensorRT raises TypeError if it cannot start
        reason = error if isinstance(error, UserError | RuntimeError) else f"{type(error).__name__}: {error}"
        raise UserError(f"engine {name} cannot be used: {reason}") from error


def _fastest(model: Model, threads: int) -> Engine:
    # TensorRT is the one to install, so the absence of the others is no cause.
    causes = [absence] if (absence := why_absent(GPU_ENGINES[0])) else []
    for name in (each for each in GPU_ENGINES if not why_absent(each)):
        try:
            engine = open_engine(model, name, threads)
            break
        except UserError as error:
            log.warning("%s", str(error))
            causes.append(str(error))
    else:
        engine = open_engine(model, FALLBACK, threads)
        if engine.warning:
            engine.warning = IDLE_GPU.format(" and ".join(causes), "Mend that, check it with `siamfcpp doctor`")
    log.info("engine: %s, as %s", str(engine), " and ".join(causes) or "the fastest there is")
    return engine
