"""The light backbone: MobileNetV4-Conv-S (Qin et al., 2024) down to stride 16.

It holds only convolutions and ReLU, which every runtime fuses well. Module names follow timm's ImageNet
checkpoint, so that file loads as it is.
"""

import torch
from torch import Tensor, nn

from siamfcpp_ros.network.depthwise import Depthwise
from siamfcpp_ros.network.layers import Backbone, Chain, block, pointwise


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
