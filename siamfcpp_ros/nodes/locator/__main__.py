from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.nodes.locator.node import LocatorNode

run(LocatorNode)
