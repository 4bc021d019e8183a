"""TensorRT 10 or 11, or TensorRT-RTX: FP16 engines that are built on first use and run as CUDA graphs."""

import functools
import importlib
import logging
import math
import platform
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from siamfcpp_ros.engines.base import Backend, LoadedGraph
from siamfcpp_ros.engines.cache import StalePlan, load_or_build
from siamfcpp_ros.engines.gpu import Gpu, call
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model.folder import ModelFolder

# `conversion` counts changes to half.py, after which cached plans are out of date.
OPTIONS = {"conversion": 1, "workspace_bytes": 1 << 29}
ALIGNMENT = 256  # of a tensor's address, as TensorRT requires
log = logging.getLogger(__name__)


@functools.cache
def _logger(trt: ModuleType) -> Any:
    """TensorRT keeps the first logger that it is given for the life of the process."""
    return trt.Logger(trt.Logger.WARNING)


def _import_tensorrt(name: str) -> ModuleType:
    try:
        trt = importlib.import_module(name.replace("-", "_"))
    except ImportError as error:
        if "libnvdla_compiler" in str(error):  # JetPack 6 may lack it, and TensorRT needs it even without a DLA
            raise UserError(f"{error} (on the Jetson itself, sudo apt install nvidia-l4t-dla-compiler)") from error
        raise
    if name == "tensorrt" and int(trt.__version__.split(".")[0]) < 10:
        raise UserError(f"TensorRT {trt.__version__} is too old: install 10 or newer, or on a Jetson JetPack 6.1")
    return trt


def build_plan(trt: ModuleType, graph: bytes) -> bytes:
    builder = trt.Builder(_logger(trt))
    # Version 10 would otherwise choose precisions itself. Version 11 accepts the flag and always behaves so.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, _logger(trt))
    if not parser.parse(graph):
        errors = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise RuntimeError(f"TensorRT cannot read the graph: {errors}")
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, OPTIONS["workspace_bytes"])
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise RuntimeError("TensorRT could not build the engine, for the reason that it printed")
    return bytes(plan)


class LoadedPlan:
    """One loaded plan. Its inputs lie in one pinned block, so a run is one upload, one pass and one download."""

    def __init__(self, trt: ModuleType, gpu: Gpu, model: ModelFolder, graph: str, plan: bytes) -> None:
        runtime = trt.Runtime(_logger(trt))
        engine = runtime.deserialize_cuda_engine(plan)
        if engine is None:
            raise StalePlan("TensorRT does not load it")
        tensors = model.graphs[graph]
        model.check_shapes(graph, {each.name: tuple(engine.get_tensor_shape(each.name)) for each in tensors})
        context = engine.create_execution_context()
        if context is None:
            raise RuntimeError("TensorRT could not make an execution context: is the GPU's memory full?")
        # The only references, so that `gpu` ends their lives, and in this order: a list is cleared from its end.
        self._parts = [runtime, engine, context]
        gpu.owned.callback(self._parts.clear)
        self._gpu = gpu

        sizes = [math.prod(each.shape) * np.dtype(each.dtype).itemsize for each in tensors]
        starts = np.cumsum([0, *(math.ceil(size / ALIGNMENT) * ALIGNMENT for size in sizes)]).tolist()
        host, self._address = gpu.allocate(starts[-1])
        host[:] = 0
        views = []
        for (name, shape, dtype), start, size in zip(tensors, starts, sizes, strict=False):
            views.append(host[start : start + size].view(dtype).reshape(shape))
            if not context.set_tensor_address(name, self._address + start):
                raise RuntimeError(f"TensorRT refused the address of {name}")
        *self._inputs, self._output = views
        self._input_block = host[: starts[-2]]

        # The first pass sets up lazily, in ways that cannot be captured.
        self._enqueue()
        gpu.wait()
        self._launch: Callable[[], None] = self._enqueue
        try:
            self._launch = gpu.capture(self._enqueue)
        except RuntimeError as error:
            log.warning("no CUDA graph (%s): kernels are launched one by one, which is slower", str(error))

    def _enqueue(self) -> None:
        inputs, output, stream = self._input_block, self._output, self._gpu.stream
        call("cuMemcpyHtoDAsync", self._address, inputs.ctypes.data, inputs.nbytes, stream)
        if not self._parts[-1].execute_async_v3(int(stream)):
            raise RuntimeError("TensorRT could not run the engine")
        call("cuMemcpyDtoHAsync", output.ctypes.data, self._address + inputs.nbytes, output.nbytes, stream)

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        if not self._parts:
            raise RuntimeError("the engine is closed")
        for view, value in zip(self._inputs, inputs, strict=True):
            np.copyto(view, value)
        with self._gpu.current():
            self._launch()
            self._gpu.wait()
        return self._output.copy()


class TensorRtBackend(Backend):
    precision = "FP16"

    def __init__(self, model: ModelFolder, name: str, threads: int) -> None:
        """`name` is tensorrt or tensorrt-rtx."""
        super().__init__(model, name, threads)
        # Before TensorRT is touched, which can crash a process that has no GPU.
        self._gpu = Gpu()
        self.device = self._gpu.name

    def load(self, graph: str) -> LoadedGraph:
        gpu, trt = self._gpu, _import_tensorrt(self.name)

        def build() -> bytes:
            # Imported late, as a start on cached plans needs no onnx package.
            from siamfcpp_ros.engines.half import half_graph

            what = f"the {graph} graph of {self.model.folder}"
            log.info("building %s with %s for %s: this happens once, and can take minutes", what, self.name, gpu.name)
            return build_plan(trt, half_graph(self.model, graph))

        key = {
            "graph": graph,
            "files": self.model.checksums,
            "tensorrt": [self.name, trt.__version__],
            "machine": [platform.machine(), gpu.name, gpu.traits],
            "options": OPTIONS,
        }
        with gpu.current():
            return load_or_build(key, build, functools.partial(LoadedPlan, trt, gpu, self.model, graph))

    def close(self) -> None:
        self._gpu.close()
