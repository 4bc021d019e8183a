"""Reads a video of more than 8 bits with PyAV. OpenCV keeps only the upper 8, which a thermal camera leaves flat."""

import importlib.util
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from siamfcpp_ros.errors import require
from siamfcpp_ros.imaging.stretch import plainly_wide


def needs_depth(path: Path, first_picture: np.ndarray) -> bool:
    """Whether the video has more bits than OpenCV gave of `first_picture`, and too little contrast without them."""
    if plainly_wide(first_picture[::8, ::8], tail=0.08) or importlib.util.find_spec("av") is None:
        return False
    av = require("av", "reading a deep video")
    try:
        with av.open(str(path.absolute())) as container:
            form = container.streams.video[0].codec_context.format
            return form is not None and form.components[0].bits > 8
    except av.FFmpegError:
        return False


def deep_pictures(path: Path) -> Iterator[tuple[float, bool, np.ndarray]]:
    """Each picture's timestamp, whether damage came before it, and its 16-bit grey or BGR pixels."""
    av, damaged = require("av", "reading a deep video"), False
    with av.open(str(path.absolute())) as container:
        stream = container.streams.video[0]
        for packet in container.demux(stream):
            try:
                pictures = packet.decode()
            except av.FFmpegError:
                pictures, damaged = [], True
            for picture in pictures:
                grey = picture.format.name.startswith("gray")
                pixels = picture.to_ndarray(format="gray16le" if grey else "rgb48le")
                timestamp = float(((picture.pts or 0) - (stream.start_time or 0)) * stream.time_base)
                yield timestamp, damaged, pixels if grey else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
                damaged = False
