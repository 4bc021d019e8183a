# What the tracker says about one target in one frame. A number that is unknown is NaN, never 0 or the last value.
# Pixels count from the image's top-left corner, x to the right and y down.

uint8 IDLE=0        # no target is selected
uint8 TRACKING=1    # the target is seen in this frame
uint8 COASTING=2    # the target is not seen surely enough to report. The box is a prediction, for at most
                    # `coast_seconds`, or until a target that was chosen on an earlier frame has caught up
uint8 LOST=3        # a target is chosen, but there is no box for it
uint8 NO_CAMERA=4   # no usable frames arrive, or the picture is frozen: the camera repeats one frame

std_msgs/Header header   # the image's; without one, the node's time and the last image's frame_id
uint8 state
uint32 target_id         # new for every start of a target, and kept when it is resumed or selected; 0 without one

float32 x                # the box's left edge, pixels
float32 y                # the box's top edge, pixels
float32 width            # pixels
float32 height           # pixels
uint32 image_width       # pixels; 0 without an image
uint32 image_height      # pixels; 0 without an image

float32 confidence       # the probability that the box is on the target, 0..1; 0 when a search ends in LOST
float32 quality          # that the box is tight, 0..1

float32 offset_x         # the box's centre from the image's centre: -1 at the left edge, 1 at the right
float32 offset_y         # likewise: -1 at the top edge, 1 at the bottom
float32 velocity_x       # of the box's centre in the image, pixels a second, right positive
float32 velocity_y       # likewise, down positive

float32 azimuth          # the box's centre from the optical axis, radians, right positive; NaN without calibration
float32 elevation        # likewise, up positive
float32 azimuth_rate     # relative to the camera, radians a second, right positive
float32 elevation_rate   # likewise, up positive

float32 latency          # from the image's arrival in the node to this message, seconds
uint64 dropped_frames    # frames that arrived and were passed over for a newer one, since the node started
uint64 sequence          # counts the messages on `track` from 0, since the node started. `tracks` repeats it
bool updated             # the tracker ran on this frame. False without an image, while the engine loads, after an
                         # engine fault, and while this target catches up
