"""The architectures by the names that models and recipes use."""

from collections.abc import Callable

import torch

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.network.light import LightSiamFCpp
from siamfcpp_ros.network.light_backbones import EfficientNet, MobileNet
from siamfcpp_ros.network.paper import AlexNet, GoogLeNet, PaperSiamFCpp
from siamfcpp_ros.network.siamfcpp import TEMPLATE_SIZE, SiamFCpp

ARCHITECTURES: dict[str, Callable[[], SiamFCpp]] = {
    "efficientnet": lambda: LightSiamFCpp(EfficientNet()),
    "mobilenet": lambda: LightSiamFCpp(MobileNet()),
    "efficientnet-id": lambda: LightSiamFCpp(EfficientNet(), identity=True),
    "mobilenet-id": lambda: LightSiamFCpp(MobileNet(patches=True), identity=True, slim=True),
    "alexnet": lambda: PaperSiamFCpp(AlexNet(), tower_norms=(False, False, True)),
    "googlenet": lambda: PaperSiamFCpp(GoogLeNet(), tower_norms=(False, False)),
}


def build_network(architecture: str, search_size: int | None = None) -> SiamFCpp:
    """An untrained network. All are fully convolutional, so `search_size` may differ from the usual one."""
    if architecture not in ARCHITECTURES:
        raise UserError(f"unknown architecture {architecture!r}: choose one of {', '.join(ARCHITECTURES)}")
    network = ARCHITECTURES[architecture]()
    network.search_size = search_size or network.search_size
    return network


@torch.no_grad()
def check_search_size(architecture: str, size: int) -> None:
    network = build_network(architecture, size).eval()
    try:
        network(torch.zeros(1, 3, size, size), network.embed(torch.zeros(1, 4, TEMPLATE_SIZE, TEMPLATE_SIZE)))
    except RuntimeError as error:
        raise UserError(
            f"a search size of {size} does not fit {architecture}: take one less than a multiple of 16, from 175 up"
        ) from error
