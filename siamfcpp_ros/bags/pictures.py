"""A bag's frames as videos and thumbnails."""

from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.bags.index import as_overview
from siamfcpp_ros.estimate import Estimate
from siamfcpp_ros.imaging.drawing import STATE_COLOURS, annotated, close_up, scaled_size
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.imaging.video import VideoWriter

THUMBNAIL_SIDE = 384


def write_video(path: Path, flight: Flight, rows: np.ndarray | None) -> bool:
    """One picture for each of the bag's frames, with its row drawn on it. A malformed frame is black.

    Without rows it is for labelling, and has a constant rate, so that every tool numbers its frames as the bag does.
    False if no frame can be read, in which case nothing is written.
    """
    count, times = len(flight.images), flight.frame_times
    frames = tqdm(flight.frames(np.arange(count)), path.name, count, unit=" frames", disable=None, leave=False)
    with VideoWriter(path, flight.fps) as video:
        for number, frame in enumerate(frames):
            if rows is None:
                video.write(frame)
            else:
                video.write(frame, as_overview(rows[number]), times[number])
    return video.count > 0


def thumbnail(frame: Frame, estimate: Estimate) -> np.ndarray:
    """With a close-up of the box in the bottom corner farther from it, since targets are small from the air."""
    size = scaled_size(frame, THUMBNAIL_SIDE / max(frame.width, frame.height))
    picture = annotated(frame, estimate, size)
    if np.isfinite(estimate.box).all() and (side := min(size) // 3):
        left = 0 if estimate.box.centre[0] > frame.width / 2 else size[0] - side
        picture[-side:, left : left + side] = close_up(frame, estimate.box, side)
        cv2.rectangle(picture, (left, size[1] - side, side, side), STATE_COLOURS[estimate.state], 1)
    return picture
