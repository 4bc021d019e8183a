"""The paper's GoogLeNet backbone: Inception v3 (Szegedy et al., 2016) to Mixed_6e, without its second max-pool.

Module names follow the ImageNet checkpoints and the authors', so those files load as they are.
"""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from siamfcpp_ros.network.layers import Backbone, Chain, block

EPS = 0.001
BORDER = 4  # cells that have seen padding, and would tell the head where in the crop it is

Size = int | tuple[int, int]
ROW, COLUMN = (1, 7), (7, 1)


def _block(inputs: int, outputs: int, kernel: Size, stride: int = 1, *, padded: bool = False) -> Chain:
    height, width = (kernel, kernel) if isinstance(kernel, int) else kernel
    padding = (height // 2, width // 2) if padded else (0, 0)
    return block(nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False), eps=EPS)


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
        self.channel_reduce = nn.Sequential(nn.Conv2d(768, self.channels, 1), nn.BatchNorm2d(self.channels, EPS))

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
