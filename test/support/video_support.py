"""Encodes pictures as the packets of a camera's stream."""

from fractions import Fraction

import av


def packets(pictures, codec="h264", b_frames=0, key_every=10, pixels="yuv420p", quality=12, slices=1):
    """(the picture's number, the packet's bytes), in the order of sending."""
    coder = av.CodecContext.create({"h264": "libx264", "h265": "libx265"}[codec], "w")
    coder.height, coder.width = pictures[0].shape[:2]
    coder.pix_fmt, coder.time_base, coder.thread_count = pixels, Fraction(1, 20), 1
    own = f"bframes={b_frames}:b-adapt=0:keyint={key_every}:scenecut=0:repeat-headers=1:slices={slices}"
    quiet = ":log-level=none:pools=1:wpp=1:ctu=16" if codec == "h265" else ""
    coder.options = {"preset": "ultrafast", "crf": str(quality), f"x{codec[1:]}-params": own + quiet}
    frames = [av.VideoFrame.from_ndarray(each, "bgr24" if each.itemsize == 1 else "rgb48le") for each in pictures]
    for number, frame in enumerate(frames):
        frame.pts = number
    return [(packet.pts, bytes(packet)) for frame in [*frames, None] for packet in coder.encode(frame)]
