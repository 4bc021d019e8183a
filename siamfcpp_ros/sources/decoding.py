"""What files and network streams share: decoding past damage, and turning PyAV's pictures into frames."""

from typing import Any

import av
import cv2

from siamfcpp_ros.imaging.frame import BgrFrame, Frame
from siamfcpp_ros.imaging.limits import MOST_PIXELS, check_sides
from siamfcpp_ros.imaging.stretch import plainly_wide

TURNS = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}


class StreamDecoder:
    """For one stream of an open container, and one thread."""

    def __init__(self, stream: Any, threads: str) -> None:
        """`threads` is SLICE or AUTO. The latter is faster, but holds back a frame for each core."""
        self._codec = stream.codec_context
        self._codec.thread_type, self._codec.options = threads, {"max_pixels": str(MOST_PIXELS)}
        # The container's word outranks the codec's, but only the codec's can change on the way.
        stated = float(stream.sample_aspect_ratio or 0)
        self._stated_aspect = stated if stated != float(self._codec.sample_aspect_ratio or 0) else 0
        self._converter = av.video.reformatter.VideoReformatter()

    def pictures(self, packet: Any) -> list[Any] | None:
        """None if the packet is damaged."""
        try:
            return self._codec.decode(packet)
        except av.FFmpegError:
            return None

    def frame(self, picture: Any) -> Frame:
        """At the picture's own size, and upright."""
        check_sides(picture.width, picture.height)
        pixels = self._converter.reformat(picture, format="bgr24", threads=1).to_ndarray()
        # A thermal camera leaves the upper 8 bits flat.
        if picture.format.components[0].bits > 8 and not plainly_wide(pixels[::16, ::16], tail=0.08):
            grey = picture.format.name.startswith("gray")
            pixels = picture.to_ndarray(format="gray16le" if grey else "bgr48le")
        turn = picture.rotation % 360
        frame = BgrFrame(cv2.rotate(pixels, TURNS[turn]) if turn in TURNS else pixels)
        aspect = self._stated_aspect or float(self._codec.sample_aspect_ratio or 1)
        frame.pixel_aspect = 1 / aspect if turn in (90, 270) else aspect
        return frame
