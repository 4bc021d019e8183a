"""The light backbone: MobileNetV4-Conv-S (Qin et al., 2024) down to stride 16.

It holds only convolutions and ReLU, which every runtime fuses well. Module names follow timm's ImageNet
checkpoint, so that file loads as it is.
"""

import torch
from torch import Tensor, nn

from siamfcpp_ros.network.layers import IMAGENET_DEVIATION, IMAGENET_MEAN, Backbone, ConvBlock


class PlainBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.bn1(self.conv(x)))


class InvertedBottleneck(nn.Module):
    """Expand and project, with a depth-wise convolution of size `start` before and `middle` between (0: none)."""

    def __init__(self, inputs: int, hidden: int, outputs: int, start: int, middle: int, stride: int = 1) -> None:
        super().__init__()
        self.dw_start = ConvBlock.depthwise(inputs, start, relu=False) if start else nn.Identity()
        self.pw_exp = ConvBlock.pointwise(inputs, hidden)
        self.dw_mid = ConvBlock.depthwise(hidden, middle, stride) if middle else nn.Identity()
        self.pw_proj = ConvBlock.pointwise(hidden, outputs, relu=False)
        self.residual = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        y = self.pw_proj(self.dw_mid(self.pw_exp(self.dw_start(x))))
        return x + y if self.residual else y


class MobileNet(Backbone):
    channels = 96 + 32

    def __init__(self, *, patches: bool = False) -> None:
        """With `patches`, one convolution over 4x4 patches replaces the first two, which cost seven times as much."""
        super().__init__(IMAGENET_MEAN, IMAGENET_DEVIATION)
        if patches:
            self.conv_stem = nn.Conv2d(3, 48, 4, 4, 1, bias=False)
            entry = nn.Sequential(PlainBlock(48, 32, 1, 1))
        else:
            self.conv_stem = nn.Conv2d(3, 32, 3, 2, 1, bias=False)
            entry = nn.Sequential(PlainBlock(32, 32, 3, 2), PlainBlock(32, 32, 1, 1))
        self.bn1 = nn.BatchNorm2d(self.conv_stem.out_channels)
        self.blocks = nn.ModuleList([
            entry,
            nn.Sequential(PlainBlock(32, 96, 3, 2), PlainBlock(96, 64, 1, 1)),
            nn.Sequential(
                InvertedBottleneck(64, 192, 96, start=5, middle=5, stride=2),
                *(InvertedBottleneck(96, 192, 96, start=0, middle=3) for _ in range(4)),
                InvertedBottleneck(96, 384, 96, start=3, middle=0),
            ),
        ])  # fmt: skip
        # Deep ImageNet features discard colour and exact edges, which tell similar objects apart and place a box.
        self.detail = ConvBlock(nn.Conv2d(64, 32, 2, 2, bias=False), relu=False)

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
