"""ONNX Runtime on the CPU: the engine that every install has."""

import numpy as np
import onnxruntime

from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model import INT8_SEARCH_GRAPH, SEARCH_GRAPH, TEMPLATE_GRAPH, Model


def open_session(graph: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # A companion computer has other work for its cores between frames.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class OnnxRuntimeEngine(Engine):
    name = "onnxruntime"

    def __init__(self, model: Model, threads: int) -> None:
        super().__init__(model)
        quantized = INT8_SEARCH_GRAPH in model.checksums
        self.precision = "INT8" if quantized else "FP32"
        self.device = f"CPU, {threads} thread{'s' * (threads > 1)}"
        self._template = self._open(TEMPLATE_GRAPH, threads)
        self._search = self._open(INT8_SEARCH_GRAPH if quantized else SEARCH_GRAPH, threads)
        shapes = model.spec.shapes
        self._crop = np.zeros(shapes["search"], np.uint8)
        self._kernel = np.zeros(shapes["kernel"], np.float32)
        self._cells = np.zeros(shapes["cells"], np.float32)
        self._binding = self._search.io_binding()
        for bind, name, array in (
            (self._binding.bind_input, "search", self._crop),
            (self._binding.bind_input, "kernel", self._kernel),
            (self._binding.bind_output, "cells", self._cells),
        ):
            bind(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)

    def _open(self, name: str, threads: int) -> onnxruntime.InferenceSession:
        graph = self.model.read(name)
        try:
            session = open_session(graph, threads)
        except Exception as error:  # its errors share no other base
            version = onnxruntime.__version__
            raise UserError(f"model {self.model.folder}: ONNX Runtime {version} cannot load {name}: {error}") from error
        self.model.check_shapes({each.name: each.shape for each in (*session.get_inputs(), *session.get_outputs())})
        return session

    def embed(self, template: np.ndarray) -> np.ndarray:
        return self._template.run(None, {"template": template[None]})[0]

    def search(self, crop: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        np.copyto(self._crop, crop)
        np.copyto(self._kernel, kernel)
        self._search.run_with_iobinding(self._binding)
        return self._cells
