"""What `siamfcpp track` writes for each frame, as it goes, so that an interrupted run keeps what it did."""

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from siamfcpp_ros.datasets.boxfiles import result_line
from siamfcpp_ros.estimate import State
from siamfcpp_ros.files.outputs import GrowingFile
from siamfcpp_ros.imaging.drawing import Overview
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.imaging.video import VideoWriter
from siamfcpp_ros.operating.following import Outcome
from siamfcpp_ros.sources.base import has_begun

Row = tuple[float, Frame | None, Outcome]  # the stamp, the frame unless it is missing, and what was found in it


class Outputs(NamedTuple):
    results: Path | None  # or standard output
    video: Path | None
    start: float  # the stamp from which frames are tracked, and at which the video begins
    mot: bool  # a row for each target that is seen, in place of a line for the selected one

    def write(self, rows: Iterable[Row], fps: float, count: int | None) -> None:
        quiet = True if self.results is None and sys.stdout.isatty() else None
        with self._lines() as add, VideoWriter(self.video, fps) if self.video else contextlib.nullcontext() as writer:
            for stamp, frame, outcome in tqdm(rows, total=count, unit=" frames", disable=quiet):
                add(outcome)
                if writer and has_begun(stamp, self.start):
                    writer.write(frame, outcome.estimate, stamp)

    def write_results(self, outcomes: Sequence[Outcome]) -> None:
        several = any(outcome.estimate.others for outcome in outcomes)
        with self._replace(mot=self.mot or several)._lines() as add:
            for outcome in outcomes:
                add(outcome)

    @contextlib.contextmanager
    def _lines(self) -> Iterator[Callable[[Outcome], None]]:
        numbers = itertools.count(1)
        with contextlib.closing(GrowingFile(self.results)) if self.results else contextlib.nullcontext() as file:

            def add(outcome: Outcome) -> None:
                shown, seconds = outcome
                line = (
                    _mot_rows(next(numbers), shown) if self.mot else result_line(shown.box, shown.confidence, seconds)
                )
                if file:
                    file.append(line.encode())
                else:
                    print(line, end="", flush=True)

            yield add


def _mot_rows(number: int, shown: Overview) -> str:
    return "".join(
        f"{number},{target_id},{','.join(f'{value:.3f}' for value in each.box)},{each.confidence:.5f},-1,-1,-1\n"
        for target_id, each in sorted(shown.targets.items())
        if each.state is State.TRACKING
    )
