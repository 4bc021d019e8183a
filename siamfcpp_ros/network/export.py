"""Turns a torch network into a model that flies without torch."""

import io
import math
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from siamfcpp_ros.engines.onnx_runtime import open_session
from siamfcpp_ros.engines.reference import Reference, scene
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model import (
    INT8_SEARCH_GRAPH,
    REFERENCE,
    SEARCH_GRAPH,
    TEMPLATE_GRAPH,
    WEIGHTS,
    Model,
    ModelSpec,
    check_unused,
    save_model,
)
from siamfcpp_ros.network.architectures import build_network
from siamfcpp_ros.network.light import LightSiamFCpp
from siamfcpp_ros.network.quantize import quantized_search
from siamfcpp_ros.network.rewrite import faster_search, simplified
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
    network: SiamFCpp,
    architecture: str,
    folder: Path,
    settings: dict[str, float],
    provenance: dict[str, Any],
    int8_pairs: Iterable[tuple[np.ndarray, np.ndarray]] | None = None,
) -> Model:
    """With `int8_pairs`, a few hundred typical uint8 (template, search) crops, CPUs get an INT8 search graph."""
    check_unused(folder)
    quantizable = isinstance(network, LightSiamFCpp) and (network.search_size + 1) % network.stride == 0
    if int8_pairs is not None and not quantizable:
        raise UserError("INT8 needs efficientnet or mobilenet, and a search size of one less than a multiple of 16")
    network = network.cpu().eval()
    crops = scene(TEMPLATE_SIZE, network.search_size)
    template, search = (torch.from_numpy(crop)[None] for crop in crops)
    kernel = TemplateGraph(network)(template)
    cells = SearchGraph(network)(search, kernel)
    if not cells.isfinite().all():
        raise UserError("these weights give outputs that are not finite, so no model was written")
    files = {
        TEMPLATE_GRAPH: simplified(_onnx(TemplateGraph(network), {"template": template}, "kernel")),
        SEARCH_GRAPH: faster_search(_onnx(SearchGraph(network), {"search": search, "kernel": kernel}, "cells")),
        WEIGHTS: safetensors.torch.save({name: value.contiguous() for name, value in network.state_dict().items()}),
        REFERENCE: Reference(*crops, cells.numpy()).content(),
    }
    if int8_pairs is not None:
        embed = open_session(files[TEMPLATE_GRAPH], threads=1)
        feeds = [
            {"search": crop[None], "kernel": embed.run(None, {"template": first[None]})[0]}
            for first, crop in int8_pairs
        ]
        files[INT8_SEARCH_GRAPH] = quantized_search(files[SEARCH_GRAPH], feeds)
    sizes = TEMPLATE_SIZE, network.search_size, network.stride, math.isqrt(cells.shape[1])
    return save_model(folder, ModelSpec(architecture, *sizes, list(kernel.shape), settings, {}, provenance), files)


def load_network(model: Model) -> SiamFCpp:
    """The torch network that `model` was exported from."""
    content = model.read(WEIGHTS)
    try:
        network = build_network(model.spec.architecture, model.spec.search_size)
        network.load_state_dict(safetensors.torch.load(content))
    except (UserError, RuntimeError, safetensors.SafetensorError) as error:
        raise model.damaged(f"{WEIGHTS} does not fit the architecture {model.spec.architecture!r}") from error
    return network.eval()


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
