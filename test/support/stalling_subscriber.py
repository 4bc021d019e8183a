"""A reliable subscriber to the tracker's topics, for a test to freeze and kill."""

import rclpy
from sensor_msgs.msg import Image

from siamfcpp_ros.msg import Track

if __name__ == "__main__":
    rclpy.init()
    node = rclpy.create_node("listener")
    node.create_subscription(Image, "track/image", lambda _: None, 1)
    node.create_subscription(Track, "track", lambda _: print("heard", flush=True), 1)
    rclpy.spin(node)
