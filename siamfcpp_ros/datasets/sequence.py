"""A benchmark's sequences, whatever layout they were found in."""

import fnmatch
import hashlib
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import BgrFrame, Frame
from siamfcpp_ros.sources import DEFAULT_FPS, ImageFiles, Source, VideoFile, list_images, natural_key

SAMPLE_BYTES = 1 << 16


@dataclass(frozen=True)
class Clip:
    """One sequence. `for stamp, frame in clip.open()` gives the frames that the rows of `truth` describe."""

    name: str
    truth: np.ndarray  # (frames, 4), NaN where the target is absent
    footage: Path | None = None  # a folder of images, a zip of them, or a video
    fps: float | None = None  # a video's own if None
    start: int | None = None  # the truth's first image, from 0, where the folder may hold more than the sequence
    withheld: bool = False  # a test set, of which only the first box is public
    attributes: tuple[str, ...] = ()
    size: tuple[int, int] | None = None  # where the benchmark clips boxes to the image

    def open(self) -> Source:
        if self.footage is None or not self.footage.exists():
            raise UserError(f"{self.name} has no frames" + (f": {self.footage} is missing" if self.footage else ""))
        if not self.footage.is_dir() and self.footage.suffix != ".zip":
            return VideoFile(self.footage, self.fps)
        fps = self.fps or DEFAULT_FPS
        source = ImageFiles(self._images(self.footage), fps) if self.footage.is_dir() else Zipped(self.footage, fps)
        self.check_length(source.length or 0)
        return source

    def check_length(self, frames: int) -> None:
        if not frames or (frames != len(self.truth) and not self.withheld):
            raise UserError(f"{self.name}: {frames} frames in {self.footage} for {len(self.truth)} rows of truth")

    def _images(self, folder: Path) -> list[Path]:
        images = list_images(folder)
        if self.start is None or len(images) == len(self.truth):
            return images
        # A gap would shift every later frame against its truth.
        numbers = [int(image.stem) for image in images if image.stem.isdecimal()]
        wanted = range(self.start + 1, self.start + 1 + len(self.truth))
        if missing := sorted(set(wanted) - set(numbers)):
            raise UserError(f"{self.name} is frames {wanted[0]}-{wanted[-1]} of {folder}, which lacks {missing[0]}")
        return [image for image in images if image.stem.isdecimal() and int(image.stem) in wanted]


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
                    picture = cv2.imdecode(np.frombuffer(archive.read(name), np.uint8), cv2.IMREAD_COLOR)
                except (zipfile.BadZipFile, zlib.error, cv2.error):
                    picture = None
                if picture is None:
                    raise UserError(f"{self.path} is damaged: {name} cannot be read")
                yield index / self.fps, BgrFrame(picture)


def fingerprint(clip: Clip, source: Source) -> str:
    """Of what the tracker is given. Cheap on a large data set, and unchanged by copying it: the first box, the rate,
    every file's name and size, and both ends of the first and last file."""
    files = source.paths if isinstance(source, ImageFiles) else [clip.footage or Path()]
    listing = [clip.truth[0].tolist(), float(source.fps), [(file.name, file.stat().st_size) for file in files]]
    digest = hashlib.sha256(repr(listing).encode())
    for path in (files[0], files[-1]):
        with path.open("rb") as file:
            digest.update(file.read(SAMPLE_BYTES))
            file.seek(max(0, path.stat().st_size - SAMPLE_BYTES))
            digest.update(file.read())
    return digest.hexdigest()


@dataclass(frozen=True)
class ClipSet:
    name: str
    clips: list[Clip]
    rules: str = "standard"
    submission: str | None = None  # the server whose archive a whole run is packed for

    def __iter__(self) -> Iterator[Clip]:
        return iter(self.clips)

    def only(self, patterns: Sequence[str]) -> "ClipSet":
        """The sequences that a name or a shell pattern picks; all of them if there is none."""
        picked: set[str] = set()
        for pattern in patterns:
            names = {c.name for c in self if c.name == pattern or fnmatch.fnmatchcase(c.name.lower(), pattern.lower())}
            if not names:
                raise UserError(f"{self.name} has no sequence {pattern!r}: it has {listed([c.name for c in self])}")
            picked |= names
        if len(picked) in (0, len(self.clips)):
            return self
        return replace(self, clips=[clip for clip in self if clip.name in picked], submission=None)


def listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
