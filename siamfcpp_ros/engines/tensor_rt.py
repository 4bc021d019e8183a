"""TensorRT 10 or 11, or TensorRT-RTX: FP16 engines that are built on first use and run as CUDA graphs."""

import functools
import importlib
import logging
import math
import platform
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.engines.cache import StalePlan, load_or_build
from siamfcpp_ros.engines.gpu import Gpu
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model import SEARCH_GRAPH, TEMPLATE_GRAPH, Model

# `conversion` counts changes to half.py, after which cached plans are out of date.
OPTIONS = {"conversion": 1, "workspace_bytes": 1 << 29}
TENSORS = {TEMPLATE_GRAPH: ("template", "kernel"), SEARCH_GRAPH: ("search", "kernel", "cells")}  # the output last
TYPES = {"template": np.uint8, "search": np.uint8, "kernel": np.float32, "cells": np.float32}
ALIGNMENT = 256  # of a tensor's address, as TensorRT requires
log = logging.getLogger(__name__)


@functools.cache
def _logger(trt: ModuleType) -> Any:
    """TensorRT keeps the first logger that it is given for the life of the process."""
    return trt.Logger(trt.Logger.WARNING)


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


class Runner:
    """One loaded plan. Its inputs lie in one pinned block, so a run is one upload, one pass and one download."""

    def __init__(self, trt: ModuleType, gpu: Gpu, model: Model, tensors: tuple[str, ...], plan: bytes) -> None:
        runtime = trt.Runtime(_logger(trt))
        engine = runtime.deserialize_cuda_engine(plan)
        if engine is None:
            raise StalePlan("TensorRT does not load it")
        model.check_shapes({name: tuple(engine.get_tensor_shape(name)) for name in tensors})
        context = engine.create_execution_context()
        if context is None:
            raise RuntimeError("TensorRT could not make an execution context: is the GPU's memory full?")
        # The only references, so that `gpu` ends their lives, and in this order: a list is cleared from its end.
        self._parts = [runtime, engine, context]
        gpu.owned.callback(self._parts.clear)
        self._gpu = gpu

        shapes = model.spec.shapes
        sizes = [math.prod(shapes[name]) * np.dtype(TYPES[name]).itemsize for name in tensors]
        starts = np.cumsum([0, *(math.ceil(size / ALIGNMENT) * ALIGNMENT for size in sizes)]).tolist()
        host, self._address = gpu.allocate(starts[-1])
        host[:] = 0
        views = []
        for name, start, size in zip(tensors, starts, sizes, strict=False):
            views.append(host[start : start + size].view(TYPES[name]).reshape(shapes[name]))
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
        self._gpu.upload(self._address, self._input_block)
        if not self._parts[-1].execute_async_v3(int(self._gpu.stream)):
            raise RuntimeError("TensorRT could not run the engine")
        self._gpu.download(self._output, self._address + self._input_block.nbytes)

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        if not self._parts:
            raise RuntimeError("the engine is closed")
        for view, value in zip(self._inputs, inputs, strict=True):
            if value.shape != view.shape:
                raise ValueError(f"expected an input of shape {view.shape}, not {value.shape}")
            np.copyto(view, value)
        with self._gpu.current():
            self._launch()
            self._gpu.wait()
        return self._output.copy()


class TensorRtEngine(Engine):
    precision = "FP16"

    def __init__(self, model: Model, name: str = "tensorrt") -> None:
        """`name` is tensorrt or tensorrt-rtx."""
        super().__init__(model)
        self.name = name
        # Before TensorRT is touched, which can crash a process that has no GPU.
        gpu = Gpu()
        self._release = weakref.finalize(self, gpu.close)
        self._release.atexit = False
        self.device = gpu.name
        try:
            with gpu.current():
                self._template, self._search = self._runners(gpu)
        except BaseException:
            self.close()
            raise

    def _runners(self, gpu: Gpu) -> list[Runner]:
        trt = importlib.import_module(self.name.replace("-", "_"))
        if self.name == "tensorrt" and int(trt.__version__.split(".")[0]) < 10:
            raise UserError(f"TensorRT {trt.__version__} is too old: 10 or newer is needed")

        @functools.cache
        def graphs() -> dict[str, bytes]:
            # Imported late, as a start on cached plans needs no onnx package.
            from siamfcpp_ros.engines.half import half_graphs

            log.info("building %s for %s: this happens once, and can take minutes", str(self), self.model.folder)
            return half_graphs(self.model)

        def runner(name: str) -> Runner:
            key = {
                "graph": name,
                "files": [self.model.checksums.get(each) for each in TENSORS],
                "tensorrt": [self.name, trt.__version__],
                "machine": [platform.machine(), gpu.name, gpu.traits],
                "options": OPTIONS,
            }
            load = functools.partial(Runner, trt, gpu, self.model, TENSORS[name])
            return load_or_build(key, lambda: build_plan(trt, graphs()[name]), load)

        return [runner(name) for name in TENSORS]

    def embed(self, template: np.ndarray) -> np.ndarray:
        return self._template(template[None])

    def search(self, crop: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        # The kernel is a small part of the upload, and sending it always makes a change of kernel free.
        return self._search(crop[None], kernel)

    def close(self) -> None:
        self._release()
