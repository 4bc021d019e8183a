"""ONNX Runtime on the CPU: the engine that every install has."""

import numpy as np
import onnxruntime

from siamfcpp_ros.engines.base import Backend, LoadedGraph
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model.folder import graph_file
from siamfcpp_ros.model.session import open_session


class OnnxRuntimeBackend(Backend):
    """Takes a graph's INT8 file where the model has one."""

    def load(self, graph: str) -> LoadedGraph:
        quantized = graph_file(graph, int8=True) in self.model.checksums
        if quantized:
            self.precision = "INT8"
        path = self.model.graph_path(graph, int8=quantized)
        try:
            session = open_session(path, self.threads)
        except Exception as error:  # its errors share no other base
            raise UserError(f"ONNX Runtime {onnxruntime.__version__} cannot load {path}: {error}") from error
        tensors = *session.get_inputs(), *session.get_outputs()
        self.model.check_shapes(graph, {each.name: each.shape for each in tensors})

        # Arrays that are bound once save a run from checking, wrapping and allocating its tensors.
        signature, binding = self.model.graphs[graph], session.io_binding()
        *inputs, output = arrays = [np.zeros(each.shape, each.dtype) for each in signature]
        for tensor, array in zip(signature, arrays, strict=True):
            bind = binding.bind_output if array is output else binding.bind_input
            bind(tensor.name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)

        def run(*values: np.ndarray) -> np.ndarray:
            for array, value in zip(inputs, values, strict=True):
                np.copyto(array, value)
            session.run_with_iobinding(binding)
            return output

        return run
