"""The sources of frames that only data sets have."""

import itertools
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.sources import DEFAULT_FPS, Source, natural_key
from siamfcpp_ros.sources.images import decode_image


class Zipped(Source):
    """JPEGs in a zip file, as TrackingNet comes."""

    def __init__(self, path: Path, fps: float) -> None:
        self.path, self.fps = path, fps
        try:
            with zipfile.ZipFile(path) as archive:
                names = [name for name in archive.namelist() if PurePosixPath(name).match("[!.]*.jpg")]
        except zipfile.BadZipFile as error:
            raise UserError(f"{path} is damaged: {error}") from error
        self._names, self.length = sorted(names, key=natural_key), len(names)

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        with zipfile.ZipFile(self.path) as archive:
            for index, name in enumerate(self._names):
                try:
                    content = archive.read(name)
                except (zipfile.BadZipFile, zlib.error) as error:
                    raise UserError(f"{self.path} is damaged: {name} cannot be read") from error
                yield index / self.fps, decode_image(content, f"{name} in {self.path}")


class NumberedImages(Source):
    """Some of a video's frames, by their numbers in it. Each is a file, or the content of one."""

    def __init__(self, images: Sequence[tuple[int, Path | bytes]], fps: float | None) -> None:
        self.images, self.length = images, len(images)
        self.fps, self.assumed_fps = fps or DEFAULT_FPS, fps is None

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        for number, image in self.images:
            content, name = (image.read_bytes(), str(image)) if isinstance(image, Path) else (image, f"frame {number}")
            yield (number - self.images[0][0]) / self.fps, decode_image(content, name)


class Excerpt(Source):
    """A stretch of a source that can only be read from its beginning."""

    def __init__(self, whole: Source, span: range) -> None:
        self._whole, self._span, self.fps, self.length = whole, span, whole.fps, len(span)

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        return itertools.islice(self._whole, self._span.start, self._span.stop)
