import contextlib
import itertools
import math
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from siamfcpp_ros.cli.bag_options import bag_options, echo_scores, given, model_files, new_replay
from siamfcpp_ros.cli.data_options import checked_rate
from siamfcpp_ros.cli.options import TrackerOptions, pixels, tracker_options
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.files.outputs import check_outputs, ending_cleanly
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.tracking.tracker import checked_box

if TYPE_CHECKING:
    from siamfcpp_ros.bags.flight import Flight
    from siamfcpp_ros.bags.truth import Truth
    from siamfcpp_ros.operating.window import Window
    from siamfcpp_ros.sources import Source

FILE = click.Path(dir_okay=False, path_type=Path)
LONGEST_PAUSE = 2.0  # seconds of a gap that a window sits through
Choose = Callable[[Frame, "Window | None"], Box]


@click.command("track")
@click.argument("source")
@click.option("--box", metavar="X,Y,W,H", callback=pixels, help="The target in the first frame, by its top left.")
@click.option("--click", "point", metavar="X,Y", callback=pixels, help="A point on the target, in place of a box.")
@click.option("--out", type=FILE, help="The results, a line a frame.  [default: standard output]")
@click.option("--video", type=FILE, help="An annotated video, such as tracked.mp4.")
@click.option("--show", is_flag=True, help="Watch in a window, where a click or a drag chooses a new target.")
@click.option("--fps", type=float, callback=checked_rate, help="A frame rate, in place of the frames' own times.")
@click.option("--overwrite", is_flag=True, help="Replace --out and --video if they exist.")
@bag_options
@tracker_options
@ending_cleanly()
def command(
    source: str,
    box: list[float] | None,
    point: list[float] | None,
    out: Path | None,
    video: Path | None,
    show: bool,
    fps: float | None,
    overwrite: bool,
    topic: str | None,
    track_topic: str | None,
    truth: Path | None,
    cvat_track: int | None,
    make_tracker: TrackerOptions,
) -> None:
    """Follow a target through a video, a folder of images, a camera (0, /dev/video0), a stream or a bag.

    With neither --box nor --click, a bag's recorded choices are replayed; otherwise a window asks for the target.
    """
    from siamfcpp_ros.bags.paths import is_bag
    from siamfcpp_ros.imaging.video import check_video_name
    from siamfcpp_ros.sources import open_source
    from siamfcpp_ros.sources.addresses import is_stream, redacted

    if box and point:
        raise click.UsageError("give --box or --click, not both")
    path = Path(source).expanduser()
    check_outputs([out, video], [*_source_files(source), truth, *model_files(make_tracker)], overwrite)
    if video:
        check_video_name(video)

    def choose(frame: Frame, window: "Window | None") -> Box:
        return _first_box(frame, box, point, window)

    if not is_stream(source) and (is_bag(path) or path.suffix == ".bag"):
        from siamfcpp_ros.bags.flight import Flight
        from siamfcpp_ros.bags.truth import read_truth

        if given("show", "fps"):
            raise click.UsageError("--show and --fps are not for a bag, which has stamps; watch it with --video")
        flight = Flight(path, topic, track_topic)
        labels = read_truth(truth, flight, cvat_track) if truth else None
        recorded = not (box or point) and flight.tracks["target_id"].any()
        _track_bag(flight, None if recorded else choose, make_tracker, labels, out, video)
    elif given("topic", "track_topic", "truth", "cvat_track"):
        raise click.UsageError(
            f"{redacted(source)} is not a bag, so it takes no topic or --truth; see `siamfcpp score`"
        )
    else:
        frames = open_source(source, fps)
        with _window(redacted(source)) if show or not (box or point) else contextlib.nullcontext() as window:
            _track_source(frames, choose, make_tracker, window, out, video)


def _source_files(source: str) -> list[Path]:
    from siamfcpp_ros.bags.paths import bag_parts, is_bag
    from siamfcpp_ros.sources import list_images
    from siamfcpp_ros.sources.addresses import is_stream

    if is_stream(source):  # a pipeline or an address may read a file too
        return [Path(each.strip('"')) for each in re.findall(r'(?:location=|file://)("[^"]*"|[^\s"!]+)', source)]
    path = Path(source).expanduser()
    return bag_parts(path) if is_bag(path) else list_images(path) if path.is_dir() else [path]


def _window(title: str) -> "Window":
    from siamfcpp_ros.operating.window import Window, has_screen

    if not has_screen():
        raise UserError("there is no screen for a window: give --box X,Y,W,H or --click X,Y, without --show")
    return Window(title)


