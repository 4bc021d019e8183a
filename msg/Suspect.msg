# An object that may be the target.

float32 x             # the box's top-left corner, pixels
float32 y
float32 width
float32 height
float32 probability   # that it is the target, 0..1
