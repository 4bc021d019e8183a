"""From a bearing to a place on the ground. No ROS."""
