"""Video files, timed by their frames' own timestamps, and read on past damage."""

import contextlib
import logging
import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import BgrFrame, Frame
from siamfcpp_ros.sources.base import DEFAULT_FPS, Source
from siamfcpp_ros.sources.deep_video import deep_pictures, needs_depth
from siamfcpp_ros.sources.ffmpeg_options import ffmpeg_options
from siamfcpp_ros.sources.timeline import LONGEST_GAP, steps, with_gaps

# OpenCV fails alike on a damaged packet and at the end, so the end is this many failures in a row.
FAILURES_AT_END = 30, 20_000  # at least and at most; between them, as many as the header says that frames are left
TICK = 0.001  # seconds, to which Matroska rounds
UNINDEXED = (".ts", ".mts", ".m2ts", ".h264", ".264", ".h265", ".265", ".hevc")  # these may start at any packet

log = logging.getLogger(__name__)


class VideoFile(Source):
    def __init__(self, path: Path, fps: float | None = None, labelled: int | None = None) -> None:
        """`fps` replaces the timestamps.

        `labelled` is the number of rows that labels for this video have. If they count the missing frames, iterating
        repeats the last picture for each of those.
        """
        self.path, self._given_fps, self._labelled = path, fps, labelled
        self._damage_seen = False
        capture = self._open()
        count, rate = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
        self._declared_fps = rate if math.isfinite(rate) and rate > 0 else DEFAULT_FPS
        self.fps = fps or self._declared_fps
        self.length = int(count) if count > 0 else None
        turned = capture.get(cv2.CAP_PROP_ORIENTATION_META) > 0  # which only OpenCV undoes
        if (first := next((capture.retrieve()[1] for _ in self._grabbed(capture)), None)) is None:
            raise UserError(f"{path} is not a video that OpenCV can read")
        self._deep = not turned and needs_depth(path, first)

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        waiting: list[float] = []
        repeat = last = None
        for stamp, frame in self.rows():
            if frame is None:
                if repeat is None:
                    repeat = bool(self._labelled) and self._labelled != sum(1 for _ in self._grabbed(self._open()))
                waiting += [stamp] * repeat
                continue
            yield from ((each, last or frame) for each in waiting)
            waiting, last = [], frame
            yield stamp, frame

    def rows(self) -> Iterator[tuple[float, Frame | None]]:
        row, lost, clock = 0, 0, 0.0
        for step, missing, picture in with_gaps(steps(self._pictures(), 1 / self._declared_fps)):
            for pixels in [*[None] * missing, picture]:
                clock += step / (missing + 1)
                regular = self._given_fps or abs(clock - row / self.fps) < min(TICK, 0.1 / self.fps)
                yield row / self.fps if regular else clock, None if pixels is None else BgrFrame(pixels)
                row, lost = row + 1, lost + (pixels is None)
        if not lost and self._damage_seen:
            log.warning("%s is damaged: without timestamps, later frames may be in the wrong rows", self.path)
        if lost:
            log.warning("%s is damaged or has gaps: %d of its %d frames are missing", self.path, lost, row)
        if self.length and row < self.length - 1 and clock < (self.length - 2) / self._declared_fps - 1 / self.fps:
            log.warning("%s ends after %d frames, though its header says %d", self.path, row, self.length)

    def _open(self) -> cv2.VideoCapture:
        # This has an AVI read by its index. Otherwise FFmpeg only counts the frames that it finds.
        with ffmpeg_options("fflags;+sortdts") if self.path.suffix.lower() == ".avi" else contextlib.nullcontext():
            # Absolute, so that FFmpeg does not take the "12:" of "12:30.mp4" for a protocol.
            return cv2.VideoCapture(str(self.path.absolute()), cv2.CAP_FFMPEG)

    def _pictures(self) -> Iterator[tuple[float, bool, np.ndarray | None]]:
        """Each with its timestamp, and whether damage came before it."""
        if self._deep:
            yield from deep_pictures(self.path)
            return
        capture = self._open()
        for count, damaged in enumerate(self._grabbed(capture)):
            self._damage_seen |= damaged and count > 0
            timestamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if damaged and not count and 0 < timestamp < LONGEST_GAP and self.path.suffix.lower() not in UNINDEXED:
                yield 0, False, None  # the first frames are lost too
            if (picture := capture.retrieve()[1]) is not None:
                yield timestamp, damaged, picture

    def _grabbed(self, capture: cv2.VideoCapture) -> Iterator[bool]:
        """Moves `capture` from frame to frame, and says of each whether damage came before it."""
        count = failures = 0
        try:
            while failures < min(max((self.length or 0) - count, 0) + FAILURES_AT_END[0], FAILURES_AT_END[1]):
                if capture.grab():
                    yield failures > 0
                    count, failures = count + 1, 0
                else:
                    failures += 1
        finally:
            capture.release()
