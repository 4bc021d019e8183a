# How the whole picture moved, and the lens that Track's bearings assume. Sent just before each Track that has an image.
# A number that is unknown is NaN.

uint8 NO_LENS=0        # nothing states the lens
uint8 PARAMETER=1      # horizontal_fov states it
uint8 REPORTED=2       # camera/field_of_view states it
uint8 CALIBRATED=3     # camera_info states it

std_msgs/Header header       # the image's
uint32 image_width           # pixels

float32 shift_x              # of the background, pixels, right positive; NaN where this frame has no measurement
float32 shift_y              # likewise, down positive
float32 shift_seconds        # the time that the shift took, which ends at this frame
float32 unchanged_seconds    # for how long the picture has stood still, but for noise; 0 if it has just moved

uint8 lens_source
float32 stated_focal_length  # from that source, pixels
float32 focal_length         # that this frame's bearings assume, pixels: the stated one or the learnt one
