# The overlay that the tracker node sends as H.264 over RTP. It shows the camera's whole frame.

string host        # where it is sent, by UDP
uint16 port
uint16 width       # pixels
uint16 height      # pixels
float32 rate       # frames a second
uint32 bit_rate    # bits a second
