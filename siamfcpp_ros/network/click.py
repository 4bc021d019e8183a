"""The click network: from a crop centred on a click, the box of the object there and how far to trust it."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from siamfcpp_ros.model.click_model import CLICK, CLICK_GRAPH, CROP, FORMAT, MANIFEST, SIGNATURE, VERSION
from siamfcpp_ros.model.folder import graph_file, save_folder
from siamfcpp_ros.network.export import traced
from siamfcpp_ros.network.layers import Backbone, block, constant, pointwise, refining

WIDTH = 96
STRIDE = 16
CELLS = CROP // STRIDE
IDEAL_SIDE = 64
OCTAVES = np.arange(-3, 2.6, 0.5)  # log2 of the object's longer side over IDEAL_SIDE


class ClickPrediction(NamedTuple):
    """Boxes are left, top, right and bottom, in crop pixels from the click."""

    box: Tensor  # (N, 4)
    iou_logit: Tensor  # (N,)
    octave_logits: Tensor  # (N, len(OCTAVES)); only a training signal, for the crops that are too near or far to box
    cell_boxes: Tensor  # (N, K, 4): each cell's own opinion, of which `box` is a weighted mean
    inside_logits: Tensor  # (N, K): the cell lies in the box


class ClickNetwork(nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.basemodel = backbone
        self.reduce = pointwise(backbone.channels, WIDTH, relu=False)
        self.compare = pointwise(2 * WIDTH, WIDTH, relu=False)
        self.position = nn.Parameter(0.3 * torch.randn(1, WIDTH, CELLS, CELLS))
        self.blocks = nn.Sequential(*(refining(WIDTH) for _ in range(3)))
        self.cells = nn.Conv2d(WIDTH, 6, 1)
        self.summary = nn.Sequential(
            block(nn.Conv2d(WIDTH, 48, 2, 2, bias=False)),
            block(nn.Conv2d(48, 128, CELLS // 2, bias=False)),
            nn.Conv2d(128, 1 + len(OCTAVES), 1),
        )
        nn.init.normal_(self.cells.weight, std=0.01)
        along = torch.arange(CELLS) * float(STRIDE) - CLICK
        self.points = constant(torch.cartesian_prod(along, along).flip(1))

    def forward(self, crops: Tensor) -> ClickPrediction:
        """`crops` is uint8 BGR (N, CROP, CROP, 3)."""
        features = self.reduce(self.basemodel(crops.float().permute(0, 3, 1, 2)))
        middle = slice(CLICK // STRIDE, CLICK // STRIDE + 1)
        # What looks like the clicked spot probably belongs to the same object.
        x = self.compare(torch.cat([features, features * features[:, :, middle, middle]], dim=1))
        x = self.blocks(torch.relu(x + self.position.to(x.dtype)))
        cells = self.cells(x).float().flatten(2).transpose(1, 2)
        reach = (1 + cells[..., :4]) * (IDEAL_SIDE / 2)
        boxes = torch.cat([self.points - reach[..., :2], self.points + reach[..., 2:]], dim=2)
        box = ((cells[..., 4:5] + cells[..., 5:].detach()).softmax(dim=1) * boxes).sum(dim=1)
        summary = self.summary(x).float().flatten(1)
        return ClickPrediction(box, summary[:, 0], summary[:, 1:], boxes, cells[..., 5])


class ClickGraph(nn.Module):
    def __init__(self, network: ClickNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, crop: Tensor) -> Tensor:
        box, iou_logit, *_ = self.network(crop)
        return torch.cat([box, iou_logit.sigmoid()[:, None]], dim=1)


def export_click_model(network: ClickNetwork, folder: Path, provenance: dict[str, Any]) -> None:
    crop, opinion = SIGNATURE
    graph = traced(ClickGraph(network).cpu(), {crop.name: torch.zeros(crop.shape, dtype=torch.uint8)}, opinion.name)
    save_folder(folder / MANIFEST, FORMAT, VERSION, {"provenance": provenance}, {graph_file(CLICK_GRAPH): graph})
