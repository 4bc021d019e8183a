# Where the target is now, rather than when the last frame was exposed. A number that is unknown is NaN.
# Sent at a steady rate while there is a target. When that ends, one last message is all NaN.

std_msgs/Header header     # the time that this holds for, and the image's frame_id
uint8 state                # as in Track; NO_CAMERA also when frames are too old or the tracker is silent
uint32 target_id           # as in Track

float32 azimuth            # the target from the optical axis, radians, right positive
float32 elevation          # likewise, up positive
float32 azimuth_rate       # the target's own motion, as a camera held still would see it: radians a second, right positive
float32 elevation_rate     # likewise, up positive

float32 age                # since the exposure of the last frame in which the target was seen, seconds
float32 uncertainty        # the filter's standard deviation of azimuth and of elevation, radians
bool attitude_measured     # the gimbal reports its attitude; if false, that is reckoned from the commanded rates
