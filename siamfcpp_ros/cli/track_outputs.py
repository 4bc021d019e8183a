"""What `siamfcpp track` writes for each frame, as it goes, so that an interrupted run keeps what it did."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from siamfcpp_ros.datasets.boxfiles import result_line
from siamfcpp_ros.files.outputs import GrowingFile
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.imaging.video import VideoWriter
from siamfcpp_ros.operating.following import Outcome
from siamfcpp_ros.sources.base import has_begun

Row = tuple[float, Frame | None, Outcome]  # the stamp, the frame unless it is missing, and what was found in it


class Outputs(NamedTuple):
    results: Path | None  # or standard output
    video: Path | None
    start: float  # the stamp from which frames are tracked, and at which the video begins

    def write(self, rows: Iterable[Row], fps: float, count: int | None) -> None:
        quiet = True if self.results is None and sys.stdout.isatty() else None
        with self._lines() as add, VideoWriter(self.video, fps) if self.video else contextlib.nullcontext() as writer:
            for stamp, frame, outcome in tqdm(rows, total=count, unit=" frames", disable=quiet):
                add(outcome)
                if writer and has_begun(stamp, self.start):
                    writer.write(frame, outcome.estimate, stamp)

    def write_results(self, outcomes: Iterable[Outcome]) -> None:
        with self._lines() as add:
            for outcome in outcomes:
                add(outcome)

    @contextlib.contextmanager
    def _lines(self) -> Iterator[Callable[[Outcome], None]]:
        with contextlib.closing(GrowingFile(self.results)) if self.results else contextlib.nullcontext() as file:

            def add(outcome: Outcome) -> None:
                line = result_line(outcome.estimate.box, outcome.estimate.confidence, outcome.seconds)
                if file:
                    file.append(line.encode())
                else:
                    print(line, end="", flush=True)

            yield add
