# What is known of the selected target while it is not seen. It is sent for each such frame, and for no other.

std_msgs/Header header   # the image's
uint32 target_id         # as in Track

float32 last_x           # the box in which it was last seen, pixels. It has been moved with the background since,
float32 last_y           # so it may lie outside the image
float32 last_width
float32 last_height
float32 unseen           # seconds since then

Suspect[<=5] suspects    # the likeliest first, as the overlay numbers them
