"""Image files, alone or as a folder."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.imaging.raw_frames import unpacked_frame
from siamfcpp_ros.sources.base import DEFAULT_FPS, Source, has_begun
from siamfcpp_ros.sources.name_times import absolute_times, name_times

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"})


class ImageFiles(Source):
    def __init__(self, paths: Sequence[Path], fps: float | None = None) -> None:
        """Without `fps`, names that are times give the stamps. Otherwise the default rate is assumed."""
        self.paths, self.length = paths, len(paths)
        times = None if fps else name_times([path.stem for path in paths])
        self.assumed_fps = not fps and times is None
        self.fps = fps or (DEFAULT_FPS if times is None else 1 / float(np.median(np.diff(times))))
        self._stamps = times or [index / self.fps for index in range(len(paths))]

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        return zip(self._stamps, map(read_image, self.paths), strict=True)

    def rows(self, start: float = 0) -> Iterator[tuple[float, Frame | None]]:
        for stamp, path in zip(self._stamps, self.paths, strict=True):
            yield stamp, read_image(path) if has_begun(stamp, start) else None


def list_images(folder: Path) -> list[Path]:
    """The images directly in `folder`: by time if their names are times, and otherwise with 2 before 10."""
    paths = sorted(filter(is_image, folder.iterdir()), key=lambda path: natural_key(path.name))
    times = absolute_times([path.stem for path in paths])
    return paths if times is None else [path for _, path in sorted(zip(times, paths, strict=True))]


def natural_key(name: str) -> tuple[list[int | str], str]:
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def read_image(path: Path) -> Frame:
    return decode_image(path.read_bytes(), str(path))


def decode_image(content: bytes, name: str) -> Frame:
    """From an image file's content. `name` is for the error."""
    try:
        picture = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error:
        picture = None
    if picture is None:
        raise UserError(f"{name} is not an image that OpenCV can read")
    if picture.dtype not in (np.uint8, np.uint16):
        raise UserError(f"{name} has {picture.dtype} pixels: save it with 8 or 16 unsigned bits")
    grey = picture.ndim == 2 and picture.itemsize == 1  # as BGR, it is cropped exactly for the paper's procedure
    return unpacked_frame(cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR) if grey else picture)


def is_image(path: Path) -> bool:
    # macOS leaves a hidden "._0001.jpg" beside each file that it copies.
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")
