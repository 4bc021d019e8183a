"""`siamfcpp bench`"""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from siamfcpp_ros.cli.options import TrackerOptions, pixels, tracker_options

FORMAT_FRAMES = 60
Report = dict[str, Any]


@click.command()
@click.argument("source", required=False)
@click.option("--box", metavar="X,Y,W,H", callback=pixels, help="The target in SOURCE's first frame.")
@click.option("--frames", type=click.IntRange(10), default=300, help="The most frames to time.")
@click.option(
    "--peers",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder with the ONNX files of NanoTrack V2, NanoTrack V3 or VitTrack.",
)
@click.option("--formats/--no-formats", default=True, help="Also time every image size and encoding.")
@click.option("--soak", type=click.IntRange(1000), metavar="FRAMES", help="Instead, look for creep over FRAMES.")
@click.option("--cpu-time", is_flag=True, help="Count CPU time, not elapsed time: for a busy machine with no GPU.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@tracker_options
def command(
    make_tracker: TrackerOptions,
    source: str | None,
    box: list[float] | None,
    frames: int,
    peers: Path | None,
    formats: bool,
    soak: int | None,
    cpu_time: bool,
    as_json: bool,
) -> None:
    """Time the tracker stage by stage, beside other trackers on the same frames.

    SOURCE is a video or a folder of images. Without it, the footage is generated.
    """
    import cv2

    from siamfcpp_ros.evaluation.speed import soak as soaking
    from siamfcpp_ros.evaluation.speed.formats import outside_network
    from siamfcpp_ros.evaluation.speed.race import race
    from siamfcpp_ros.sources import open_source
    from siamfcpp_ros.synthetic import Footage

    if (source is None) != (box is None):
        raise click.UsageError("SOURCE and --box go together")
    if soak and (source or peers):
        raise click.UsageError("--soak generates its own footage, and runs no peers")
    footage = open_source(source) if source else Footage((1280, 720), frames + 1)
    tracker = make_tracker()
    if cpu_time and not tracker.engine.device.startswith("CPU"):
        raise click.UsageError("--cpu-time would leave out the time on the GPU")
    cv2.setNumThreads(make_tracker.threads)
    clock = time.process_time if cpu_time else time.perf_counter
    report: Report = {"model": make_tracker.model, "engine": str(tracker.engine), "plain": tracker.plain}
    report |= {"opencv": cv2.__version__, "clock": "CPU time" if cpu_time else "elapsed time"}
    if soak:
        report |= soaking.soak(tracker, soak, clock)
    else:
        start = footage.box(0) if isinstance(footage, Footage) else box or []
        report |= race(tracker, footage, start, frames, peers, make_tracker.threads, clock)
        if formats:
            report["formats"] = outside_network(tracker, min(frames, FORMAT_FRAMES), clock)

    if as_json:
        click.echo(json.dumps(report, indent=2))
    else:
        click.echo("model {model} on {engine}; OpenCV {opencv}; milliseconds of {clock}\n".format(**report))
        click.echo("\n".join(_soak_lines(report) if soak else _race_lines(report)))
    if soak and not report["steady"]:
        limits = f"{soaking.MEMORY_LIMIT:.0%} in memory and {soaking.DRIFT_LIMIT:.0%} in latency"
        raise click.ClickException(f"not steady: the limits are {limits}")


def _race_lines(report: Report) -> Iterator[str]:
    yield "{frames} frames of {size[0]}x{size[1]}, {tracking_share:.0%} of them TRACKING".format(**report)
    yield f"{'':<22}{'mean':>8}{'p50':>8}{'p99':>8}"
    for name, row in report["stages"].items():
        yield _row(name, row)
    yield ""
    for name, row in report["peers"].items():
        ratio = row["mean_ms"] / report["stages"]["update"]["mean_ms"]
        yield f"{_row(name, row)}   update is {ratio:.2f} times as fast on average"
    for name, reason in report["skipped"].items():
        yield f"{name:<22}not run: {reason}"
    if formats := report.get("formats"):
        yield "\nOutside the network, p50 (p99)"
        yield f"{'':<14}{''.join(f'{size:>14}' for size in formats['bgr8'])}   slowest / fastest"
        for encoding, sizes in formats.items():
            cells = "".join("{p50_ms:.2f} ({p99_ms:.2f})".format(**row).rjust(14) for row in sizes.values())
            medians = [row["p50_ms"] for row in sizes.values()]
            yield f"{encoding:<14}{cells}   {max(medians) / min(medians):.2f}"


def _row(name: str, times: dict[str, float]) -> str:
    return f"{name:<22}{times['mean_ms']:>8.2f}{times['p50_ms']:>8.2f}{times['p99_ms']:>8.2f}"


def _soak_lines(report: Report) -> Iterator[str]:
    yield f"{'frames':>8}{'MB':>8}{'p50':>8}{'p99':>8}{'control':>9}"
    for window in report["windows"]:
        yield "{frames:>8}{memory_mb:>8.1f}{p50_ms:>8.2f}{p99_ms:>8.2f}{control_ms:>9.2f}".format(**window)
    states = ", ".join(f"{count} {name}" for name, count in report["states"].items())
    yield f"\n{report['targets']} targets, {report['losses']} losses; frames: {states}"
    yield "after the warm-up: memory {memory_growth:+.1%}, p50 over the control {latency_drift:+.1%}".format(**report)
