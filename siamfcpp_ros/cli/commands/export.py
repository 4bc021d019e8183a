"""`siamfcpp export`"""

from pathlib import Path

import click


@click.command()
@click.argument("run", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("model", type=click.Path(path_type=Path))
@click.option(
    "--search-size", type=click.IntRange(159, 1023), help="Smaller is faster, and sees less around the target."
)
@click.option(
    "--int8",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    metavar="DATA",
    help="Add an INT8 graph for the CPU, with ranges measured on this training data.",
)
def command(run: Path, model: Path, search_size: int | None, int8: tuple[Path, ...]) -> None:
    """Write the latest checkpoint of a training RUN, finished or not, as a MODEL folder for --model."""
    from siamfcpp_ros.datasets.objects import find_datasets
    from siamfcpp_ros.training.tracker_run import TrackerRun

    click.echo(TrackerRun.resume(run).export(model, search_size, find_datasets(int8)).folder)
