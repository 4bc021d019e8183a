"""What `siamfcpp track` writes for each frame, as it goes, so that an interrupted run keeps what it did."""

import contextlib
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from siamfcpp_ros.datasets.boxfiles import result_line
from siamfcpp_ros.files.outputs import GrowingFile
from siamfcpp_ros.imaging.drawing import Overview
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.imaging.video import VideoWriter
from siamfcpp_ros.sources.base import has_begun

Row = tuple[float, Frame | None, Overview]  # the stamp, the frame unless it is missing, and what was found in it


class Outputs(NamedTuple):
    results: Path | None  # or standard output
    video: Path | None
    start: float  # the stamp from which frames are tracked, and at which the video begins
    mot: bool  # a row for each target that is seen, in place of a line for the selected one

    def write(self, rows: Iterable[Row], fps: float, count: int | None) -> None:
        quiet = True if self.results is None and sys.stdout.isatty() else None
        with (
            contextlib.closing(GrowingFile(self.results)) if self.results else contextlib.nullcontext() as file,
            VideoWriter(self.video, fps) if self.video else contextlib.nullcontext() as writer,
        ):
            for number, (stamp, frame, shown) in enumerate(tqdm(rows, total=count, unit=" frames", disable=quiet), 1):
                line = _mot_rows(number, shown) if self.mot else result_line(shown.box, shown.confidence, shown.seconds)
                if file:
                    file.append(line.encode())
                else:
                    print(line, end="", flush=True)
                if writer and has_begun(stamp, self.start):
                    writer.write(frame, shown, stamp)

    def write_results(self, found: Sequence[Overview]) -> None:
        """All at once, and with no video."""
        outputs = self._replace(video=None, mot=self.mot or any(each.others for each in found))
        outputs.write(((0, None, each) for each in found), 0, len(found))


def _mot_rows(number: int, shown: Overview) -> str:
    return "".join(
        f"{number},{target_id},{','.join(f'{value:.3f}' for value in each.box)},{each.confidence:.5f},-1,-1,-1\n"
        for target_id, each in shown.seen.items()
    )
