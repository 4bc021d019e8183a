"""Parts that the backbones and heads share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from siamfcpp_ros.network.depthwise import Depthwise

IMAGENET_MEAN = 123.675, 116.28, 103.53
IMAGENET_DEVIATION = 58.395, 57.12, 57.375


class ConvBlock(nn.Module):
    """Convolution, batch norm and ReLU, under the names that published checkpoints use."""

    def __init__(self, conv: nn.Conv2d, *, norm: bool = True, relu: bool = True, eps: float = 1e-5) -> None:
        super().__init__()
        self.conv = conv
        self.bn = nn.BatchNorm2d(conv.out_channels, eps) if norm else nn.Identity()
        self.relu = relu

    @classmethod
    def pointwise(cls, inputs: int, outputs: int, *, relu: bool = True) -> "ConvBlock":
        return cls(nn.Conv2d(inputs, outputs, 1, bias=False), relu=relu)

    @classmethod
    def depthwise(cls, channels: int, kernel: int, stride: int = 1, *, relu: bool = True) -> "ConvBlock":
        return cls(Depthwise(channels, kernel, stride), relu=relu)

    def forward(self, x: Tensor) -> Tensor:
        x = self.bn(self.conv(x))
        return torch.relu(x) if self.relu else x


class Backbone(nn.Module):
    """Maps BGR images (N, 3, H, W) in 0..255 to `channels` feature maps."""

    channels: int
    mean: Tensor
    gain: Tensor
    rgb: Tensor

    def __init__(self, mean: Sequence[float] = (0, 0, 0), deviation: Sequence[float] = (1, 1, 1)) -> None:
        super().__init__()
        # A list of indices would be uploaded in every pass, which a CUDA graph cannot hold.
        self.register_buffer("rgb", torch.tensor([2, 1, 0]), persistent=False)
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("gain", 1 / torch.tensor(deviation).view(1, 3, 1, 1), persistent=False)

    def normalised_rgb(self, image: Tensor) -> Tensor:
        return (image.index_select(1, self.rgb) - self.mean) * self.gain

    def stages(self) -> list[list[nn.Module]]:
        """The pretrained modules from input to output, in the groups that a recipe freezes."""
        raise NotImplementedError


def depthwise_correlation(features: Tensor, kernel: Tensor, padding: int = 0) -> Tensor:
    """Slide each sample's kernel over its own features, channel by channel."""
    batch, channels, height, width = (int(side) for side in features.shape)
    response = functional.conv2d(
        features.reshape(1, batch * channels, height, width),
        kernel.reshape(batch * channels, 1, int(kernel.shape[2]), int(kernel.shape[3])),
        padding=padding,
        groups=batch * channels,
    )
    return response.reshape(batch, channels, int(response.shape[2]), int(response.shape[3]))
