"""`siamfcpp import`"""

from pathlib import Path

import click


@click.command()
@click.argument("checkpoint", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("model", type=click.Path(path_type=Path))
def command(checkpoint: Path, model: Path) -> None:
    """Convert a SiamFC++ authors' CHECKPOINT (.pkl) into a MODEL folder for --model.

    It takes their AlexNet and GoogLeNet networks, and runs no pickled code.
    """
    from siamfcpp_ros.network.checkpoint import import_checkpoint

    imported = import_checkpoint(checkpoint, model)
    click.echo(f"{imported.folder}: SiamFC++ on {imported.spec.architecture}, with the authors' UAV123 settings")
