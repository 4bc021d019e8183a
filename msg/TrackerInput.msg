# What the tracker was told about one frame besides its pixels and its stamp, so that a replay can tell it the same.
# It is sent only for a frame on which any of the last three fields differs from its default.

std_msgs/Header header   # the frame's
uint32 target_id         # as in Track
uint64 sequence          # of the frame's Track; with catch_up, of the next Track
bool catch_up            # the frame is a step of this target's catch-up, as listed in its TargetChoice

bool after_gap           # the tracker has not seen the camera for a while, so the target is verified first
float64 zoom 1.0         # this frame's focal length over that of the frame tracked before it
float64[] candidates     # a detector's boxes: x, y, width and height of each, in pixels from the top-left corner
