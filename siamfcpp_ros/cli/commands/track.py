import contextlib
import itertools
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from siamfcpp_ros.cli.bag_options import bag_options, echo_scores, given, replayed
from siamfcpp_ros.cli.commands.score import checked_rate
from siamfcpp_ros.cli.options import TrackerOptions, pixels, tracker_options
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.outputs import check_outputs
from siamfcpp_ros.tracking.tracker import checked_box

if TYPE_CHECKING:
    from siamfcpp_ros.bags.flight import Flight
    from siamfcpp_ros.bags.truth import Truth
    from siamfcpp_ros.sources import Source
    from siamfcpp_ros.window import Window

FILE = click.Path(dir_okay=False, path_type=Path)
Choose = Callable[[Frame, "Window | None"], Box]


@click.command("track")
@click.argument("source")
@click.option("--box", metavar="X,Y,W,H", callback=pixels, help="The target in the first frame, by its top left.")
@click.option("--click", "point", metavar="X,Y", callback=pixels, help="A point on the target, in place of a box.")
@click.option("--out", type=FILE, help="The results, a line a frame.  [default: standard output]")
@click.option("--video", type=FILE, help="An annotated video, such as tracked.mp4.")
@click.option("--show", is_flag=True, help="Watch in a window, where a click or a drag chooses a new target.")
@click.option("--fps", type=float, callback=checked_rate, help="The frame rate.  [default: the video's, else 30]")
@click.option("--overwrite", is_flag=True, help="Replace --out and --video if they exist.")
@bag_options
@tracker_options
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
    """Follow a target through a video, a folder of images, a camera (0, /dev/video0) or a bag.

    With neither --box nor --click, a bag's recorded choices are replayed; otherwise a window asks for the target.
    """
    from siamfcpp_ros.bags.paths import is_bag
    from siamfcpp_ros.imaging.video import check_video_name
    from siamfcpp_ros.sources import open_source

    if box and point:
        raise click.UsageError("give --box or --click, not both")
    path = Path(source).expanduser()
    check_outputs([out, video], [path, truth], overwrite)
    if video:
        check_video_name(video)

    def choose(frame: Frame, window: "Window | None") -> Box:
        return _first_box(frame, box, point, window)

    if is_bag(path) or path.suffix == ".bag":
        from siamfcpp_ros.bags.flight import Flight
        from siamfcpp_ros.bags.truth import read_truth

        if given("show", "fps"):
            raise click.UsageError("--show and --fps are not for a bag, which has stamps; watch it with --video")
        flight = Flight(path, topic, track_topic)
        labels = read_truth(truth, flight, cvat_track) if truth else None
        recorded = not (box or point) and flight.tracks["target_id"].any()
        _track_bag(flight, None if recorded else choose, make_tracker, labels, out, video)
    elif given("topic", "track_topic", "truth", "cvat_track"):
        raise click.UsageError(f"{source} is not a bag, so it takes no topic or --truth; see `siamfcpp score`")
    else:
        frames = open_source(source, fps)
        with _window(source) if show or not (box or point) else contextlib.nullcontext() as window:
            _track_source(frames, choose, make_tracker, window, out, video)


def _window(title: str) -> "Window":
    from siamfcpp_ros.window import Window, has_screen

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
    """Writes as it goes, so that an interrupted run keeps what it did."""
    from tqdm import tqdm

    from siamfcpp_ros.datasets.boxfiles import result_line
    from siamfcpp_ros.imaging.video import VideoWriter

    tracker, frames = make_tracker(), iter(source)
    first = next(frames)
    box: Box | None = choose(first[1], window)
    quiet = True if out is None and sys.stdout.isatty() else None
    with contextlib.ExitStack() as stack:
        results = stack.enter_context(_results(out))
        writer = stack.enter_context(VideoWriter(video, source.fps)) if video else None
        if source.live:  # the way to end it
            stack.enter_context(contextlib.suppress(KeyboardInterrupt))
        for stamp, frame in tqdm(itertools.chain([first], frames), total=source.length, unit=" frames", disable=quiet):
            began = time.perf_counter()
            estimate = tracker.update(frame, stamp) if box is None else tracker.init(frame, box, stamp)
            results.write(result_line(estimate.box, estimate.confidence, time.perf_counter() - began))
            results.flush()
            box = None
            if writer:
                writer.write(frame, estimate)
            if window:
                window.show(frame, estimate)
                wait = 0 if source.live else max(began + 1 / source.fps - time.perf_counter(), 0)
                if (chosen := window.choice(frame, wait=wait)) is not None:
                    tracker.init(frame, chosen, stamp)
                if window.closed:
                    break


def _track_bag(
    flight: "Flight",
    choose: Choose | None,
    make_tracker: TrackerOptions,
    truth: "Truth | None",
    out: Path | None,
    video: Path | None,
) -> None:
    import numpy as np

    from siamfcpp_ros.bags.pictures import write_video
    from siamfcpp_ros.bags.replay import follow
    from siamfcpp_ros.bags.truth import score_table
    from siamfcpp_ros.datasets.boxfiles import result_line

    scored: dict[str, Any]
    if choose is None:
        again = replayed(flight, make_tracker)
        rows, notes = again.results, again.notes
        scored = {"recorded": flight.by_frame(flight.published), "replay": flight.by_frame(again.published)}
    elif not flight.image_topic or (first := next(flight.frames(np.array([0])))) is None:
        raise UserError("; ".join([f"{flight.bag.path} has no first camera frame to start on", *flight.notes]))
    else:
        rows, notes = follow(flight, make_tracker(), choose(first, None)), []
        scored = {"tracked": rows}
    with _results(out) as results:
        results.writelines(result_line(row["box"], row["confidence"], row["seconds"]) for row in rows)
    if video:
        write_video(video, flight, rows)
    for note in [*flight.notes, *notes]:
        click.echo(f"Note: {note}", err=True)
    if truth is not None:
        echo_scores(*score_table(truth, scored), err=out is None)


@contextlib.contextmanager
def _results(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        yield file
