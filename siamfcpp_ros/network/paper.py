"""SiamFC++ as published (Xu et al., 2020), under the names that the authors' checkpoints use."""

import math

import torch
from torch import Tensor, nn

from siamfcpp_ros.network.layers import Backbone, block, depthwise_correlation
from siamfcpp_ros.network.siamfcpp import SiamFCpp

WIDTH = 256
PRIOR_LOGIT = math.log(0.01 / 0.99)
LARGEST_LOG_DISTANCE = 8  # dozens of crops away, so it changes no usable box, and keeps exp finite


class Head(nn.Module):
    """`norms` says for each block of a tower whether it has batch norm."""

    def __init__(self, norms: tuple[bool, ...]) -> None:
        super().__init__()
        self.depth = len(norms)
        for tower in ("cls", "bbox"):
            for index, norm in enumerate(norms, 1):
                self.add_module(f"{tower}_p5_conv{index}", block(nn.Conv2d(WIDTH, WIDTH, 3), norm=norm))
        self.cls_score_p5 = block(nn.Conv2d(WIDTH, 1, 1), relu=False)
        self.ctr_score_p5 = block(nn.Conv2d(WIDTH, 1, 1), relu=False)
        self.bbox_offsets_p5 = block(nn.Conv2d(WIDTH, 4, 1), relu=False)
        self.si = nn.Parameter(torch.tensor(1.0))
        self.bi = nn.Parameter(torch.tensor(0.0))
        # Nearly every cell is background. Batch norm would cancel this prior if it were the convolution's bias.
        nn.init.constant_(self.get_parameter("cls_score_p5.bn.bias"), PRIOR_LOGIT)

    def forward(self, score: Tensor, box: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        for index in range(1, self.depth + 1):
            score = self.get_submodule(f"cls_p5_conv{index}")(score)
            box = self.get_submodule(f"bbox_p5_conv{index}")(box)
        log_distances = (self.si * self.bbox_offsets_p5(box) + self.bi).clamp(max=LARGEST_LOG_DISTANCE)
        return self.cls_score_p5(score), self.ctr_score_p5(score), log_distances


class PaperSiamFCpp(SiamFCpp):
    stride = 8
    width = WIDTH
    search_size = 303

    def __init__(self, backbone: Backbone, tower_norms: tuple[bool, ...]) -> None:
        super().__init__()
        self.basemodel = backbone
        self.c_z_k, self.r_z_k, self.c_x, self.r_x = (
            block(nn.Conv2d(backbone.channels, WIDTH, 3), relu=False) for _ in range(4)
        )
        self.head = Head(tower_norms)
        pretrained = set(backbone.pretrained().modules())
        for module in self.modules():
            if isinstance(module, nn.Conv2d) and module not in pretrained:
                nn.init.normal_(module.weight, std=0.01)

    def kernel(self, template: Tensor, deep: Tensor) -> Tensor:
        return torch.cat([self.c_z_k(deep), self.r_z_k(deep)], dim=1)

    def features(self, search: Tensor, deep: Tensor) -> Tensor:
        return torch.cat([self.c_x(deep), self.r_x(deep)], dim=1)

    def towers(self, features: Tensor, kernel: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        response = depthwise_correlation(features, kernel)
        return self.head(response[:, :WIDTH], response[:, WIDTH:])
