import pytest
import torch

from siamfcpp_ros.network.layers import Depthwise


@pytest.mark.parametrize(("kernel", "stride"), [(5, 1), (5, 2), (3, 2)])
@pytest.mark.parametrize("shape", [(2, 6, 8, 8), (1, 6, 3, 11)])
def test_training_finds_the_gradients_of_a_plain_convolution(shape, kernel, stride):
    torch.manual_seed(0)
    layer, x = Depthwise(6, kernel, stride), torch.randn(shape, requires_grad=True)
    weights = torch.randn_like(layer(x))
    quick, plain = (
        (y := layer.train(training)(x), *torch.autograd.grad((y * weights).sum(), (x, layer.weight)))
        for training in (True, False)
    )
    torch.testing.assert_close(quick, plain)
