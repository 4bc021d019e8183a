"""`siamfcpp export`"""

from pathlib import Path

import click


@click.command()
@click.argument("run", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("model", type=click.Path(path_type=Path))
@click.option(
    "--search-size", type=click.IntRange(159, 1023), help="Smaller is faster, and sees less around the target."
)
def command(run: Path, model: Path, search_size: int | None) -> None:
    """Write the latest checkpoint of a training RUN, finished or not, as a MODEL folder for --model."""
    from siamfcpp_ros.training.run import export_run

    click.echo(export_run(run, model, search_size).folder)
