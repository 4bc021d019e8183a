"""Turns a torch network into a model that flies without torch."""

import io
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.files.atomic import check_unused
from siamfcpp_ros.model.graphs import graph_files
from siamfcpp_ros.model.session import open_session
from siamfcpp_ros.model.tracker_model import (
    NARROW_GRAPH,
    REFERENCE,
    SEARCH_GRAPH,
    TEMPLATE_GRAPH,
    WEIGHTS,
    Model,
    ModelSpec,
    Reference,
    centre_crop,
    save_model,
)
from siamfcpp_ros.network.architectures import build_network
from siamfcpp_ros.network.light import LightSiamFCpp
from siamfcpp_ros.network.quantize import quantized
from siamfcpp_ros.network.rewrite import optimised
from siamfcpp_ros.network.siamfcpp import TEMPLATE_SIZE, SiamFCpp

OPSET = 17
# A light network gets the first of these that is at most this share of its search crop's area.
NARROW_SIZES = 143, 127
NARROW_SHARE = 0.6

Pairs = Sequence[tuple[np.ndarray, np.ndarray]]  # typical uint8 template and search crops


class Graphs(nn.Module):
    """Any of a model's graphs, whose tensors docs/models.md describes. Without a kernel, the crop is a template."""

    def __init__(self, network: SiamFCpp) -> None:
        super().__init__()
        self.network = network

    def forward(self, crop: Tensor, kernel: Tensor | None = None) -> Tensor:
        image = crop.float().permute(0, 3, 1, 2)
        if kernel is None:
            return self.network.embed(image)
        prediction = self.network(image, kernel)
        rows = [prediction.score_logit.sigmoid(), prediction.quality_logit.sigmoid(), prediction.boxes[0].T]
        return torch.cat(rows if prediction.identities is None else [*rows, prediction.identities[0].float()])


@torch.no_grad()
def export_model(
    network: SiamFCpp,
    architecture: str,
    folder: Path,
    settings: dict[str, float],
    provenance: dict[str, Any],
    int8_pairs: Pairs = (),
    narrow: bool = True,
) -> Model:
    """With `int8_pairs`, CPUs get INT8 graphs. With `narrow`, a light network gets a second, smaller search crop."""
    check_unused(folder)
    is_light = isinstance(network, LightSiamFCpp) and (network.search_size + 1) % network.stride == 0
    if int8_pairs and not is_light:
        raise UserError("INT8 needs a light architecture, and a search size of one less than a multiple of 16")
    fitting = (size for size in NARROW_SIZES if size**2 <= NARROW_SHARE * network.search_size**2)
    module, (template, search) = Graphs(network.cpu()).eval(), scene(TEMPLATE_SIZE, network.search_size)
    kernel = module(torch.from_numpy(template)[None])
    spec = ModelSpec(
        architecture=architecture,
        template_size=TEMPLATE_SIZE,
        search_size=network.search_size,
        stride=network.stride,
        cells=math.isqrt(module(torch.from_numpy(search)[None], kernel).shape[1]),
        kernel_shape=list(kernel.shape),
        settings=settings,
        calibration={},
        provenance=provenance,
        box_channels=[network.width, 2 * network.width],
        narrow_size=next(fitting, None) if narrow and is_light else None,
        identity_size=network.identity_size,
    )
    cells, graphs = {}, {}
    for size, graph in spec.search_graphs.items():
        inputs = {"search": torch.from_numpy(centre_crop(search, size))[None], "kernel": kernel}
        cells[graph] = module(*inputs.values()).numpy()
        if not np.isfinite(cells[graph]).all():
            raise UserError("these weights give outputs that are not finite, so no model was written")
        graphs[graph] = optimised(traced(module, inputs, "cells"))
    graphs[TEMPLATE_GRAPH] = optimised(traced(module, {"template": torch.from_numpy(template)[None]}, "kernel"))
    files = graph_files(graphs)
    files[WEIGHTS] = safetensors.torch.save({name: value.contiguous() for name, value in network.state_dict().items()})
    files[REFERENCE] = Reference(template, search, cells[SEARCH_GRAPH], cells.get(NARROW_GRAPH)).content()
    if int8_pairs:
        files |= graph_files(_int8_graphs(graphs, spec, int8_pairs), int8=True)
    return save_model(folder, spec, files)


def _int8_graphs(graphs: dict[str, bytes], spec: ModelSpec, pairs: Pairs) -> dict[str, bytes]:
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


def scene(template_size: int, search_size: int) -> tuple[np.ndarray, np.ndarray]:
    """A template and a search crop that show one tiled object on tiled ground, a little off centre in the crop."""
    random = np.random.default_rng(0)

    def tiles(height: int, width: int, tile: int, low: int, high: int) -> np.ndarray:
        colours = random.integers(low, high, (height // tile + 1, width // tile + 1, 3), np.uint8)
        return colours.repeat(tile, axis=0).repeat(tile, axis=1)[:height, :width]

    height, width = 56, 72
    target = tiles(height, width, 12, 50, 190)
    template = np.dstack([tiles(template_size, template_size, 9, 95, 125), np.zeros((template_size,) * 2, np.uint8)])
    top, left = (template_size - height) // 2, (template_size - width) // 2
    template[top : top + height, left : left + width] = np.dstack([target, np.full((height, width), 255, np.uint8)])
    search = tiles(search_size, search_size, 9, 95, 125).copy()
    top, left = (search_size - height) // 2 - 7, (search_size - width) // 2 + 11
    search[top : top + height, left : left + width] = target
    template[..., :3] = cv2.GaussianBlur(template[..., :3].copy(), (7, 7), 0)
    return template, cv2.GaussianBlur(search, (7, 7), 0)
