"""Parts that the backbones and heads share."""

import itertools
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight

IMAGENET_MEAN = 123.675, 116.28, 103.53
IMAGENET_DEVIATION = 58.395, 57.12, 57.375


class Chain(nn.Sequential):
    """Layers in turn, under the names that published checkpoints use. A `residual` chain adds its input."""

    def __init__(self, residual: bool = False, /, **layers: nn.Module | None) -> None:
        super().__init__(OrderedDict((name, layer) for name, layer in layers.items() if layer is not None))
        self.residual = residual

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x) if self.residual else super().forward(x)


def block(conv: nn.Conv2d, *, norm: bool = True, relu: bool = True, eps: float = 1e-5, residual: bool = False) -> Chain:
    bn = nn.BatchNorm2d(conv.out_channels, eps) if norm else None
    return Chain(residual, conv=conv, bn=bn, relu=nn.ReLU() if relu else None)


def pointwise(inputs: int, outputs: int, *, relu: bool = True) -> Chain:
    return block(nn.Conv2d(inputs, outputs, 1, bias=False), relu=relu)


def refining(channels: int) -> Chain:
    return block(nn.Conv2d(channels, channels, 3, padding=1, bias=False), residual=True)


class Backbone(nn.Module):
    """Maps BGR images (N, 3, H, W) in 0..255 to `channels` feature maps."""

    channels: int

    def __init__(self, mean: Sequence[float] = IMAGENET_MEAN, deviation: Sequence[float] = IMAGENET_DEVIATION) -> None:
        super().__init__()
        # A list of indices would be uploaded in every pass, which a CUDA graph cannot hold.
        self.rgb = constant([2, 1, 0])
        self.mean = constant(torch.tensor(mean).view(1, 3, 1, 1))
        self.gain = constant(1 / torch.tensor(deviation).view(1, 3, 1, 1))

    def normalised_rgb(self, image: Tensor) -> Tensor:
        return (image.index_select(1, self.rgb) - self.mean) * self.gain

    def stages(self) -> list[list[nn.Module]]:
        """The pretrained modules from input to output, in the groups that a recipe freezes."""
        raise NotImplementedError

    def pretrained(self) -> nn.Module:
        return nn.ModuleList(part for stage in self.stages() for part in stage)


def constant(value: Tensor | list) -> Tensor:
    """Moves with its module, and is left out of the module's saved weights."""
    return nn.Buffer(torch.as_tensor(value), persistent=False)


def depthwise_correlation(features: Tensor, kernel: Tensor, padding: int = 0) -> Tensor:
    """Slide each sample's kernel over its own features, channel by channel."""
    batch, channels, height, width = map(int, features.shape)
    kernels = kernel.reshape(batch * channels, 1, *map(int, kernel.shape[2:]))
    flat = features.reshape(1, batch * channels, height, width)
    response = functional.conv2d(flat, kernels, padding=padding, groups=batch * channels)
    return response.reshape(batch, channels, *map(int, response.shape[2:]))


class Depthwise(nn.Conv2d):
    """On a CPU, torch has fast gradients only for 3x3 at stride 1. Others take it up to forty times as long."""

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
