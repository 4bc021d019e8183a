from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.nodes.tracker.node import TrackerNode

run(TrackerNode, publishes_images=True)
