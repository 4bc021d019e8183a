import contextlib
import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from siamfcpp_ros.bags.paths import bag_parts, is_bag
from siamfcpp_ros.cli import options
from siamfcpp_ros.cli.options import FILE, BagOptions, TrackerOptions, checked_rate, given, pixels
from siamfcpp_ros.cli.track_outputs import Outputs, Row
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box, State
from siamfcpp_ros.evaluation.scoring import text_table
from siamfcpp_ros.files.outputs import check_outputs, ending_cleanly
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.imaging.video import check_video_name
from siamfcpp_ros.live.targets import Action, Choice
from siamfcpp_ros.operating.following import UNTRACKED, Following
from siamfcpp_ros.operating.playback import Playback
from siamfcpp_ros.operating.window import HINT, Window, has_screen
from siamfcpp_ros.sources import Source, list_images, open_source
from siamfcpp_ros.sources.addresses import is_live, is_stream, redacted
from siamfcpp_ros.sources.ahead import read_ahead

Frames = Iterator[tuple[float, Frame | None]]
_repeated = functools.partial(click.option, multiple=True, callback=pixels)


@click.command("track")
@click.argument("source")
@_repeated("--box", "boxes", metavar="X,Y,W,H", help="A target in the first frame, by its top left. Repeat for more.")
@_repeated("--click", "points", metavar="X,Y", help="A point on a target, in place of a box.")
@click.option("--start", type=click.FloatRange(0), default=0.0, metavar="SECONDS", help="The first frame's time.")
@click.option("--out", type=FILE, help="The results, a line a frame.  [default: standard output]")
@click.option("--mot", is_flag=True, help="Write MOT rows, one for each target seen.  [default: with several targets]")
@click.option("--video", type=FILE, help="An annotated video, such as tracked.mp4.")
@click.option("--show", is_flag=True, help="Watch in a window, to pause, seek and choose the target anew.")
@click.option("--fps", type=float, callback=checked_rate, help="A frame rate, in place of the frames' own times.")
@click.option("--overwrite", is_flag=True, help="Replace --out and --video if they exist.")
@options.bag_options
@options.tracker_options
@ending_cleanly()
def command(
    source: str,
    boxes: list[list[float]],
    points: list[list[float]],
    start: float,
    out: Path | None,
    mot: bool,
    video: Path | None,
    show: bool,
    fps: float | None,
    overwrite: bool,
    in_bag: BagOptions,
    make_tracker: TrackerOptions,
) -> None:
    """Follow targets through a video, a folder of images, a camera (0, /dev/video0), a stream or a bag.

    With neither --box nor --click, a bag's recorded choices are replayed; otherwise a window asks for the target.
    """
    if boxes and points:
        raise click.UsageError("give --box or --click, not both")
    if start and is_live(source):
        raise click.UsageError("--start is for a file, and not for a camera or a stream")
    path = Path(source).expanduser()
    check_outputs([out, video], [*_source_files(source), in_bag.truth, *make_tracker.model_files()], overwrite)
    if video:
        check_video_name(video)

    if any(box[2:] == [0, 0] for box in boxes):
        raise click.UsageError("a box's width and height must be at least 1 pixel")
    typed = [Choice(Action.ADD, Box(*[*each, 0, 0][:4])) for each in boxes + points]
    outputs = Outputs(out, video, start, mot or len(typed) > 1)
    if not is_stream(source) and (is_bag(path) or path.suffix == ".bag"):
        if given("show", "fps"):
            raise click.UsageError("--show and --fps are not for a bag, which has stamps; watch it with --video")
        _track_bag(path, in_bag, make_tracker, typed, outputs)
    elif given(*in_bag._fields):
        raise click.UsageError(f"{redacted(source)} is not a bag, so it takes no topic or --truth: see siamfcpp score")
    else:
        frames = open_source(source, fps)
        with _window(redacted(source)) if show or not typed else contextlib.nullcontext() as window:
            following = Following(make_tracker(), frames)
            if window and not frames.live:
                _play(frames, following, typed, window, outputs)
            else:
                _track(frames, following, typed, window, outputs)


def _source_files(source: str) -> list[Path]:
    if is_stream(source):  # a pipeline or an address may read a file too
        return [Path(each.strip('"')) for each in re.findall(r'(?:location=|file://)("[^"]*"|[^\s"!]+)', source)]
    path = Path(source).expanduser()
    return bag_parts(path) if is_bag(path) else list_images(path) if path.is_dir() else [path]


def _window(title: str) -> Window:
    if not has_screen():
        raise UserError("there is no screen for a window: give --box X,Y,W,H or --click X,Y, without --show")
    return Window(title)


def _picked(window: Window | None, frame: Frame) -> list[Choice]:
    with contextlib.nullcontext(window) if window else _window("Choose the target") as asking:
        if (choice := asking.pick(frame)) is None:
            raise UserError("the window was closed with no target chosen")
    return [choice]


