import json
import time
from collections.abc import Iterator
from typing import Any

import click
import cv2

from siamfcpp_ros.cli.options import TrackerOptions, pixels, tracker_options
from siamfcpp_ros.engines.base import GraphEngine
from siamfcpp_ros.engines.selection import GPU_ENGINES
from siamfcpp_ros.errors import UserError, require
from siamfcpp_ros.evaluation.speed import TimedTracker, race
from siamfcpp_ros.sources import open_source
from siamfcpp_ros.synthetic import Footage

EAGER = "eager torch"


@click.command()
@click.argument("source", required=False)
@click.option("--box", metavar="X,Y,W,H", callback=pixels, help="The target in SOURCE's first frame.")
@click.option("--frames", type=click.IntRange(10), default=300, help="The most frames to time.")
@click.option("--no-formats", is_flag=True, hidden=True, expose_value=False)  # scripts pass it; it changes nothing
@click.option("--cpu-time", is_flag=True, help="Count CPU time, not elapsed time: for a busy machine with no GPU.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@tracker_options
def command(
    make_tracker: TrackerOptions, source: str | None, box: list | None, frames: int, cpu_time: bool, as_json: bool
) -> None:
    """Time the tracker stage by stage. A GPU engine runs beside eager torch on the same frames.

    SOURCE is a video or a folder of images. Without it, the footage is generated.
    """
    if (source is None) != (box is None):
        raise click.UsageError("SOURCE and --box go together")
    generated = Footage((1280, 720), frames + 1)
    footage, tracker = open_source(source) if source else generated, make_tracker()
    clock = time.process_time if cpu_time else time.perf_counter
    ours, peers, skipped = TimedTracker(tracker, clock), {}, {}
    if tracker.engine.name in GPU_ENGINES:
        if cpu_time:
            raise click.UsageError("--cpu-time would leave out the time on the GPU")
        try:
            pytorch, model = require("siamfcpp_ros.engines.pytorch", EAGER), tracker.engine.model
            eager = pytorch.TorchBackend(model, EAGER, make_tracker.threads, on_gpu=True)
            peers[EAGER] = TimedTracker(tracker, clock, GraphEngine(model, eager))
        except UserError as error:
            skipped[EAGER] = str(error)
    cv2.setNumThreads(make_tracker.threads)
    report: dict[str, Any] = {"model": make_tracker.model, "engine": str(tracker.engine), "plain": tracker.plain}
    report |= {"opencv": cv2.__version__, "clock": "CPU time" if cpu_time else "elapsed time"}
    report |= race([ours, *peers.values()], footage, box or generated.box(0), frames)
    report |= {"tracking_share": ours.tracking_share(), "stages": ours.stages(), "skipped": skipped}
    report["peers"] = {name: peer.stages()["update"] for name, peer in peers.items()}
    click.echo(json.dumps(report, indent=2) if as_json else "\n".join(_lines(report)))


def _lines(report: dict[str, Any]) -> Iterator[str]:
    yield "model {model} on {engine}; OpenCV {opencv}; milliseconds of {clock}\n".format(**report)
    yield "{frames} frames of {size[0]}x{size[1]}, {tracking_share:.0%} of them TRACKING".format(**report)
    yield f"{'':<22}{'mean':>8}{'p50':>8}{'p99':>8}"
    for name, row in (report["stages"] | report["peers"]).items():
        ratio = row["mean_ms"] / report["stages"]["update"]["mean_ms"]
        remark = f"   update is {ratio:.2f} times as fast on average" if name in report["peers"] else ""
        yield f"{name:<22}{row['mean_ms']:>8.2f}{row['p50_ms']:>8.2f}{row['p99_ms']:>8.2f}{remark}"
    for name, reason in report["skipped"].items():
        yield f"{name:<22}not run: {reason}"
