"""A 5x5 depth-wise convolution that trains quickly on a CPU.

torch's CPU library has a fast weight gradient only up to 3x3; at 5x5 it takes up to forty times as long.
"""

import itertools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight


class WideDepthwise(nn.Conv2d):
    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 5, padding=2, groups=channels, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return _ByCorners.apply(x, self.weight.to(x.dtype)) if self.training and x.is_cpu else super().forward(x)


class _ByCorners(torch.autograd.Function):
    """Puts the weight gradient together from those of the kernel's four 3x3 corners."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        return functional.conv2d(x, weight, padding=2, groups=len(weight))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        (x, weight), (gradient,) = context.saved_tensors, gradients
        _, channels, height, width = x.shape
        padded, of_weight = functional.pad(x, (2, 2, 2, 2)), torch.empty_like(weight)
        for top, left in itertools.product((0, 2), repeat=2):
            window = padded[..., top : top + height + 2, left : left + width + 2]
            corner = conv2d_weight(window, (channels, 1, 3, 3), gradient, groups=channels)
            of_weight[..., top : top + 3, left : left + 3] = corner
        return functional.conv2d(gradient, weight.flip(2, 3), padding=2, groups=channels), of_weight
