"""A data set's sequences and their frames, whatever layout they were found in."""

import contextlib
import fnmatch
import hashlib
import itertools
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from siamfcpp_ros.datasets.labels import listed
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.sources import DEFAULT_FPS, ImageFiles, Source, VideoFile, list_images, natural_key
from siamfcpp_ros.sources.images import decode_image

SAMPLE_BYTES = 1 << 16


@contextlib.contextmanager
def opened_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise UserError(f"{path} is damaged: {error}") from error


class Zipped(Source):
    """JPEGs in a zip file, as TrackingNet comes."""

    def __init__(self, path: Path, fps: float) -> None:
        with opened_zip(path) as archive:
            names = [name for name in archive.namelist() if PurePosixPath(name).match("[!.]*.jpg")]
        self.path, self.fps, self._names, self.length = path, fps, sorted(names, key=natural_key), len(names)

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        with opened_zip(self.path) as archive:
            for index, name in enumerate(self._names):
                yield index / self.fps, decode_image(archive.read(name), f"{name} in {self.path}")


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


@dataclass(frozen=True)
class Clip:
    """One sequence. `for stamp, frame in clip.open()` gives the frames that the rows of `truth` describe."""

    name: str
    truth: np.ndarray  # (frames, 4), NaN where the target is absent
    footage: Path | None = None  # a folder of images, a zip of them, or a video
    fps: float | None = None  # the frames' own times are used if None
    start: int | None = None  # the truth's first image, from 0, where the folder may hold more than the sequence
    withheld: bool = False  # a test set, of which only the first box is public
    attributes: tuple[str, ...] = ()
    size: tuple[int, int] | None = None  # where the benchmark clips boxes to the image
    labels: Path | None = None  # the file that the truth came from, unless it is a benchmark's
    span: range | None = None  # the footage's frames that the truth covers, where the labels number them
    labelled: np.ndarray | None = None  # the only rows that may be scored, where some frames have no label
    numbers: np.ndarray | None = None  # the labels' own frame numbers, where rows are matched by their place
    images: tuple[tuple[int, Path | bytes], ...] = ()  # the numbered frames, where an index lists them
    video: str = ""  # names the footage, where several clips share it
    category: str = ""
    counted: int | None = None  # with a span: the frames of the whole video, if the labels tell

    @property
    def _counted(self) -> int | None:
        """Shows whether the labels count the frames that a damaged video has lost."""
        return self.counted if self.span or self.withheld else len(self.truth)

    @property
    def scored_rows(self) -> np.ndarray:
        return np.arange(len(self.truth)) if self.labelled is None else self.labelled

    @property
    def frame_numbers(self) -> Sequence[int]:
        """Each row's frame in the video."""
        if self.images:
            return [number for number, _ in self.images]
        first = (self.start or 0) + (self.span.start if self.span else 0)
        return range(first, first + len(self.truth))

    def part(self, first: int, stop: int) -> "Clip":
        """Only these rows."""
        rows = self.scored_rows[(self.scored_rows >= first) & (self.scored_rows < stop)] - first
        part = replace(self, truth=self.truth[first:stop], labelled=rows, numbers=None, images=self.images[first:stop])
        if self.start is not None and self.footage and len(list_images(self.footage)) != len(self.truth):
            return replace(part, start=self.start + first)
        return replace(part, start=None, counted=self._counted, span=(self.span or range(len(self.truth)))[first:stop])

    def open(self) -> Source:
        if self.images:
            return NumberedImages(self.images, self.fps)
        if self.footage is None or not self.footage.exists():
            raise UserError(f"{self.name} has no frames" + (f": {self.footage} is missing" if self.footage else ""))
        source: Source
        if self.footage.is_dir():
            source = ImageFiles(self._images(self.footage), self.fps)
        elif self.footage.suffix == ".zip":
            source = Zipped(self.footage, self.fps or DEFAULT_FPS)
        else:
            source = VideoFile(self.footage, self.fps, self._counted)
        if self.span and not isinstance(source, ImageFiles):
            source = Excerpt(source, self.span)
        if not isinstance(source, VideoFile):  # whose header may only estimate its length
            self.check_length(source.length or 0)
        return source

    def numbered_rows(self) -> np.ndarray | None:
        """The rows of the whole video, with its missing frames, that the labels number. None without a video."""
        if self.images or self.footage is None or not self.footage.is_file() or self.footage.suffix == ".zip":
            return None
        return np.flatnonzero(VideoFile(self.footage, self.fps, self._counted).iterated_rows())

    def check_length(self, frames: int) -> None:
        if not frames or (frames != len(self.truth) and not self.withheld):
            after = f" from frame {self.span.start}" if self.span and self.span.start else ""
            cause = f"{frames} frames in {self.footage}{after} for {len(self.truth)} rows of truth"
            raise UserError(f"{self.name}: {cause}")

    def _images(self, folder: Path) -> list[Path]:
        images = list_images(folder)
        if self.span:
            return images[self.span.start : self.span.stop]
        if self.start is None or len(images) == len(self.truth):
            return images
        # A gap would shift every later frame against its truth.
        numbers = [int(image.stem) for image in images if image.stem.isdecimal()]
        wanted = range(self.start + 1, self.start + 1 + len(self.truth))
        if missing := sorted(set(wanted) - set(numbers)):
            raise UserError(f"{self.name} is frames {wanted[0]}-{wanted[-1]} of {folder}, which lacks {missing[0]}")
        return [image for image in images if image.stem.isdecimal() and int(image.stem) in wanted]


def fingerprint(clip: Clip, source: Source) -> str:
    """Of what the tracker is given. Cheap on a large data set, and unchanged by copying it: the first box, the rate,
    every file's name and size, and both ends of the first and last file."""
    if clip.images:
        contents = [each if isinstance(each, bytes) else each.read_bytes() for _, each in clip.images]
        given = repr([clip.truth[0].tolist(), source.fps, clip.frame_numbers]).encode()
        return hashlib.sha256(b"".join([given, *contents])).hexdigest()
    files = source.paths if isinstance(source, ImageFiles) else [clip.footage or Path()]
    listing = [clip.truth[0].tolist(), float(source.fps), [(file.name, file.stat().st_size) for file in files]]
    digest = hashlib.sha256(repr(listing + ([clip.span] if clip.span else [])).encode())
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

    @property
    def files(self) -> list[Path | None]:
        return [path for clip in self for path in (clip.labels, clip.footage)]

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
