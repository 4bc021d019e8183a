"""The stronger light backbone: EfficientNet-Lite0 (after Tan and Le, 2019) down to stride 16.

It holds only convolutions and ReLU6, which suit INT8. Module names follow timm's ImageNet checkpoint, so that file
loads as it is.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from siamfcpp_ros.network.depthwise import Depthwise
from siamfcpp_ros.network.layers import IMAGENET_DEVIATION, IMAGENET_MEAN, Backbone, ConvBlock

EXPANSION = 6


def _relu6(x: Tensor) -> Tensor:
    """In place where no gradient is needed, which spares the frozen stages their largest copies."""
    return functional.relu6(x, inplace=not x.requires_grad)


class SeparableBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv_dw = nn.Conv2d(inputs, inputs, 3, padding=1, groups=inputs, bias=False)
        self.bn1 = nn.BatchNorm2d(inputs)
        self.conv_pw = nn.Conv2d(inputs, outputs, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn2(self.conv_pw(_relu6(self.bn1(self.conv_dw(x)))))


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__()
        hidden = EXPANSION * inputs
        self.conv_pw = nn.Conv2d(inputs, hidden, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(hidden)
        self.conv_dw = Depthwise(hidden, kernel, stride)
        self.bn2 = nn.BatchNorm2d(hidden)
        self.conv_pwl = nn.Conv2d(hidden, outputs, 1, bias=False)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.residual = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        y = _relu6(self.bn1(self.conv_pw(x)))
        y = self.bn3(self.conv_pwl(_relu6(self.bn2(self.conv_dw(y)))))
        return x + y if self.residual else y


def _group(inputs: int, outputs: int, kernel: int, stride: int, count: int) -> nn.Sequential:
    rest = (InvertedResidual(outputs, outputs, kernel, 1) for _ in range(count - 1))
    return nn.Sequential(InvertedResidual(inputs, outputs, kernel, stride), *rest)


class EfficientNet(Backbone):
    channels = 112 + 80 + 64

    def __init__(self) -> None:
        super().__init__(IMAGENET_MEAN, IMAGENET_DEVIATION)
        self.conv_stem = nn.Conv2d(3, 32, 3, 2, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(32)
        self.blocks = nn.ModuleList([
            nn.Sequential(SeparableBlock(32, 16)),
            _group(16, 24, kernel=3, stride=2, count=2),
            _group(24, 40, kernel=5, stride=2, count=2),
            _group(40, 80, kernel=3, stride=2, count=3),
            _group(80, 112, kernel=5, stride=1, count=3),
        ])  # fmt: skip
        # Deep ImageNet features discard colour and exact edges, which tell similar objects apart and place a box.
        self.detail = ConvBlock(nn.Conv2d(40, 64, 2, 2, bias=False), relu=False)

    def stages(self) -> list[list[nn.Module]]:
        entry, *deep = self.blocks[4].children()
        early: list[nn.Module] = [self.conv_stem, self.bn1, *self.blocks[:3]]
        return [early, [self.blocks[3]], [entry], *([each] for each in deep)]

    def forward(self, image: Tensor) -> Tensor:
        x = _relu6(self.bn1(self.conv_stem(self.normalised_rgb(image))))
        fine = self.blocks[2](self.blocks[1](self.blocks[0](x)))
        middle = self.blocks[3](fine)
        return torch.cat([self.blocks[4](middle), middle, self.detail(fine)], dim=1)
