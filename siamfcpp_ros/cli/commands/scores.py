"""The commands that score trackers on data sets."""

import json
import os
from dataclasses import replace
from pathlib import Path

import click

from siamfcpp_ros.cli import options
from siamfcpp_ros.cli.options import EXISTING, FILE, FOLDER, DataOptions, TrackerOptions, checked_rate
from siamfcpp_ros.datasets.discovery import labelled_clips, open_dataset
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.evaluation import running, scorecard
from siamfcpp_ros.evaluation.run_manifest import MANIFEST, REPORT, SUBMISSION
from siamfcpp_ros.evaluation.submission import write_submission
from siamfcpp_ros.evaluation.vot import serve
from siamfcpp_ros.files.outputs import check_outputs, check_own_outputs
from siamfcpp_ros.model.tracker_model import load_model

MOST_JOBS = 8  # unless asked: each holds an engine, perhaps in a GPU's memory


@click.command("eval")
@click.argument("path", metavar="DATASET", type=EXISTING)
@click.option("--out", required=True, type=FOLDER, help="The results' folder.")
@options.dataset_options
@click.option("--realtime", is_flag=True, help="Drop frames as the node would, and keep the box ready at each frame.")
@click.option("--jobs", "-j", type=click.IntRange(1, 256), help="Sequences at once.  [default: as the cores allow]")
@click.option("--overwrite", is_flag=True, help="Run again, replacing this command's earlier results in --out.")
@options.tracker_options
def eval_(
    path: Path,
    out: Path,
    chosen: DataOptions,
    realtime: bool,
    jobs: int | None,
    overwrite: bool,
    make_tracker: TrackerOptions,
) -> None:
    """Run the tracker over a benchmark, and write its results and a report.

    DATASET is OTB, UAV123, UAV20L, DTB70, UAVDT, VisDrone-SOT, LaSOT, GOT-10k, TrackingNet or MOT as downloaded, a
    folder of NAME/groundtruth.txt (or CVAT's annotations.xml) beside a video or img/, or videos in an index.jsonl.
    The same command resumes a run that was stopped.
    """
    from siamfcpp_ros.evaluation.benchmark_report import write_report

    dataset = open_dataset(path, chosen.subset, chosen.fps, chosen.object_id).only(chosen.sequences)
    names = [MANIFEST, REPORT, SUBMISSION, *(f"{clip.name}.txt" for clip in dataset)]
    check_own_outputs([out / name for name in names], [path, load_model(make_tracker.model).folder, *dataset.files])
    usual_jobs = 1 if realtime else min(MOST_JOBS, max(1, len(os.sched_getaffinity(0)) // make_tracker.threads))
    running.run(dataset, make_tracker, out, jobs or usual_jobs, realtime, overwrite)
    if dataset.submission and not realtime:
        write_submission(dataset, out)
        click.echo(f"Send {out / SUBMISSION} to the {dataset.submission} server for its scores.")
    elif any(clip.withheld for clip in dataset):
        click.echo(f"The results are in {out}. {dataset.name} withholds its ground truth, so there are no scores.")
    else:
        cards = scorecard.score(dataset, [out])
        write_report(out / REPORT, dataset, cards)
        click.echo(f"{scorecard.as_text(dataset, cards)}\nReport: {out / REPORT}")


@click.command()
@click.argument("groundtruth", type=EXISTING)
@click.argument("results", nargs=-1, required=True, type=EXISTING)
@options.dataset_options
@click.option("--truth", "truths", multiple=True, metavar="NAME=FILE", help="Other ground truth for one sequence.")
@click.option(
    "--rules",
    type=click.Choice(["standard", "otb", "lasot"], case_sensitive=False),
    help="How success and precision treat absent targets and lost frames.  [default: standard; lasot for LaSOT]",
)
@click.option("--realtime", is_flag=True, help="Score at each frame the box that was ready then, by the seconds taken.")
@click.option("--json", "as_json", is_flag=True, help="Print an object, or a list of them for several RESULTS.")
@click.option("--report", type=FILE, help="Write an HTML page.")
@click.option("--overwrite", is_flag=True, help="Replace the page if it exists.")
def score(
    groundtruth: Path,
    results: tuple[Path, ...],
    chosen: DataOptions,
    truths: tuple[str, ...],
    rules: str | None,
    realtime: bool,
    as_json: bool,
    report: Path | None,
    overwrite: bool,
) -> None:
    """Score and compare any trackers' results.

    GROUNDTRUTH is a data set as for `eval`, a folder of NAME.txt, or one file. Each of RESULTS is a folder of NAME.txt,
    or one file, with a line a frame: x,y,width,height[,confidence[,seconds]].
    """
    dataset = open_dataset(groundtruth, chosen.subset, chosen.fps, chosen.object_id)
    clips = {clip.name: clip for clip in dataset}
    for name, _, file in (pair.partition("=") for pair in truths):
        if name not in clips or not file:
            raise UserError(f"--truth takes NAME=FILE with a sequence of {dataset.name}, not {name!r}")
        [clips[name]] = labelled_clips(clips[name], Path(file).expanduser(), chosen.object_id)
    relabelled = replace(dataset, clips=list(clips.values()), rules=rules or dataset.rules)
    if report:
        inputs = [groundtruth, *results, *dataset.files, *relabelled.files]
        (check_own_outputs if report.suffix == ".html" else check_outputs)([report], inputs, overwrite)
    dataset = relabelled.only(chosen.sequences)
    cards = scorecard.score(dataset, results, realtime)
    if as_json:
        objects = [scorecard.as_json(dataset, card) for card in cards]
        click.echo(json.dumps(objects if len(objects) > 1 else objects[0], indent=2))
    else:
        click.echo(scorecard.as_text(dataset, cards))
    if report:
        from siamfcpp_ros.evaluation.benchmark_report import write_report

        write_report(report, dataset, cards)


@click.command()
@click.option("--fps", default=30.0, callback=checked_rate, help="The sequences' frame rate, which TraX does not send.")
@options.tracker_options
def trax(fps: float, make_tracker: TrackerOptions) -> None:
    """Serve the VOT toolkit, which starts this command from its trackers.ini."""
    serve(make_tracker(), fps)
