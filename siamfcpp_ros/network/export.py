"""Turns a torch network into a model that flies without torch."""

import copy
import io
import math
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.files.atomic import check_unused
from siamfcpp_ros.model.graphs import graph_files
from siamfcpp_ros.model.reference import Reference, centre_crop, scene
from siamfcpp_ros.model.session import open_session
from siamfcpp_ros.model.tracker_model import (
    NARROW_GRAPH,
    REFERENCE,
    SEARCH_GRAPH,
    TEMPLATE_GRAPH,
    WEIGHTS,
    Model,
    ModelSpec,
    save_model,
)
from siamfcpp_ros.network import light, paper
from siamfcpp_ros.network.architectures import build_network
from siamfcpp_ros.network.light import LightSiamFCpp
from siamfcpp_ros.network.quantize import quantized
from siamfcpp_ros.network.rewrite import optimised
from siamfcpp_ros.network.siamfcpp import TEMPLATE_SIZE, SiamFCpp

OPSET = 17
# A light network gets the first of these that is at most this share of its search crop's area.
NARROW_SIZES = 143, 127
NARROW_SHARE = 0.6


class TemplateGraph(nn.Module):
    """uint8 (1, T, T, 4) -> the kernel."""

    def __init__(self, network: SiamFCpp) -> None:
        super().__init__()
        self.network = network

    def forward(self, template: Tensor) -> Tensor:
        return self.network.embed(template.float().permute(0, 3, 1, 2))


class SearchGraph(nn.Module):
    """uint8 (1, S, S, 3) and the kernel -> (rows, cells): score, quality, x0, y0, x1, y1, identity."""

    def __init__(self, network: SiamFCpp) -> None:
        super().__init__()
        self.network = network

    def forward(self, search: Tensor, kernel: Tensor) -> Tensor:
        prediction = self.network(search.float().permute(0, 3, 1, 2), kernel)
        rows = [prediction.score_logit.sigmoid(), prediction.quality_logit.sigmoid(), prediction.boxes[0].T]
        return torch.cat(rows if prediction.identities is None else [*rows, prediction.identities[0].float()])


def graph_modules(network: SiamFCpp, narrow_size: int | None) -> dict[str, nn.Module]:
    """Each of a model's graphs by name. They share the network's weights."""
    modules = {TEMPLATE_GRAPH: TemplateGraph(network), SEARCH_GRAPH: SearchGraph(network)}
    if narrow_size:
        narrow = copy.copy(network)
        narrow.search_size = narrow_size
        modules[NARROW_GRAPH] = SearchGraph(narrow)
    return modules


@torch.no_grad()
def export_model(
    network: SiamFCpp,
    architecture: str,
    folder: Path,
    settings: dict[str, float],
    provenance: dict[str, Any],
    int8_pairs: Iterable[tuple[np.ndarray, np.ndarray]] | None = None,
    narrow_size: int | Literal["auto"] | None = "auto",
) -> Model:
    """With `int8_pairs`, a few hundred typical uint8 (template, search) crops, CPUs get INT8 graphs.

    `narrow_size` is the side of a second, smaller search crop. With "auto", only light networks get one.
    """
    check_unused(folder)
    is_light = isinstance(network, LightSiamFCpp) and (network.search_size + 1) % network.stride == 0
    if int8_pairs is not None and not is_light:
        raise UserError("INT8 needs a light architecture, and a search size of one less than a multiple of 16")
    if narrow_size == "auto":
        fitting = (size for size in NARROW_SIZES if size**2 <= NARROW_SHARE * network.search_size**2)
        narrow_size = next(fitting, None) if is_light else None
    modules = graph_modules(network.cpu().eval(), narrow_size)
    template, search = scene(TEMPLATE_SIZE, network.search_size)
    inputs = {TEMPLATE_GRAPH: {"template": torch.from_numpy(template)[None]}}
    kernel = modules[TEMPLATE_GRAPH](**inputs[TEMPLATE_GRAPH])
    _, count = modules[SEARCH_GRAPH](torch.from_numpy(search)[None], kernel).shape
    width = light.WIDTH if isinstance(network, LightSiamFCpp) else paper.WIDTH
    spec = ModelSpec(
        architecture=architecture,
        template_size=TEMPLATE_SIZE,
        search_size=network.search_size,
        stride=network.stride,
        cells=math.isqrt(count),
        kernel_shape=list(kernel.shape),
        settings=settings,
        calibration={},
        provenance=provenance,
        box_channels=[width, 2 * width],
        narrow_size=narrow_size,
        identity_size=network.identity_size,
    )

    cells = {}
    for size, graph in spec.search_graphs.items():
        inputs[graph] = {"search": torch.from_numpy(centre_crop(search, size))[None], "kernel": kernel}
        cells[graph] = modules[graph](**inputs[graph]).numpy()
    if not all(np.isfinite(each).all() for each in cells.values()):
        raise UserError("these weights give outputs that are not finite, so no model was written")
    graphs = {
        graph: optimised(traced(module, inputs[graph], "kernel" if graph == TEMPLATE_GRAPH else "cells"))
        for graph, module in modules.items()
    }
    files = graph_files(graphs)
    files[WEIGHTS] = safetensors.torch.save({name: value.contiguous() for name, value in network.state_dict().items()})
    files[REFERENCE] = Reference(template, search, cells[SEARCH_GRAPH], cells.get(NARROW_GRAPH)).content()
    if int8_pairs is not None:
        files |= graph_files(_int8_graphs(graphs, spec, list(int8_pairs)), int8=True)
    return save_model(folder, spec, files)


def _int8_graphs(
    graphs: dict[str, bytes], spec: ModelSpec, pairs: list[tuple[np.ndarray, np.ndarray]]
) -> dict[str, bytes]:
    templates = [{"template": template[None]} for template, _ in pairs]
    integer = {TEMPLATE_GRAPH: quantized(graphs[TEMPLATE_GRAPH], templates)}
    # The searches' ranges are measured on the kernels that they will be given.
    embed = open_session(integer[TEMPLATE_GRAPH])
    kernels = [embed.run(None, feed)[0] for feed in templates]
    for size, graph in spec.search_graphs.items():
        crops = [centre_crop(crop, size)[None] for _, crop in pairs]
        feeds = [{"search": crop, "kernel": kernel} for crop, kernel in zip(crops, kernels, strict=True)]
        integer[graph] = quantized(graphs[graph], feeds)
    return integer


def load_network(model: Model) -> SiamFCpp:
    """The torch network that `model` was exported from."""
    content = model.read(WEIGHTS)
    try:
        network = build_network(model.spec.architecture, model.spec.search_size)
        network.load_state_dict(safetensors.torch.load(content))
    except (UserError, RuntimeError, safetensors.SafetensorError) as error:
        raise model.damaged(f"{WEIGHTS} does not fit the architecture {model.spec.architecture!r}") from error
    return network.eval()


def traced(graph: nn.Module, inputs: dict[str, Tensor], output: str) -> bytes:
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
