"""The time that a frame costs outside the network, by its size and raw encoding."""

import functools
from collections.abc import Callable, Sequence

import av
import cv2
import numpy as np
from tqdm import tqdm

from siamfcpp_ros.evaluation.speed.stages import Clock, TimedTracker
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.synthetic import Footage
from siamfcpp_ros.tracking.encodings import decode_raw
from siamfcpp_ros.tracking.tracker import Tracker

SIZES = ((640, 480), (1280, 720), (1920, 1080), (3840, 2160))
PICTURES = 6  # of each size, played forwards and back


def _yuv(layout: str, picture: np.ndarray) -> np.ndarray:
    return av.VideoFrame.from_ndarray(picture, "bgr24").to_ndarray(format=layout)


def _rggb(picture: np.ndarray) -> np.ndarray:
    mosaic = picture[..., 1].copy()
    mosaic[0::2, 0::2], mosaic[1::2, 1::2] = picture[0::2, 0::2, 2], picture[1::2, 1::2, 0]
    return mosaic


# One of each layout. The others differ from one of these only in the order of their bytes.
ENCODERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "bgr8": lambda picture: picture,
    "rgb8": lambda picture: cv2.cvtColor(picture, cv2.COLOR_BGR2RGB),
    "bgra8": lambda picture: cv2.cvtColor(picture, cv2.COLOR_BGR2BGRA),
    "mono8": lambda picture: cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY),
    "mono16": lambda picture: cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY).astype("<u2") * 8 + 7000,
    "yuyv": functools.partial(_yuv, "yuyv422"),
    "uyvy": lambda picture: _yuv("yuyv422", picture)[..., ::-1].copy(),
    "nv12": functools.partial(_yuv, "nv12"),
    "bayer_rggb8": _rggb,
    "bayer_rggb16": lambda picture: _rggb(picture).astype("<u2") * 257,
}


def message(picture: np.ndarray, encoding: str) -> Callable[[], Frame]:
    """A function that decodes `picture`'s raw bytes, as the node does an Image's."""
    data = ENCODERS[encoding](picture)
    height, width = picture.shape[:2]
    return functools.partial(decode_raw, encoding, width, height, data.strides[0], 0, data)


def outside_network(
    tracker: Tracker, frames: int, clock: Clock, sizes: Sequence[tuple[int, int]] = SIZES
) -> dict[str, dict[str, dict[str, float]]]:
    """Percentiles by encoding and size. The target fills the same share of the picture at every size."""
    clips = {f"{width}x{height}": Footage((width, height), PICTURES) for width, height in sizes}
    pictures = {size: [clip.picture(index) for index in range(PICTURES)] for size, clip in clips.items()}
    order = [*range(PICTURES), *range(PICTURES - 2, 0, -1)]
    results = {}
    for encoding in tqdm(ENCODERS, desc="encodings", leave=False, disable=None):
        messages = {size: [message(picture, encoding) for picture in pictures[size]] for size in clips}
        timed = {size: TimedTracker(tracker, clock) for size in clips}
        for size, clip in clips.items():
            timed[size].init(messages[size][0](), clip.box(0), 0)
        for index in range(1, frames + 1):
            for size, clip in clips.items():
                timed[size].update(messages[size][order[index % len(order)]], index / clip.fps)
        results[encoding] = {size: each.stages()["outside the network"] for size, each in timed.items()}
    return results
