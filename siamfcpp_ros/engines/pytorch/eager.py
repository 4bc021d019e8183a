"""Eager torch in FP32: the reference that the other engines are measured against."""

import numpy as np
import torch

from siamfcpp_ros.engines.base import Backend, LoadedGraph
from siamfcpp_ros.engines.pytorch.cuda_graph import cuda_device_name
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model.folder import ModelFolder
from siamfcpp_ros.model.tracker_model import Model
from siamfcpp_ros.network.export import graph_modules, load_network


class TorchBackend(Backend):
    precision = "FP32"

    def __init__(self, model: ModelFolder, name: str, threads: int, place: str = "cpu") -> None:
        """With `place` "cuda" it is no listed engine, but the baseline that the GPU engines are timed against."""
        super().__init__(model, name, threads)
        if not isinstance(model, Model):
            raise UserError(f"{model.folder} holds no torch weights")
        self._place = torch.device(place)
        if place == "cuda":
            self.device = cuda_device_name()
            if torch.cuda.get_device_capability() >= (8, 0):
                self.precision = "TF32"  # what torch convolves in by default on these GPUs
        torch.set_num_threads(threads)
        self._modules = graph_modules(load_network(model).to(self._place), model.spec.narrow_size)

    def load(self, graph: str) -> LoadedGraph:
        module = self._modules[graph]

        @torch.inference_mode()
        def run(*inputs: np.ndarray) -> np.ndarray:
            return module(*(torch.tensor(each, device=self._place) for each in inputs)).contiguous().cpu().numpy()

        *inputs, output = self.model.graphs[graph]
        try:
            result = run(*(np.zeros(each.shape, each.dtype) for each in inputs))
        except RuntimeError as error:
            raise UserError(f"model {self.model.folder} does not run on {self.name}: {error}") from error
        self.model.check_shapes(graph, {output.name: result.shape})
        return run
