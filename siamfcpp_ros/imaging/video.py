"""Writes H.264 videos, which browsers and ordinary players open. OpenCV's wheels have no such encoder."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Estimate
from siamfcpp_ros.imaging.drawing import annotate
from siamfcpp_ros.imaging.frame import Frame

VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".avi")
LONGEST_SIDE = 1920


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        raise UserError(f"{path}: a video's name must end in one of {', '.join(VIDEO_SUFFIXES)}")


def video_size(width: int, height: int, longest_side: float) -> tuple[int, int]:
    """Players expect 4:2:0, whose sides are even."""
    scale = min(longest_side / max(width, height), 1)
    width, height = (max(round(side * scale) + 1, 2) // 2 * 2 for side in (width, height))
    return width, height


class VideoWriter:
    """A context manager. The first picture sets the size, up to `longest_side`; others are fitted into it."""

    def __init__(self, path: str | Path, fps: float, longest_side: int = LONGEST_SIDE) -> None:
        self.path = Path(path)
        check_video_name(self.path)
        self._rate = Fraction(min(max(fps, 0.1), 1000)).limit_denominator(1001)
        self._longest_side = longest_side
        self._stream: Any = None
        self.count = 0

    def write(self, image: Frame | np.ndarray, estimate: Estimate | None = None) -> None:
        """Add a frame, with `estimate` drawn on a copy of it."""
        picture = image.bgr() if isinstance(image, Frame) else image
        height, width = picture.shape[:2]
        if self._stream is None:
            self._open(width, height)
        canvas = np.zeros((self._stream.height, self._stream.width, 3), np.uint8)
        scale = min(canvas.shape[1] / width, canvas.shape[0] / height, 1)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        canvas[: size[1], : size[0]] = picture if scale == 1 else cv2.resize(picture, size)
        if estimate is not None:
            annotate(canvas, estimate, scale)
        frame = av.VideoFrame.from_ndarray(canvas, format="bgr24")
        frame.pts = self.count
        self._container.mux(self._stream.encode(frame))
        self.count += 1

    def close(self) -> None:
        if self._stream is not None:
            stream, self._stream = self._stream, None
            with self._container:
                self._container.mux(stream.encode())

    def _open(self, width: int, height: int) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._container = av.open(str(self.path.absolute()), "w")
        self._stream = self._container.add_stream("h264", self._rate, options={"preset": "superfast", "crf": "24"})
        self._stream.width, self._stream.height = video_size(width, height, self._longest_side)
        self._stream.pix_fmt = "yuv420p"

    def __enter__(self) -> "VideoWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
