"""`siamfcpp score`"""

import json
from dataclasses import replace
from pathlib import Path

import click

from siamfcpp_ros.cli.data_options import check_own_outputs, dataset_options
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.files.outputs import check_outputs

EXISTING = click.Path(exists=True, path_type=Path)


@click.command()
@click.argument("groundtruth", type=EXISTING)
@click.argument("results", nargs=-1, required=True, type=EXISTING)
@dataset_options
@click.option("--truth", "truths", multiple=True, metavar="NAME=FILE", help="Other ground truth for one sequence.")
@click.option(
    "--rules",
    type=click.Choice(["standard", "otb", "lasot"], case_sensitive=False),
    help="How success and precision treat absent targets and lost frames.  [default: standard; lasot for LaSOT]",
)
@click.option("--realtime", is_flag=True, help="Score at each frame the box that was ready then, by the seconds taken.")
@click.option("--json", "as_json", is_flag=True, help="Print an object, or a list of them for several RESULTS.")
@click.option("--report", type=click.Path(dir_okay=False, path_type=Path), help="Write an HTML page.")
@click.option("--overwrite", is_flag=True, help="Replace the page if it exists.")
def command(
    groundtruth: Path,
    results: tuple[Path, ...],
    subset: str | None,
    sequences: tuple[str, ...],
    object_id: int | None,
    fps: float | None,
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
    from siamfcpp_ros.datasets.discovery import open_dataset
    from siamfcpp_ros.datasets.own import labelled_clips
    from siamfcpp_ros.evaluation import scorecard

    dataset = open_dataset(groundtruth, subset, fps, object_id)
    clips = {clip.name: clip for clip in dataset}
    for name, _, file in (pair.partition("=") for pair in truths):
        if name not in clips or not file:
            raise UserError(f"--truth takes NAME=FILE with a sequence of {dataset.name}, not {name!r}")
        [clips[name]] = labelled_clips(clips[name], Path(file).expanduser(), object_id)
    inputs = [
        groundtruth,
        *results,
        *(path for clip in [*dataset, *clips.values()] for path in (clip.labels, clip.footage)),
    ]
    if report:
        (check_own_outputs if report.suffix == ".html" else check_outputs)([report], inputs, overwrite)
    dataset = replace(dataset, clips=list(clips.values()), rules=rules or dataset.rules).only(sequences)
    names = scorecard.tracker_names(results, dataset)
    cards = [scorecard.score(dataset, path, name, realtime) for path, name in zip(results, names, strict=True)]
    if as_json:
        objects = [scorecard.as_json(dataset, card) for card in cards]
        click.echo(json.dumps(objects if len(objects) > 1 else objects[0], indent=2))
    else:
        click.echo(scorecard.as_text(dataset, cards))
    if report:
        from siamfcpp_ros.evaluation.benchmark_report import write_report

        write_report(report, dataset, cards)
