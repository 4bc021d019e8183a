# What the predictor or the follower has learnt about the camera, from the picture's motion against the gimbal's.
# Sent five times a second, and at once when the picture freezes. A number that is unknown is NaN.

std_msgs/Header header   # the newest image's

float32 delay            # an image's stamp minus gimbal/attitude's stamp for the moment of its exposure, seconds
float32 focal_length     # pixels
float32 zoom             # focal_length over the stated one; NaN also where none is stated
uint8 lens_source        # what stated that one, as in PictureMotion
bool frozen              # the picture stands still although the gimbal's reports show a turn
