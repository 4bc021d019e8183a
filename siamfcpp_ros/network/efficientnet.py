"""The stronger light backbone: EfficientNet-Lite0 (after Tan and Le, 2019) down to stride 16.

It holds only convolutions and ReLU6, which suit INT8. Module names follow timm's ImageNet checkpoint, so that file
loads as it is.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from siamfcpp_ros.network.depthwise import Depthwise
from siamfcpp_ros.network.layers import Backbone, Chain, block

EXPANSION = 6


class ReLU6(nn.Module):
    """In place where no gradient is needed, which spares the frozen stages their largest copies."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu6(x, inplace=not x.requires_grad)


def _inverted_residual(inputs: int, outputs: int, kernel: int, stride: int = 1) -> Chain:
    hidden = EXPANSION * inputs
    return Chain(
        stride == 1 and inputs == outputs,
        conv_pw=nn.Conv2d(inputs, hidden, 1, bias=False),
        bn1=nn.BatchNorm2d(hidden),
        act1=ReLU6(),
        conv_dw=Depthwise(hidden, kernel, stride),
        bn2=nn.BatchNorm2d(hidden),
        act2=ReLU6(),
        conv_pwl=nn.Conv2d(hidden, outputs, 1, bias=False),
        bn3=nn.BatchNorm2d(outputs),
    )


def _group(inputs: int, outputs: int, kernel: int, stride: int, count: int) -> nn.Sequential:
    rest = (_inverted_residual(outputs, outputs, kernel) for _ in range(count - 1))
    return nn.Sequential(_inverted_residual(inputs, outputs, kernel, stride), *rest)


class EfficientNet(Backbone):
    channels = 112 + 80 + 64

    def __init__(self) -> None:
        super().__init__()
        self.conv_stem = nn.Conv2d(3, 32, 3, 2, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(32)
        self.act1 = ReLU6()
        spread, project = Depthwise(32, 3), nn.Conv2d(32, 16, 1, bias=False)
        separable = Chain(conv_dw=spread, bn1=nn.BatchNorm2d(32), act1=ReLU6(), conv_pw=project, bn2=nn.BatchNorm2d(16))
        self.blocks = nn.ModuleList([
            nn.Sequential(separable),
            _group(16, 24, kernel=3, stride=2, count=2),
            _group(24, 40, kernel=5, stride=2, count=2),
            _group(40, 80, kernel=3, stride=2, count=3),
            _group(80, 112, kernel=5, stride=1, count=3),
        ])  # fmt: skip
        # Deep ImageNet features discard colour and exact edges, which tell similar objects apart and place a box.
        self.detail = block(nn.Conv2d(40, 64, 2, 2, bias=False), relu=False)

    def stages(self) -> list[list[nn.Module]]:
        early: list[nn.Module] = [self.conv_stem, self.bn1, *self.blocks[:3]]
        return [early, [self.blocks[3]], *([each] for each in self.blocks[4].children())]

    def forward(self, image: Tensor) -> Tensor:
        x = self.act1(self.bn1(self.conv_stem(self.normalised_rgb(image))))
        fine = self.blocks[2](self.blocks[1](self.blocks[0](x)))
        middle = self.blocks[3](fine)
        return torch.cat([self.blocks[4](middle), middle, self.detail(fine)], dim=1)
