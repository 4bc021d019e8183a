"""From bearings to a moving gimbal: prediction and the control law."""
