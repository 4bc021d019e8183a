"""ONNX Runtime on the CPU: the engine that every install has."""

import numpy as np
import onnxruntime

from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.model import SEARCH_GRAPH, TEMPLATE_GRAPH, Model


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
        self._template = open_session(model.read(TEMPLATE_GRAPH), threads)
        self._search = open_session(model.read(SEARCH_GRAPH), threads)

    def embed(self, template: np.ndarray) -> np.ndarray:
        return self._template.run(None, {"template": template[None]})[0]

    def search(self, crop: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        return self._search.run(None, {"search": crop[None], "kernel": kernel})[0]
