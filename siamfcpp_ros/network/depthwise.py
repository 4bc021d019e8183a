"""A depth-wise convolution that trains quickly on a CPU.

torch's CPU library has fast gradients only for 3x3 at stride 1; others take up to forty times as long.
"""

import itertools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight


class Depthwise(nn.Conv2d):
    def __init__(self, channels: int, kernel: int, stride: int = 1) -> None:
        """The kernel is 3 or 5 wide, and the stride is 1 or 2."""
        super().__init__(channels, channels, kernel, stride, kernel // 2, groups=channels, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.is_cpu and (self.kernel_size[0], self.stride[0]) != (3, 1):
            return _ByQuarters.apply(x, self.weight.to(x.dtype), self.stride[0])
        return super().forward(x)


class _ByQuarters(torch.autograd.Function):
    """Puts the weight gradient together from four of 3x3: the corners, or at stride 2 the odd and even taps."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, stride: int) -> Tensor:
        context.save_for_backward(x, weight)
        context.stride = stride
        return functional.conv2d(x, weight, None, stride, weight.shape[-1] // 2, groups=len(weight))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (x, weight), (gradient,), stride = context.saved_tensors, gradients, context.stride
        (_, channels, height, width), kernel = gradient.shape, weight.shape[-1]
        padded, taps = functional.pad(x, (kernel // 2, 4) * 2), weight.new_empty(channels, 1, 6, 6)
        for top, left in itertools.product((0, 2 // stride), repeat=2):
            window = padded[..., top::stride, left::stride][..., : height + 2, : width + 2]
            window = window.contiguous(memory_format=torch.channels_last)
            quarter = conv2d_weight(window, (channels, 1, 3, 3), gradient, groups=channels)
            taps[..., top::stride, left::stride][..., :3, :3] = quarter
        spread = torch.zeros_like(x)
        spread[..., ::stride, ::stride] = gradient
        of_input = functional.conv2d(spread, weight.flip(2, 3), padding=kernel // 2, groups=channels)
        return of_input, taps[..., :kernel, :kernel], None
