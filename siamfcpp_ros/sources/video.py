"""Video files, timed by their frames' own timestamps, and read on past damage."""

import functools
import itertools
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import av

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.sources.base import DEFAULT_FPS, Source, has_begun
from siamfcpp_ros.sources.decoding import StreamDecoder
from siamfcpp_ros.sources.timeline import LONGEST_GAP, Timed, steps, with_gaps

MOST_FAILURES = 20_000  # unreadable packets, after which the file has ended
TELLING_PACKETS = 30  # which show what is a video, and what a cover picture
TICK = 0.001  # seconds, to which Matroska rounds
UNINDEXED = "mpegts", "h264", "hevc"  # these may start at any packet
SEEKABLE = "mov", "matroska"  # in others FFmpeg may overshoot, so their packets are read through

log = logging.getLogger(__name__)


class VideoFile(Source):
    def __init__(self, path: Path, fps: float | None = None, labelled: int | None = None) -> None:
        """`fps` replaces the timestamps.

        `labelled` is the number of rows that labels for this video have. If they count the missing frames, iterating
        repeats the last picture for each of those.
        """
        self.path, self._given_fps, self._labelled = path, fps, labelled
        self._damage_seen = False
        with self._open() as container:
            videos = [each for each in container.streams.video if each.codec_context]
            if len(videos) > 1:
                counts = Counter(each.stream for each in itertools.islice(_packets(container, videos), TELLING_PACKETS))
                videos.sort(key=lambda each: counts[each] <= 2)  # an empty packet ends each stream
            if not videos:
                raise UserError(f"{path} is not a video: it holds no pictures that can be read")
            stream, bare = videos[0], container.format.name in UNINDEXED[1:]
            self._stream_index, self._origin, self._tick = stream.index, stream.start_time or 0, float(stream.time_base)
            self._declared_fps = float((not bare and stream.average_rate) or stream.guessed_rate or DEFAULT_FPS)
            seconds = (stream.duration or 0) * self._tick or (container.duration or 0) / av.time_base
            self.length = stream.frames or round(seconds * self._declared_fps) or None
            # An AVI has only the times of decoding, which B-frames put in another order.
            self._by_dts = container.format.name == "avi" and stream.codec_context.has_b_frames
        self.fps = fps or self._declared_fps
        if (first := next(self._pictures(threads="SLICE"), None)) is None:
            raise UserError(f"{path} is not a video: it holds no pictures that can be read")
        self._first_pts = first[2][1].pts if first[2] and not self._by_dts else None

    def __iter__(self) -> Iterator[tuple[float, Frame]]:
        waiting: list[float] = []
        last = None
        for stamp, frame in self.rows():
            if frame is None:
                waiting += [stamp] * self._repeats
                continue
            yield from ((each, last or frame) for each in waiting)
            waiting, last = [], frame
            yield stamp, frame

    def rows(self, start: float = 0) -> Iterator[tuple[float, Frame | None]]:
        count, lost, stamp = 0, 0, 0.0
        for stamp, picture in self._timed(self._pictures_from(start) if start else self._pictures()):
            yield stamp, picture[0].frame(picture[1]) if picture and has_begun(stamp, start) else None
            count, lost = count + 1, lost + (picture is None)
        if lost:
            log.warning("%s is damaged or has gaps: %d of its %d frames are missing", self.path, lost, count)
        elif self._damage_seen:
            log.warning("%s is damaged: without timestamps, later frames may be in the wrong rows", self.path)
        if self.length and max(count, stamp * self.fps + 2) < self.length - 1:
            log.warning("%s ends after %d frames, though its header says %d", self.path, count, self.length)

    def iterated_rows(self) -> list[bool]:
        """Which of `rows()` have a frame when iterating."""
        return [present or self._repeats for present in self._present]

    @functools.cached_property
    def _present(self) -> list[bool]:
        return [picture is not None for _, picture in self._timed(self._pictures())]

    @property
    def _repeats(self) -> bool:
        return bool(self._labelled) and self._labelled != self._present.count(True)

    def _timed(self, pictures: Iterable[Timed]) -> Iterator[tuple[float, Any]]:
        """Each row's stamp and picture, which is None if it is missing."""
        row, clock = 0, 0.0
        for step, missing, picture in with_gaps(steps(pictures, 1 / self._declared_fps)):
            for each in [*[None] * missing, picture]:
                clock += step / (missing + 1)
                regular = self._given_fps or abs(clock - row / self.fps) < min(TICK, 0.1 / self.fps)
                yield row / self.fps if regular else clock, each
                row += 1

    def _open(self) -> Any:
        # This has an AVI read by its index. Otherwise FFmpeg only counts the frames that it finds.
        options = {"fflags": "+sortdts"} if self.path.suffix.lower() == ".avi" else {}
        try:  # absolute, so that FFmpeg does not take the "12:" of "12:30.mp4" for a protocol
            return av.open(str(self.path.absolute()), container_options=options)
        except av.FFmpegError as error:
            raise UserError(f"{self.path} is not a video that can be read: {error.strerror}") from error

    def _seconds(self, pts: int | None) -> float:
        return 0 if pts is None else (pts - self._origin) * self._tick

    def _pictures(self, key: int | None = None, threads: str = "AUTO") -> Iterator[Timed]:
        """Each as its decoder and PyAV's picture, from the beginning or from the key frame with this timestamp."""
        with self._open() as container:
            stream, damaged, begun = container.streams[self._stream_index], False, key is not None
            decoder = StreamDecoder(stream, threads)
            if key is not None and container.format.name.startswith(SEEKABLE):
                container.seek(key, stream=stream)
            for packet in itertools.dropwhile(lambda each: key not in (None, each.pts), _packets(container, [stream])):
                # Where a file is cut short, the error on its last packet would take whole pictures with it.
                cut_short = packet.is_corrupt and container.format.name not in UNINDEXED
                damaged |= (pictures := None if cut_short else decoder.pictures(packet)) is None
                for picture in pictures or ():
                    timestamp = self._seconds(picture.dts if self._by_dts else picture.pts)
                    if damaged and not begun and 0 < timestamp < LONGEST_GAP and container.format.name not in UNINDEXED:
                        yield 0, False, None  # the first frames are lost too
                    self._damage_seen |= damaged and begun
                    if key is None or timestamp >= self._seconds(key):
                        yield timestamp, damaged, (decoder, picture)
                    damaged, begun = False, True

    def _pictures_from(self, start: float) -> Iterator[Timed]:
        """Those before the last key frame up to `start` are not decoded, and stand as False."""
        times, keys = self._packet_times
        key = max((pts for stamp, pts in keys if stamp <= start), default=None)
        yield from ((self._seconds(pts), False, False) for pts in times if key is not None and pts < key)
        yield from self._pictures(key)

    @functools.cached_property
    def _packet_times(self) -> tuple[list[int], list[tuple[float, int]]]:
        """All the timestamps in order, and each key frame's stamp and timestamp. None if they cannot be sought by."""
        with self._open() as container:
            packets = _packets(container, [container.streams[self._stream_index]])
            found = [(each.pts, each.is_keyframe) for each in packets if each.size]
        keys = [pts for pts, key in found if key]
        if self._first_pts is None or len({pts for pts, _ in found} - {None}) < len(found) or keys != sorted(keys):
            return [], []
        times, is_key = sorted(pts for pts, _ in found if pts >= self._first_pts), dict(found)
        timed = self._timed((self._seconds(pts), False, pts) for pts in times)
        return times, [(stamp, pts) for stamp, pts in timed if is_key.get(pts) and pts > times[0]]


def _packets(container: Any, streams: list[Any]) -> Iterator[Any]:
    """Those that can be read."""
    for _ in range(MOST_FAILURES):
        try:
            yield from container.demux(streams)
            return
        except av.FFmpegError:
            continue
