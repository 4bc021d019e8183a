"""The paper's AlexNet backbone: five unpadded convolutions with batch norm, down to stride 8."""

from torch import Tensor, nn
from torch.nn import functional

from siamfcpp_ros.network.layers import Backbone, block


class AlexNet(Backbone):
    """Reads BGR in 0..255 as it is."""

    channels = 256

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = block(nn.Conv2d(3, 96, 11, stride=2))
        self.conv2 = block(nn.Conv2d(96, 256, 5))
        self.conv3 = block(nn.Conv2d(256, 384, 3))
        self.conv4 = block(nn.Conv2d(384, 384, 3))
        self.conv5 = block(nn.Conv2d(384, self.channels, 3), relu=False)

    def stages(self) -> list[list[nn.Module]]:
        return [[each] for each in self.children()]

    def forward(self, image: Tensor) -> Tensor:
        x = functional.max_pool2d(self.conv1(image), 3, stride=2, ceil_mode=True)
        x = functional.max_pool2d(self.conv2(x), 3, stride=2, ceil_mode=True)
        return self.conv5(self.conv4(self.conv3(x)))
