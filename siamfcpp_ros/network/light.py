"""The shipped architectures: SiamFC++ on a light backbone, with a head made for a coarse grid and scarce data."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from siamfcpp_ros.network.layers import Backbone, depthwise_correlation, pointwise, refining
from siamfcpp_ros.network.palette import Palette
from siamfcpp_ros.network.siamfcpp import SiamFCpp

WIDTH = 64
TEMPLATE_CELLS = 8 * 8
IDENTITY_SIZE = 32
PRIOR_LOGIT = math.log(0.02 / 0.98)


class Tower(nn.Module):
    """Compares the search with the template in several ways, then refines the result."""

    def __init__(self, outputs: int, prior: float, colour_votes: int, slim: bool) -> None:
        super().__init__()
        self.slim = slim
        self.mix = pointwise((1 if slim else 2) * WIDTH + 2 * TEMPLATE_CELLS + colour_votes, WIDTH)
        self.blocks = nn.Sequential(*(refining(WIDTH) for _ in range(2 if slim else 3)))
        self.out = nn.Conv2d(WIDTH, outputs, 1)
        nn.init.normal_(self.out.weight, std=0.01)
        nn.init.constant_(self.get_parameter("out.bias"), prior)

    def forward(self, features: Tensor, kernel: Tensor, mask: Tensor, by_colour: Tensor) -> Tensor:
        # The depth-wise correlation matches the target as a rigid whole.
        whole = [] if self.slim else [depthwise_correlation(features, kernel[:, :, 2:7, 2:7] / 8, padding=2)]
        # Cell against cell survives a change of pose, and tells the target's parts from its surroundings.
        parts = (kernel.flatten(2).transpose(1, 2) / 8) @ features.flatten(2)
        inside = mask.flatten(2).transpose(1, 2).to(parts.dtype)
        votes = parts.softmax(dim=1).to(parts.dtype) * (16 * inside - 8)
        by_cell = torch.cat([parts * inside, votes], dim=1).unflatten(2, [int(side) for side in features.shape[2:]])
        layout = torch.channels_last if self.training else torch.contiguous_format
        cues = torch.cat([*whole, by_cell, by_colour.to(parts.dtype), features], dim=1)
        return self.out(self.blocks(self.mix(cues.contiguous(memory_format=layout))))


class IdentityHead(nn.Module):
    """For each cell, a vector that describes the object there. It does not depend on the template."""

    def __init__(self, inputs: int, colours: int, width: int) -> None:
        super().__init__()
        self.reduce = pointwise(inputs, width)
        self.tint = pointwise(colours, width)
        self.gather = refining(width)
        self.out = nn.Conv2d(width, IDENTITY_SIZE, 1)

    def forward(self, features: Tensor, colours: Tensor) -> Tensor:
        return self.out(self.gather(self.reduce(features) + self.tint(colours.to(features.dtype)))).flatten(2)


class LightSiamFCpp(SiamFCpp):
    stride = 16
    width = WIDTH
    search_size = 255

    def __init__(self, backbone: Backbone, *, identity: bool = False, slim: bool = False) -> None:
        """A `slim` head samples fewer colours, and has shallower towers with no depth-wise correlation."""
        super().__init__()
        self.basemodel = backbone
        self.template_tasks = pointwise(backbone.channels, 2 * WIDTH, relu=False)
        self.search_tasks = pointwise(backbone.channels, 2 * WIDTH, relu=False)
        # Starting equal makes the correlation a similarity from the first step.
        self.search_tasks.load_state_dict(self.template_tasks.state_dict())
        self.palette = Palette(step=8 if slim else 4)
        self.score_tower = Tower(1, PRIOR_LOGIT, 2 * self.palette.samples, slim)
        self.box_tower = Tower(5, 0.5, 2 * self.palette.samples, slim)
        if identity:
            self.identity_size = IDENTITY_SIZE
            self.identity_head = IdentityHead(backbone.channels, 3 * self.palette.samples, 48 if slim else 96)

    def kernel(self, template: Tensor, deep: Tensor) -> Tensor:
        tasks = self.template_tasks(deep)
        mask = functional.avg_pool2d(template[:, 3:] / 255, kernel_size=15, stride=16)
        return torch.cat([tasks, mask.to(tasks.dtype), self.palette.weights(template).to(tasks.dtype)], dim=1)

    def features(self, search: Tensor, deep: Tensor) -> Tensor:
        tasks = self.search_tasks(deep)
        return torch.cat([tasks, self.palette.colours(search).to(tasks.dtype)], dim=1)

    def identities(self, features: Tensor, deep: Tensor) -> Tensor | None:
        return self.identity_head(deep, features[:, 2 * WIDTH :]) if self.identity_size else None

    def towers(self, features: Tensor, kernel: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mask = kernel[:, 2 * WIDTH : 2 * WIDTH + 1]
        by_colour = self.palette.votes(features[:, 2 * WIDTH :].detach(), kernel[:, 2 * WIDTH + 1 :].detach())
        score = self.score_tower(features[:, :WIDTH], kernel[:, :WIDTH], mask, by_colour)
        # Quality rates the box, so it reads the tower that drew the box.
        box = self.box_tower(features[:, WIDTH : 2 * WIDTH], kernel[:, WIDTH : 2 * WIDTH], mask, by_colour)
        return score, box[:, 4:], box[:, :4].clamp(max=4)
