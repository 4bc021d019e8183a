"""A simulated gimbal camera, and trials of the whole loop."""
