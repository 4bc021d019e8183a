import pytest
import torch

from siamfcpp_ros.network.wide_depthwise import WideDepthwise


@pytest.mark.parametrize("shape", [(2, 6, 8, 8), (1, 6, 3, 11)])
def test_training_finds_the_gradients_of_a_plain_convolution(shape):
    torch.manual_seed(0)
    layer, x, weights = WideDepthwise(6), torch.randn(shape, requires_grad=True), torch.randn(shape)
    quick, plain = (
        (y := layer.train(training)(x), *torch.autograd.grad((y * weights).sum(), (x, layer.weight)))
        for training in (True, False)
    )
    torch.testing.assert_close(quick, plain)
