from pathlib import Path

import click

from siamfcpp_ros.bags.paths import bag_name, bag_parts
from siamfcpp_ros.cli.options import EXISTING, FOLDER, BagOptions, TrackerOptions, bag_options, given, tracker_options
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.evaluation.scoring import text_table
from siamfcpp_ros.files.outputs import check_outputs, ending_cleanly

PAGE, UNMARKED = "report.html", "unmarked.mp4"
RUNS = "recorded", "replay"


@click.command("report")
@click.argument("bag", type=EXISTING)
@click.option("--out", type=FOLDER, help="A folder.  [default: BAG_report, here]")
@click.option("--replay", is_flag=True, help="Show a replay beside the flight. Any tracker option implies it.")
@click.option("--no-video", is_flag=True, help="Leave out the annotated videos, which take most of the time.")
@click.option("--unmarked", is_flag=True, help=f"Also write {UNMARKED}, the frames alone, for labelling.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier report in the folder.")
@bag_options
@tracker_options
@ending_cleanly()
def command(
    bag: Path,
    out: Path | None,
    replay: bool,
    no_video: bool,
    unmarked: bool,
    overwrite: bool,
    in_bag: BagOptions,
    make_tracker: TrackerOptions,
) -> None:
    """Show what the tracker did in a flight's bag, as a web page and a video. Needs no ROS."""
    from siamfcpp_ros.bags.flight import Flight
    from siamfcpp_ros.bags.pictures import write_video
    from siamfcpp_ros.bags.replay import Replay, flown_model
    from siamfcpp_ros.bags.report import ATTACHMENTS, write_report
    from siamfcpp_ros.bags.truth import read_truth, score_table

    out = out or Path(f"{bag_name(bag)}_report")
    replay = replay or given("model", "engine", "plain", "settings")
    videos = {name: out / f"{name}.mp4" for name in RUNS[: 1 + replay] if not no_video}
    outputs = [out / name for name in (PAGE, *ATTACHMENTS, *[UNMARKED] * unmarked)] + list(videos.values())
    # What an earlier report left here would pass for this flight's, so it goes too.
    earlier = {out / name for name in (*ATTACHMENTS, *(f"{run}.mp4" for run in RUNS)) if (out / PAGE).exists()}
    check_outputs(sorted({*outputs, *earlier}), [*bag_parts(bag), in_bag.truth, *make_tracker.model_files()], overwrite)
    flight = Flight(bag, in_bag.topic, in_bag.track_topic)
    if not flight.track_topic:
        raise UserError(f"{bag} holds no Track messages. To track in its images: siamfcpp track BAG --box X,Y,W,H")
    labels = read_truth(in_bag.truth, flight, in_bag.object_id) if in_bag.truth else None
    tracks, notes = {"recorded": flight.published}, []
    if replay:
        again = Replay(flight, make_tracker.replaying(flown_model(flight)), make_tracker.settings)
        again.run()
        tracks["replay"], notes = again.published, [f"the replay ran with {_changes(make_tracker)}", *again.notes]
    by_frame = {name: flight.by_frame(rows) for name, rows in tracks.items()}
    if labels is not None:
        click.echo(text_table(*score_table(labels, by_frame)))
    if not flight.image_topic:
        videos, notes = {}, [*notes, "the bag holds no camera images, so there are no pictures"]
    elif unmarked:
        write_video(out / UNMARKED, flight, None)
    written = [path for name, path in videos.items() if write_video(path, flight, by_frame[name])]
    written += write_report(out / PAGE, flight, tracks, labels, written, notes)
    for path in earlier - set(written):
        path.unlink(missing_ok=True)
    for note in [*flight.notes, *notes]:
        click.echo(f"Note: {note}", err=True)
    click.echo(out / PAGE)


def _changes(options: TrackerOptions) -> str:
    words = [f"--{name} {getattr(options, name)}" for name in ("model", "engine") if given(name)]
    words += ["--plain"] * options.plain + [f"--set {name}={value:g}" for name, value in options.settings.items()]
    return " ".join(words) or "no options"
