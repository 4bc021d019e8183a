"""Eager torch in FP32: the reference that the other engines are measured against."""

import numpy as np
import torch

from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model import Model
from siamfcpp_ros.network.export import SearchGraph, TemplateGraph, load_network


class TorchEngine(Engine):
    def __init__(self, model: Model, threads: int, *, cuda: bool = False) -> None:
        super().__init__(model)
        if cuda and not torch.cuda.is_available():
            raise UserError(f"torch {torch.__version__} finds no CUDA GPU")
        self.name = "torch-cuda" if cuda else "torch"
        self.device = torch.cuda.get_device_name() if cuda else f"CPU, {threads} thread{'s' * (threads > 1)}"
        if cuda and torch.cuda.get_device_capability() >= (8, 0):
            self.precision = "TF32"  # what torch convolves in by default on these GPUs
        torch.set_num_threads(threads)
        self._place = torch.device("cuda" if cuda else "cpu")
        network = load_network(model).to(self._place)
        self._template, self._search = TemplateGraph(network), SearchGraph(network)
        shapes = model.spec.shapes
        try:
            kernel = self.embed(np.zeros(shapes["template"][1:], np.uint8))
            cells = self.search(np.zeros(shapes["search"][1:], np.uint8), kernel)
        except RuntimeError as error:
            raise UserError(f"model {model.folder} does not run on {self}: {error}") from error
        model.check_shapes({"kernel": kernel.shape, "cells": cells.shape})

    def embed(self, template: np.ndarray) -> np.ndarray:
        return self._run(self._template, template[None])

    def search(self, crop: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        return self._run(self._search, crop[None], kernel)

    @torch.inference_mode()
    def _run(self, graph: torch.nn.Module, *inputs: np.ndarray) -> np.ndarray:
        return graph(*(torch.tensor(each, device=self._place) for each in inputs)).contiguous().cpu().numpy()
