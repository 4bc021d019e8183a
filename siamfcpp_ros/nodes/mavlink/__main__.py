from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.nodes.mavlink.node import MavlinkNode

run(MavlinkNode)
