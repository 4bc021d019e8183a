"""Writes H.264 videos, which browsers and ordinary players open. OpenCV's wheels have no such encoder.

A video plays up to the point where its run ended, whatever ended it: it is written in fragments that need no index.
"""

import contextlib
import io
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Estimate
from siamfcpp_ros.files.outputs import GrowingFile
from siamfcpp_ros.imaging.drawing import annotate, label
from siamfcpp_ros.imaging.frame import Frame

CONTAINERS = {".mp4": "mp4", ".mkv": "matroska", ".mov": "mov", ".avi": "avi"}
LONGEST_SIDE = 1920
TICK = Fraction(1, 90_000)
FRAGMENT_MILLISECONDS = 250
MOST_WAITING = 4  # pictures, for the encoder
X264 = {"preset": "ultrafast", "qp": "27"}  # a fixed quantiser spares the analysis, a quarter of the time
BLACK = np.zeros((1, 1, 3), np.uint8)
FRAGMENTED = "empty_moov+hybrid_fragmented"  # the file becomes an ordinary one when it is closed


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in CONTAINERS:
        raise UserError(f"{path}: a video's name must end in one of {', '.join(CONTAINERS)}")


def video_size(width: int, height: int, longest_side: float) -> tuple[int, int]:
    """Players expect 4:2:0, whose sides are even."""
    scale = min(longest_side / max(width, height), 1)
    width, height = (max(round(side * scale) + 1, 2) // 2 * 2 for side in (width, height))
    return width, height


class VideoWriter(contextlib.AbstractContextManager):
    """The first picture sets the size, up to `LONGEST_SIDE`; others are fitted into it.

    Pictures are encoded on another thread, so a later call may raise for an earlier picture.
    """

    def __init__(self, path: str | Path, fps: float, pixel_aspect: float = 0) -> None:
        """Without a `pixel_aspect`, it is that of the first frame."""
        self.path = Path(path)
        check_video_name(self.path)
        self._rate = Fraction(min(max(fps, 0.1), 1000)).limit_denominator(1001)
        self._pixel_aspect = pixel_aspect
        self._encoder: _Encoder | None = None
        self._thread = ThreadPoolExecutor(1, "encoder")
        self._waiting: deque[Future[None]] = deque()
        self._missing: list[float | None] = []  # the stamps of those before the first picture
        self.count = 0

    def write(
        self, image: Frame | np.ndarray | None, estimate: Estimate | None = None, stamp: float | None = None
    ) -> None:
        """Add a frame, with `estimate` and `stamp`, in seconds, drawn on a copy of it if there is an estimate.

        A missing frame, None, is black. If all are missing, no file is made.
        """
        if image is None and self._encoder is None:
            self._missing.append(stamp)
            return
        picture = image.bgr() if isinstance(image, Frame) else BLACK if image is None else image
        height, width = picture.shape[:2]
        if self._encoder is None:
            aspect = self._pixel_aspect or (image.pixel_aspect if isinstance(image, Frame) else 1)
            self._encoder = _Encoder(self.path, self._rate, video_size(width, height, LONGEST_SIDE), aspect)
            for earlier in self._missing:
                self.write(None, stamp=earlier)
        full_width, full_height = self._encoder.size
        scale = min(full_width / width, full_height / height, 1)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        fitted = picture if scale == 1 else cv2.resize(picture, size)
        canvas = cv2.copyMakeBorder(fitted, 0, full_height - size[1], 0, full_width - size[0], cv2.BORDER_CONSTANT)
        if estimate is not None and image is not None:
            annotate(canvas, estimate, scale)
        if estimate is not None and stamp is not None:
            label(canvas, f"{stamp:.2f} s", line=1)
        seconds = self.count / self._rate if stamp is None else stamp
        self._waiting.append(self._thread.submit(self._encoder.add, canvas, float(seconds)))
        self.count += 1
        while self._waiting and (self._waiting[0].done() or len(self._waiting) > MOST_WAITING):
            self._waiting.popleft().result()

    def close(self) -> None:
        encoder, self._encoder = self._encoder, None
        if encoder is not None:
            self._waiting.append(self._thread.submit(encoder.close))
        self._thread.shutdown()
        while self._waiting:
            self._waiting.popleft().result()

    def __exit__(self, *_: object) -> None:
        self.close()


class _Encoder:
    def __init__(self, path: Path, rate: Fraction, size: tuple[int, int], pixel_aspect: float) -> None:
        self.size, self._file, self._last = size, _MuxedFile(path), -1
        kind, options = CONTAINERS[path.suffix.lower()], {"flush_packets": "1"}
        if kind in ("mp4", "mov"):
            options |= {"movflags": FRAGMENTED, "frag_duration": str(1000 * FRAGMENT_MILLISECONDS)}
        elif kind == "matroska":
            options["cluster_time_limit"] = str(FRAGMENT_MILLISECONDS)
        self._container: Any = av.open(self._file, "w", kind, container_options=options)
        self._stream = self._container.add_stream("h264", rate, options=X264)
        codec = self._stream.codec_context
        codec.width, codec.height = size
        codec.pix_fmt, codec.sample_aspect_ratio = "yuv420p", Fraction(pixel_aspect).limit_denominator(1000)
        self._period = round(1 / rate / TICK)
        self._constant = kind == "avi"  # which has no timestamps
        codec.time_base = 1 / rate if self._constant else TICK
        codec.thread_type = "FRAME"

    def add(self, picture: np.ndarray, seconds: float) -> None:
        # OpenCV converts several times as fast as FFmpeg does.
        planes: Any = cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_I420)
        frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
        if self._constant:
            frame.pts = self._last + 1
        elif self._last < 0:
            frame.pts, self._origin = 0, seconds
        else:  # a millisecond apart at least, to which Matroska rounds
            frame.pts = max(round((seconds - self._origin) / TICK), self._last + 90)
        self._last = frame.pts
        self._mux(frame)

    def close(self) -> None:
        with contextlib.closing(self._file.disk):
            with self._container:
                self._mux(None)
            self._file.finish()

    def _mux(self, frame: Any) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = 1 if self._constant else self._period
            self._container.mux(packet)
            self._file.commit()


class _MuxedFile:
    """Stands between FFmpeg and the disk, since FFmpeg may crash when a write fails.

    Only whole fragments reach the disk. Changes to earlier bytes wait for the end, as they point to the final index.
    """

    def __init__(self, path: Path) -> None:
        self.disk = GrowingFile(path)
        self._position = 0
        self._new = io.BytesIO()
        self._changes: list[tuple[int, bytes]] = []

    def write(self, data: bytes) -> int:
        old = min(max(self.disk.size - self._position, 0), len(data))
        if old:
            self._changes.append((self._position, data[:old]))
        if old < len(data):
            self._new.seek(self._position + old - self.disk.size)
            self._new.write(data[old:])
        self._position += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.disk.size + len(self._new.getvalue()))[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def commit(self) -> None:
        content, self._new = self._new.getvalue(), io.BytesIO()
        self.disk.append(content)

    def finish(self) -> None:
        self.commit()
        for position, data in self._changes:
            self.disk.change(position, data)
