"""SiamFC++ as published (Xu et al., 2020), under the module names of the authors' and ImageNet's checkpoints."""

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from siamfcpp_ros.network.layers import Backbone, Chain, block, depthwise_correlation
from siamfcpp_ros.network.siamfcpp import SiamFCpp

GOOGLENET_EPS = 0.001
BORDER = 4  # GoogLeNet's cells that have seen padding, and would tell the head where in the crop it is

Size = int | tuple[int, int]
ROW, COLUMN = (1, 7), (7, 1)

WIDTH = 256
PRIOR_LOGIT = math.log(0.01 / 0.99)
LARGEST_LOG_DISTANCE = 8  # dozens of crops away, so it changes no usable box, and keeps exp finite


class AlexNet(Backbone):
    """Five unpadded convolutions with batch norm, down to stride 8. Reads BGR in 0..255 as it is."""

    channels = 256

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = block(nn.Conv2d(3, 96, 11, stride=2))
        self.conv2 = block(nn.Conv2d(96, 256, 5))
        self.conv3 = block(nn.Conv2d(256, 384, 3))
        self.conv4 = block(nn.Conv2d(384, 384, 3))
        self.conv5 = block(nn.Conv2d(384, self.channels, 3), relu=False)

    def stages(self) -> list[list[nn.Module]]:
        return [[each] for each in self.children()]

    def forward(self, image: Tensor) -> Tensor:
        x = functional.max_pool2d(self.conv1(image), 3, stride=2, ceil_mode=True)
        x = functional.max_pool2d(self.conv2(x), 3, stride=2, ceil_mode=True)
        return self.conv5(self.conv4(self.conv3(x)))


def _block(inputs: int, outputs: int, kernel: Size, stride: int = 1, *, padded: bool = False) -> Chain:
    height, width = (kernel, kernel) if isinstance(kernel, int) else kernel
    padding = (height // 2, width // 2) if padded else (0, 0)
    return block(nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False), eps=GOOGLENET_EPS)


class Mixed(nn.Module):
    """Parallel branches, each a chain of (outputs, kernel), joined along the channels.

    With stride 2, each chain ends in a strided block and the last branch is a bare max-pool.
    """

    def __init__(self, inputs: int, stride: int = 1, **branches: list[tuple[int, Size]]) -> None:
        super().__init__()
        self.stride = stride
        self.chains: dict[str, list[str]] = {}
        for branch, chain in branches.items():
            names = [f"{branch}_{step + 1}" for step in range(len(chain))] if len(chain) > 1 else [branch]
            width = inputs
            for name, (outputs, kernel) in zip(names, chain, strict=True):
                step = stride if name == names[-1] else 1
                self.add_module(name, _block(width, outputs, kernel, step, padded=step == 1))
                width = outputs
            self.chains[branch] = names

    def forward(self, x: Tensor) -> Tensor:
        results = []
        for branch, names in self.chains.items():
            y = functional.avg_pool2d(x, 3, stride=1, padding=1) if branch == "branch_pool" else x
            for name in names:
                y = self.get_submodule(name)(y)
            results.append(y)
        if self.stride > 1:
            results.append(functional.max_pool2d(x, 3, self.stride))
        return torch.cat(results, dim=1)


def _mixed_5(inputs: int, pooled: int) -> Mixed:
    return Mixed(
        inputs,
        branch1x1=[(64, 1)],
        branch5x5=[(48, 1), (64, 5)],
        branch3x3dbl=[(64, 1), (96, 3), (96, 3)],
        branch_pool=[(pooled, 1)],
    )


def _mixed_6(width: int) -> Mixed:
    return Mixed(
        768,
        branch1x1=[(192, 1)],
        branch7x7=[(width, 1), (width, ROW), (192, COLUMN)],
        branch7x7dbl=[(width, 1), (width, COLUMN), (width, ROW), (width, COLUMN), (192, ROW)],
        branch_pool=[(192, 1)],
    )


class GoogLeNet(Backbone):
    """Inception v3 (Szegedy et al., 2016) to Mixed_6e, without its second max-pool."""

    channels = 256

    def __init__(self) -> None:
        super().__init__(mean=(127.5,) * 3, deviation=(127.5,) * 3)
        self.Conv2d_1a_3x3 = _block(3, 32, 3, stride=2)
        self.Conv2d_2a_3x3 = _block(32, 32, 3)
        self.Conv2d_2b_3x3 = _block(32, 64, 3, padded=True)
        self.pool = nn.MaxPool2d(3, stride=2)
        self.Conv2d_3b_1x1 = _block(64, 80, 1)
        self.Conv2d_4a_3x3 = _block(80, 192, 3)
        self.Mixed_5b = _mixed_5(192, pooled=32)
        self.Mixed_5c = _mixed_5(256, pooled=64)
        self.Mixed_5d = _mixed_5(288, pooled=64)
        self.Mixed_6a = Mixed(288, stride=2, branch3x3=[(384, 3)], branch3x3dbl=[(64, 1), (96, 3), (96, 3)])
        self.Mixed_6b = _mixed_6(128)
        self.Mixed_6c = _mixed_6(160)
        self.Mixed_6d = _mixed_6(160)
        self.Mixed_6e = _mixed_6(192)
        self.channel_reduce = nn.Sequential(
            nn.Conv2d(768, self.channels, 1), nn.BatchNorm2d(self.channels, GOOGLENET_EPS)
        )

    def stages(self) -> list[list[nn.Module]]:
        return [
            [self.Conv2d_1a_3x3, self.Conv2d_2a_3x3, self.Conv2d_2b_3x3, self.pool],
            [self.Conv2d_3b_1x1, self.Conv2d_4a_3x3],
            [self.Mixed_5b, self.Mixed_5c, self.Mixed_5d],
            [self.Mixed_6a, self.Mixed_6b, self.Mixed_6c, self.Mixed_6d, self.Mixed_6e],
        ]

    def forward(self, image: Tensor) -> Tensor:
        x = self.normalised_rgb(image)
        for part in itertools.chain(*self.stages()):
            x = part(x)
        return self.channel_reduce(x[:, :, BORDER:-BORDER, BORDER:-BORDER])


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
