"""The shipped architectures: SiamFC++ on a light backbone, with a head made for a coarse grid and scarce data."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from siamfcpp_ros.network import palette
from siamfcpp_ros.network.layers import Backbone, ConvBlock, depthwise_correlation
from siamfcpp_ros.network.siamfcpp import SiamFCpp

WIDTH = 64
TEMPLATE_CELLS = 8 * 8
PRIOR_LOGIT = math.log(0.02 / 0.98)


class Tower(nn.Module):
    """Compares the search with the template in four ways, then refines the result."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.mix = ConvBlock.pointwise(2 * WIDTH + 2 * TEMPLATE_CELLS + palette.VOTES, WIDTH)
        self.blocks = nn.ModuleList(ConvBlock(nn.Conv2d(WIDTH, WIDTH, 3, padding=1, bias=False)) for _ in range(3))
        self.out = nn.Conv2d(WIDTH, outputs, 1)
        nn.init.normal_(self.out.weight, std=0.01)

    def forward(self, features: Tensor, kernel: Tensor, mask: Tensor, by_colour: Tensor) -> Tensor:
        # The depth-wise correlation matches the target as a rigid whole.
        whole = depthwise_correlation(features, kernel[:, :, 2:7, 2:7] / 8, padding=2)
        # Cell against cell survives a change of pose, and tells the target's parts from its surroundings.
        parts = (kernel.flatten(2).transpose(1, 2) / 8) @ features.flatten(2)
        inside = mask.flatten(2).transpose(1, 2).to(parts.dtype)
        votes = parts.softmax(dim=1).to(parts.dtype) * (16 * inside - 8)
        by_cell = torch.cat([parts * inside, votes], dim=1).unflatten(2, [int(side) for side in features.shape[2:]])
        layout = torch.channels_last if self.training else torch.contiguous_format
        x = self.mix(
            torch.cat([whole, by_cell, by_colour.to(whole.dtype), features], dim=1).contiguous(memory_format=layout)
        )
        for block in self.blocks:
            x = x + block(x)
        return self.out(x)


class LightSiamFCpp(SiamFCpp):
    stride = 16
    search_size = 255

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.basemodel = backbone
        # Each holds both task-specific layers: the first half of the channels classifies, the second regresses.
        self.template_tasks = ConvBlock.pointwise(backbone.channels, 2 * WIDTH, relu=False)
        self.search_tasks = ConvBlock.pointwise(backbone.channels, 2 * WIDTH, relu=False)
        # Starting equal makes the correlation a similarity from the first step.
        self.search_tasks.load_state_dict(self.template_tasks.state_dict())
        self.palette = palette.Palette()
        self.score_tower = Tower(outputs=1)
        self.box_tower = Tower(outputs=5)
        with torch.no_grad():
            self.get_parameter("score_tower.out.bias").fill_(PRIOR_LOGIT)
            self.get_parameter("box_tower.out.bias").fill_(0.5)

    def embed(self, template: Tensor) -> Tensor:
        tasks = self.template_tasks(self.basemodel(template[:, :3]))
        mask = functional.avg_pool2d(template[:, 3:] / 255, kernel_size=15, stride=16)
        return torch.cat([tasks, mask.to(tasks.dtype), self.palette.weights(template).to(tasks.dtype)], dim=1)

    def describe(self, search: Tensor) -> Tensor:
        tasks = self.search_tasks(self.basemodel(search))
        return torch.cat([tasks, self.palette.colours(search).to(tasks.dtype)], dim=1)

    def towers(self, features: Tensor, kernel: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mask = kernel[:, 2 * WIDTH : 2 * WIDTH + 1]
        by_colour = self.palette.votes(features[:, 2 * WIDTH :].detach(), kernel[:, 2 * WIDTH + 1 :].detach())
        score = self.score_tower(features[:, :WIDTH], kernel[:, :WIDTH], mask, by_colour)
        # Quality rates the box, so it reads the tower that drew the box.
        box = self.box_tower(features[:, WIDTH : 2 * WIDTH], kernel[:, WIDTH : 2 * WIDTH], mask, by_colour)
        return score, box[:, 4:], box[:, :4].clamp(max=4)
