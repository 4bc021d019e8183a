"""The CPU time that a raw message costs outside the network, from its bytes to the estimate, by its size and encoding.

usage: python -m benchmarks.encodings

The target fills the same share of the picture at every size. Only the crops are converted, so the time depends little
on the size. Most of it is cache misses.
"""

import functools
import time
from collections.abc import Callable
from typing import Any

import av
import click
import cv2
import numpy as np

from siamfcpp_ros.cli.options import TrackerOptions, tracker_options
from siamfcpp_ros.evaluation.speed import PASSES, summary, timed_copy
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


def outside_network(like: Tracker, clip: Footage, encoding: str, frames: int) -> dict[str, float]:
    messages = [message(clip.picture(index), encoding) for index in range(PICTURES)]
    order, seconds = [*range(PICTURES), *range(PICTURES - 2, 0, -1)], [0.0]

    def left_out(function: Callable[..., Any], *arguments: Any) -> Any:
        seconds[-1] += time.process_time()
        result = function(*arguments)
        seconds[-1] -= time.process_time()
        return result

    tracker = Tracker(engine=timed_copy(like.engine, left_out, *PASSES), plain=like.plain)
    tracker.settings = like.settings
    tracker.init(messages[0](), clip.box(0), 0)
    for index in range(1, frames + 1):
        seconds.append(-time.process_time())
        tracker.update(messages[order[index % len(order)]](), index / clip.fps)
        seconds[-1] += time.process_time()
    return summary(seconds[1:])


@click.command(help=__doc__)
@click.option("--frames", type=click.IntRange(10), default=60, help="For each size and encoding.")
@tracker_options
def main(make_tracker: TrackerOptions, frames: int) -> None:
    cv2.setNumThreads(make_tracker.threads)
    tracker, clips = make_tracker(), [Footage(size, PICTURES) for size in SIZES]
    sizes = "".join(f"{width}x{height}".rjust(14) for width, height in SIZES)
    click.echo(f"{'ms, p50 (p99)':<14}{sizes}   slowest / fastest")
    for encoding in ENCODERS:
        rows = [outside_network(tracker, clip, encoding, frames) for clip in clips]
        cells = "".join("{p50_ms:.2f} ({p99_ms:.2f})".format(**row).rjust(14) for row in rows)
        medians = [row["p50_ms"] for row in rows]
        click.echo(f"{encoding:<14}{cells}   {max(medians) / min(medians):.2f}")


if __name__ == "__main__":
    main()
