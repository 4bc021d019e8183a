"""What is known of the camera: its lens, a frozen picture, and its delay and zoom."""
