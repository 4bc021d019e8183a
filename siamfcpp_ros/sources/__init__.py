"""Where frames come from outside ROS: a video, a folder of images or a camera."""

import logging
import math
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import BgrFrame, Frame
from siamfcpp_ros.imaging.raw_frames import Mono16Frame

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"})
DEFAULT_FPS = 30.0

log = logging.getLogger(__name__)


class Source(ABC):
    """Yields (stamp in seconds, frame). Each iteration starts from the beginning."""

    fps: float
    length: int | None  # None if unknown; a video's is what its header says
    live = False

    @abstractmethod
    def __iter__(self) -> Iterator[tuple[float, Frame]]: ...


class ImageFiles(Source):
    def __init__(self, paths: Sequence[Path], fps: float = DEFAULT_FPS) -> None:
        self.paths, self.fps, self.length = paths, fps, len(paths)

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        for index, path in enumerate(self.paths):
            yield index / self.fps, read_image(path)


class VideoFile(Source):
    def __init__(self, path: Path, fps: float | None = None) -> None:
        self.path = path
        capture = self._open()
        count = capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self.fps = fps or _rate(capture)
        self.length = int(count) if count > 0 else None
        readable = capture.grab()
        capture.release()
        if not readable:
            raise UserError(f"{path} is not a video that OpenCV can read")

    def _open(self) -> cv2.VideoCapture:
        # Absolute, so that FFmpeg does not take the "12:" of "12:30.mp4" for a protocol.
        return cv2.VideoCapture(str(self.path.absolute()), cv2.CAP_FFMPEG)

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        count = 0
        for count, picture in enumerate(_pictures(self._open()), 1):
            yield (count - 1) / self.fps, BgrFrame(picture)
        if self.length and count < self.length - 1:  # some containers only estimate their length
            log.warning("%s ends after %d frames, though its header says %d", self.path, count, self.length)


class Camera(Source):
    live = True
    length = None

    def __init__(self, device: int | str) -> None:
        self._device = device
        capture = self._open()
        self.fps = _rate(capture)
        capture.release()

    def _open(self) -> cv2.VideoCapture:
        capture = cv2.VideoCapture(self._device)
        if not capture.isOpened():
            raise UserError(f"cannot open camera {self._device}: is it connected, readable and not in use?")
        capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)  # a queued frame is a late one
        return capture

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        start = time.monotonic()
        for picture in _pictures(self._open()):
            yield time.monotonic() - start, BgrFrame(picture)
        raise UserError(f"camera {self._device} stopped sending frames")


def open_source(name: str | Path, fps: float | None = None) -> Source:
    """A video, a folder of images, or a camera's number or device. `fps` overrides a folder's or a video's rate."""
    path = Path(name).expanduser()
    if path.is_dir():
        if not (paths := list_images(path)):
            raise UserError(f"{path} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
        return ImageFiles(paths, fps or DEFAULT_FPS)
    if path.is_file():
        return ImageFiles([path], fps or DEFAULT_FPS) if _is_image(path) else VideoFile(path, fps)
    if path.is_char_device():
        return Camera(str(path))
    if str(name).isdecimal():
        return Camera(int(str(name)))
    raise UserError(f"{name} does not exist: expected a video, a folder of images or a camera")


def list_images(folder: Path) -> list[Path]:
    """The images directly in `folder`, with 2 before 10."""
    return sorted(filter(_is_image, folder.iterdir()), key=lambda path: natural_key(path.name))


def natural_key(name: str) -> tuple[list[int | str], str]:
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def read_image(path: Path) -> Frame:
    content = np.fromfile(path, np.uint8)
    try:
        picture = cv2.imdecode(content, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error:
        picture = None
    if picture is None:
        raise UserError(f"{path} is not an image that OpenCV can read")
    if picture.dtype == np.uint16:  # stretched as in the node: a thermal image's upper bytes are all but flat
        return Mono16Frame(picture) if picture.ndim == 2 else BgrFrame(cv2.convertScaleAbs(picture, alpha=1 / 257))
    if picture.dtype != np.uint8:
        raise UserError(f"{path} has {picture.dtype} pixels: save it with 8 or 16 unsigned bits")
    return BgrFrame(picture if picture.ndim == 3 else cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR))


def _is_image(path: Path) -> bool:
    # macOS leaves a hidden "._0001.jpg" beside each file that it copies.
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def _rate(capture: cv2.VideoCapture) -> float:
    rate = capture.get(cv2.CAP_PROP_FPS)
    return rate if math.isfinite(rate) and rate > 0 else DEFAULT_FPS


def _pictures(capture: cv2.VideoCapture) -> Iterator[np.ndarray]:
    try:
        while (result := capture.read())[0]:
            yield result[1]
    finally:
        capture.release()
