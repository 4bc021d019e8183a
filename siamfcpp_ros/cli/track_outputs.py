"""What `siamfcpp track` writes for each frame, as it goes, so that an interrupted run keeps what it did."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from siamfcpp_ros.datasets.boxfiles import result_line
from siamfcpp_ros.estimate import Estimate
from siamfcpp_ros.files.outputs import GrowingFile
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.imaging.video import VideoWriter

# The frame's stamp, the frame unless it is missing, its estimate, and the seconds that this took.
AddFrame = Callable[[float, Frame | None, Estimate, float], None]


@contextlib.contextmanager
def track_outputs(out: Path | None, video: Path | None, fps: float) -> Iterator[AddFrame]:
    """Without `out`, the results go to standard output."""
    with contextlib.ExitStack() as stack:
        results = stack.enter_context(contextlib.closing(GrowingFile(out))) if out else None
        writer = stack.enter_context(VideoWriter(video, fps)) if video else None

        def add(stamp: float, frame: Frame | None, estimate: Estimate, seconds: float) -> None:
            line = result_line(estimate.box, estimate.confidence, seconds)
            if results:
                results.append(line.encode())
            else:
                sys.stdout.write(line)
                sys.stdout.flush()
            if writer:
                writer.write(frame, estimate, stamp)

        yield add
