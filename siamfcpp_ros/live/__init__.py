"""What a running camera adds to tracking. Nothing here needs ROS."""
