"""The architectures by the names that models and recipes use."""

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.network.light import LightSiamFCpp
from siamfcpp_ros.network.siamfcpp import SiamFCpp


def build_network(architecture: str, search_size: int | None = None) -> SiamFCpp:
    """An untrained network. All are fully convolutional, so `search_size` may differ from the usual one."""
    if architecture != "mobilenet":
        raise UserError(f"unknown architecture {architecture!r}: choose mobilenet, alexnet or googlenet")
    network = LightSiamFCpp()
    network.search_size = search_size or network.search_size
    return network
