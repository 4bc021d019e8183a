"""From bearings to a moving gimbal: prediction, the follower's law, MAVLink and a simulation. Nothing here needs ROS.

Angles are in radians, with yaw positive to the right and pitch positive up, as in MAVLink.
"""