def _first_frame(frames: Frames, notes: Iterable[str] = ()) -> tuple[list[float], float, Frame]:
    """The stamps of the rows before it, its own, and the frame."""
    passed: list[float] = []
    for stamp, frame in frames:
        if frame is not None:
            return passed, stamp, frame
        passed.append(stamp)
    raise UserError("; ".join([f"no frame to start on: the footage ends at {max(passed, default=0):.3f} s", *notes]))


def _followed(
    frames: Frames, following: Following, typed: list[Choice], window: Window | None, notes: Iterable[str] = ()
) -> Iterator[Row]:
    """Starts at once, so that a bad target is refused before any output is opened."""
    passed, first_stamp, first = _first_frame(frames, notes)
    *_, started = (following.choose(first, choice, first_stamp) for choice in typed or _picked(window, first))
    return itertools.chain(
        ((stamp, None, UNTRACKED) for stamp in passed),
        [(first_stamp, first, started)],
        ((stamp, frame, following.step(frame, stamp)) for stamp, frame in frames),
    )


def _track(source: Source, following: Following, typed: list[Choice], window: Window | None, outputs: Outputs) -> None:
    # A live source reads on a thread already, and a queue would make its frames late.
    with contextlib.nullcontext(source.rows()) if source.live else read_ahead(source.rows(outputs.start)) as frames:
        rows = _followed(frames, following, typed, window)
        with contextlib.suppress(*[KeyboardInterrupt] * source.live):  # the way to end it
            outputs.write(_watched(rows, following, window) if window else rows, source.fps, source.length)


def _watched(rows: Iterator[Row], following: Following, window: Window) -> Iterator[Row]:
    for stamp, frame, shown in rows:
        yield stamp, frame, shown
        if frame is not None:
            window.show(frame, shown)
            if choice := window.choice():
                try:
                    following.choose(frame, choice, stamp)
                    window.message = HINT
                except UserError as error:
                    window.message = f"Refused: {error}"
        if window.closed:
            return


def _play(source: Source, following: Following, typed: list[Choice], window: Window, outputs: Outputs) -> None:
    _first_frame(source.rows(outputs.start))
    playback = Playback(source, following, window)
    try:
        playback.run(outputs.start, typed)
    finally:  # going back changes earlier rows, so they are written at the end, whatever ends the run
        window.close()
        if playback.outcomes:
            outputs.write_results(playback.outcomes)
        if playback.outcomes and outputs.video:
            playback.write_video(outputs.video)
    if not playback.outcomes:
        raise UserError("the window was closed with no target chosen")


def _track_bag(path: Path, in_bag: BagOptions, chosen: TrackerOptions, typed: list[Choice], outputs: Outputs) -> None:
    from siamfcpp_ros.bags.flight import Flight
    from siamfcpp_ros.bags.index import as_overview, as_row, idle_rows
    from siamfcpp_ros.bags.pictures import write_video
    from siamfcpp_ros.bags.replay import Replay, flown_model
    from siamfcpp_ros.bags.truth import read_truth, score_table

    flight = Flight(path, in_bag.topic, in_bag.track_topic)
    truth = read_truth(in_bag.truth, flight, in_bag.object_id) if in_bag.truth else None
    if not (typed or outputs.start) and flight.tracks["target_id"].any():
        again = Replay(flight, chosen.replaying(flown_model(flight)), chosen.settings)
        try:
            again.run()
        finally:  # a catch-up changes earlier rows, so they are written at the end, whatever ends the run
            outputs.write_results(list(map(as_overview, again.results)))
        if outputs.video:
            write_video(outputs.video, flight, again.results)
        scored = {"recorded": flight.by_frame(flight.published), "replay": flight.by_frame(again.published)}
        notes = again.notes
    else:
        found = idle_rows(len(flight.images))

        def kept(rows: Iterator[Row]) -> Iterator[Row]:
            last = UNTRACKED
            for number, (stamp, frame, shown) in enumerate(rows):
                last = shown if frame else dataclasses.replace(last, seconds=math.nan)  # a malformed frame repeats it
                found[number] = as_row(last)
                yield stamp, frame, last

        with read_ahead(flight.rows(outputs.start)) as frames:
            rows = _followed(frames, Following(chosen(), flight), typed, None, flight.notes)
            outputs.write(kept(rows), flight.fps, len(found))
        scored, first = {"tracked": found}, (found["state"] != State.IDLE).argmax()
        late = first and not outputs.start
        notes = [f"frame {first} is the first that can be decoded, so the target was chosen on it"] if late else []
    for note in [*flight.notes, *notes]:
        click.echo(f"Note: {note}", err=True)
    if truth is not None:
        click.echo(text_table(*score_table(truth, scored)), err=outputs.results is None)
