"""`siamfcpp eval`"""

import os
from pathlib import Path

import click

from siamfcpp_ros.cli.data_options import check_own_outputs, dataset_options
from siamfcpp_ros.cli.options import TrackerOptions, tracker_options

MOST_JOBS = 8  # unless asked: each holds an engine, perhaps in a GPU's memory


@click.command()
@click.argument("dataset_path", metavar="DATASET", type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The results' folder.")
@dataset_options
@click.option("--realtime", is_flag=True, help="Drop frames as the node would, and keep the box ready at each frame.")
@click.option("--jobs", "-j", type=click.IntRange(1, 256), help="Sequences at once.  [default: as the cores allow]")
@click.option("--overwrite", is_flag=True, help="Run again, replacing this command's earlier results in --out.")
@tracker_options
def command(
    dataset_path: Path,
    out: Path,
    subset: str | None,
    sequences: tuple[str, ...],
    object_id: int | None,
    fps: float | None,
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
    from siamfcpp_ros.datasets.discovery import open_dataset
    from siamfcpp_ros.evaluation import run_manifest, running, scorecard
    from siamfcpp_ros.evaluation.benchmark_report import write_report
    from siamfcpp_ros.evaluation.submission import write_submission
    from siamfcpp_ros.model.tracker_model import load_model

    dataset = open_dataset(dataset_path, subset, fps, object_id).only(sequences)
    names = [run_manifest.MANIFEST, run_manifest.REPORT, run_manifest.SUBMISSION, *(f"{c.name}.txt" for c in dataset)]
    inputs = [dataset_path, load_model(make_tracker.model).folder, *(p for c in dataset for p in (c.labels, c.footage))]
    check_own_outputs([out / name for name in names], inputs)
    if jobs is None:
        cores = len(os.sched_getaffinity(0))
        jobs = 1 if realtime else min(MOST_JOBS, max(1, cores // make_tracker.threads))
    running.run(dataset, make_tracker, out, jobs=jobs, realtime=realtime, overwrite=overwrite)
    if dataset.submission and not realtime:
        write_submission(dataset, out, out / run_manifest.SUBMISSION)
        click.echo(f"Send {out / run_manifest.SUBMISSION} to the {dataset.submission} server for its scores.")
    elif any(clip.withheld for clip in dataset):
        click.echo(f"The results are in {out}. {dataset.name} withholds its ground truth, so there are no scores.")
    else:
        cards = [scorecard.score(dataset, out, scorecard.tracker_names([out], dataset)[0])]
        write_report(out / run_manifest.REPORT, dataset, cards)
        click.echo(f"{scorecard.as_text(dataset, cards)}\nReport: {out / run_manifest.REPORT}")