def _first_box(frame: Frame, box: list[float] | None, point: list[float] | None, window: "Window | None") -> Box:
    if box:
        return checked_box(box, frame.width, frame.height)
    if point:
        from siamfcpp_ros.tracking.click import ClickToBox

        return ClickToBox().box(frame, *point)
    with contextlib.nullcontext(window) if window else _window("Choose the target") as asking:
        if (picked := asking.pick(frame)) is None:
            raise UserError("the window was closed with no target chosen")
    return picked


def _track_source(
    source: "Source",
    choose: Choose,
    make_tracker: TrackerOptions,
    window: "Window | None",
    out: Path | None,
    video: Path | None,
) -> None:
    from tqdm import tqdm

    from siamfcpp_ros.cli.track_outputs import track_outputs
    from siamfcpp_ros.sources.ahead import read_ahead
    from siamfcpp_ros.sources.base import is_outage

    tracker, quiet = make_tracker(), True if out is None and sys.stdout.isatty() else None
    with contextlib.ExitStack() as stack:
        # A live source reads on a thread already, and a queue would make its frames late.
        rows = source.rows() if source.live else stack.enter_context(read_ahead(source.rows()))
        opening = [next(rows)]
        while (first := opening[-1][1]) is None:
            opening.append(next(rows))
        box: Box | None = choose(first, window)
        add = stack.enter_context(track_outputs(out, video, source.fps))
        if source.live:  # the way to end it
            stack.enter_context(contextlib.suppress(KeyboardInterrupt))
        last_stamp, shown_at = 0.0, time.perf_counter()
        for stamp, frame in tqdm(itertools.chain(opening, rows), total=source.length, unit=" frames", disable=quiet):
            if frame is None:
                add(stamp, None, Estimate(State.NO_CAMERA), math.nan)
                continue
            began = time.perf_counter()
            if box is None:
                estimate = tracker.update(frame, stamp, after_gap=is_outage(stamp - last_stamp, source.fps))
            else:
                estimate = tracker.init(frame, box, stamp)
            add(stamp, frame, estimate, time.perf_counter() - began)
            box = None
            if window:
                window.show(frame, estimate)
                due = shown_at + min(stamp - last_stamp, LONGEST_PAUSE)
                wait = 0 if source.live else max(due - time.perf_counter(), 0)
                if (chosen := window.choice(frame, wait=wait)) is not None:
                    tracker.init(frame, chosen, stamp)
                if window.closed:
                    break
            last_stamp, shown_at = stamp, time.perf_counter()


def _track_bag(
    flight: "Flight",
    choose: Choose | None,
    make_tracker: TrackerOptions,
    truth: "Truth | None",
    out: Path | None,
    video: Path | None,
) -> None:
    from siamfcpp_ros.bags.index import as_estimate, as_row, idle_rows
    from siamfcpp_ros.bags.pictures import write_video
    from siamfcpp_ros.bags.replay import follow
    from siamfcpp_ros.cli.track_outputs import track_outputs

    notes, times = [], flight.frame_times()
    if choose is None:
        again = new_replay(flight, make_tracker)
        with track_outputs(out, None, flight.fps) as add:
            try:
                again.run()
            finally:  # a catch-up changes earlier rows, so they are written at the end, whatever ends the run
                for stamp, row in zip(times, again.results, strict=False):
                    add(stamp, None, as_estimate(row), row["seconds"])
        if video:
            write_video(video, flight, again.results)
        scored = {"recorded": flight.by_frame(flight.published), "replay": flight.by_frame(again.published)}
        notes = again.notes
    elif (first := flight.first_frame()) is None:
        raise UserError("; ".join([f"{flight.bag.path} has no first camera frame to start on", *flight.notes]))
    else:
        start, picture = first
        followed, rows = follow(flight, make_tracker(), start, choose(picture, None)), idle_rows(len(times))
        with track_outputs(out, video, flight.fps) as add, contextlib.closing(followed):
            for number, (frame, estimate, seconds) in enumerate(followed):
                add(times[number], frame, estimate, seconds)
                rows[number] = as_row(estimate, seconds)
        scored = {"tracked": rows}
        notes = [f"frame {start} is the first that can be decoded, so the target was chosen on it"] if start else []
    for note in [*flight.notes, *notes]:
        click.echo(f"Note: {note}", err=True)
    if truth is not None:
        from siamfcpp_ros.bags.truth import score_table

        echo_scores(*score_table(truth, scored), err=out is None)
