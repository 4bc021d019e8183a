"""Turns a torch network into a model that flies without torch."""

import io
import warnings
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from siamfcpp_ros.model import SEARCH_GRAPH, TEMPLATE_GRAPH, WEIGHTS, Model, ModelSpec, save_model
from siamfcpp_ros.network.siamfcpp import TEMPLATE_SIZE, SiamFCpp

OPSET = 17


class TemplateGraph(nn.Module):
    """uint8 (1, T, T, 4) -> the kernel."""

    def __init__(self, network: SiamFCpp) -> None:
        super().__init__()
        self.network = network

    def forward(self, template: Tensor) -> Tensor:
        return self.network.embed(template.float().permute(0, 3, 1, 2))


class SearchGraph(nn.Module):
    """uint8 (1, S, S, 3) and the kernel -> (6, cells): score, quality, x0, y0, x1, y1."""

    def __init__(self, network: SiamFCpp) -> None:
        super().__init__()
        self.network = network

    def forward(self, search: Tensor, kernel: Tensor) -> Tensor:
        prediction = self.network(search.float().permute(0, 3, 1, 2), kernel)
        return torch.cat([prediction.score_logit.sigmoid(), prediction.quality_logit.sigmoid(), prediction.boxes[0].T])


@torch.no_grad()
def export_model(
    network: SiamFCpp, architecture: str, folder: Path, settings: dict[str, float], provenance: dict[str, Any]
) -> Model:
    network = network.cpu().eval()
    template = torch.zeros(1, TEMPLATE_SIZE, TEMPLATE_SIZE, 4, dtype=torch.uint8)
    search = torch.zeros(1, network.search_size, network.search_size, 3, dtype=torch.uint8)
    kernel = TemplateGraph(network)(template)
    cells = round(SearchGraph(network)(search, kernel).shape[1] ** 0.5)
    files = {
        TEMPLATE_GRAPH: _onnx(TemplateGraph(network), {"template": template}, "kernel"),
        SEARCH_GRAPH: _onnx(SearchGraph(network), {"search": search, "kernel": kernel}, "cells"),
        WEIGHTS: safetensors.torch.save({name: value.contiguous() for name, value in network.state_dict().items()}),
    }
    sizes = TEMPLATE_SIZE, network.search_size, network.stride, cells
    return save_model(folder, ModelSpec(architecture, *sizes, list(kernel.shape), settings, {}, provenance), files)


def _onnx(graph: nn.Module, inputs: dict[str, Tensor], output: str) -> bytes:
    content = io.BytesIO()
    with warnings.catch_warnings():
        # Every shape is static on purpose, which the tracer warns of.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            graph.eval(),
            tuple(inputs.values()),
            content,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=[output],
            opset_version=OPSET,
            dynamo=False,
        )
    return content.getvalue()
