"""The light backbones, down to stride 16. They hold only convolutions and ReLUs, which fuse well and suit INT8.

Module names follow timm's ImageNet checkpoints, so those load as they are.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from siamfcpp_ros.network.layers import Backbone, Chain, Depthwise, block, pointwise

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
    """EfficientNet-Lite0 (after Tan and Le, 2019), the stronger one."""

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


def _plain(inputs: int, outputs: int, kernel: int, stride: int) -> Chain:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return Chain(conv=conv, bn1=nn.BatchNorm2d(outputs), relu=nn.ReLU())


def _bottleneck(inputs: int, hidden: int, outputs: int, start: int, middle: int, stride: int = 1) -> Chain:
    """Expand and project, with a depth-wise convolution of size `start` before and `middle` between (0: none)."""
    return Chain(
        stride == 1 and inputs == outputs,
        dw_start=block(Depthwise(inputs, start), relu=False) if start else None,
        pw_exp=pointwise(inputs, hidden),
        dw_mid=block(Depthwise(hidden, middle, stride)) if middle else None,
        pw_proj=pointwise(hidden, outputs, relu=False),
    )


class MobileNet(Backbone):
    """MobileNetV4-Conv-S (Qin et al., 2024)."""

    channels = 96 + 32

    def __init__(self, *, patches: bool = False) -> None:
        """With `patches`, one convolution over 4x4 patches replaces the first two, which cost seven times as much."""
        super().__init__()
        if patches:
            self.conv_stem = nn.Conv2d(3, 48, 4, 4, 1, bias=False)
            entry = nn.Sequential(_plain(48, 32, 1, 1))
        else:
            self.conv_stem = nn.Conv2d(3, 32, 3, 2, 1, bias=False)
            entry = nn.Sequential(_plain(32, 32, 3, 2), _plain(32, 32, 1, 1))
        self.bn1 = nn.BatchNorm2d(self.conv_stem.out_channels)
        self.blocks = nn.ModuleList([
            entry,
            nn.Sequential(_plain(32, 96, 3, 2), _plain(96, 64, 1, 1)),
            nn.Sequential(
                _bottleneck(64, 192, 96, start=5, middle=5, stride=2),
                *(_bottleneck(96, 192, 96, start=0, middle=3) for _ in range(4)),
                _bottleneck(96, 384, 96, start=3, middle=0),
            ),
        ])  # fmt: skip
        # Deep ImageNet features discard colour and exact edges, which tell similar objects apart and place a box.
        self.detail = block(nn.Conv2d(64, 32, 2, 2, bias=False), relu=False)

    def stages(self) -> list[list[nn.Module]]:
        entry, *deep = self.blocks[2].children()
        return [[self.conv_stem, self.bn1], [self.blocks[0]], [self.blocks[1]], [entry], deep]

    def fine(self, image: Tensor) -> Tensor:
        """The features at stride 8."""
        x = torch.relu(self.bn1(self.conv_stem(self.normalised_rgb(image))))
        return self.blocks[1](self.blocks[0](x))

    def forward(self, image: Tensor) -> Tensor:
        fine = self.fine(image)
        return torch.cat([self.blocks[2](fine), self.detail(fine)], dim=1)
