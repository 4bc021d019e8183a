"""The ROS 2 nodes: thin shells around `tracking`. Only this package imports rclpy."""
