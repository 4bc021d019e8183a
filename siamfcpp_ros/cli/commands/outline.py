"""`siamfcpp outline`"""

from pathlib import Path

import click

from siamfcpp_ros.errors import UserError


@click.command()
@click.argument("data", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--out", default="outlined", type=click.Path(file_okay=False, path_type=Path), help="The folder for the copies."
)
@click.option("--smallest", type=click.FloatRange(4), default=20, help="Skip smaller objects, in pixels across.")
def command(data: tuple[Path, ...], out: Path, smallest: float) -> None:
    """Copy DATA to OUT, and give its boxed objects model-labelled outlines with SAM 2.1, for training.

    Each DATA is a folder of images with an index.jsonl, or a folder of those. The same command resumes a stopped run.
    """
    from siamfcpp_ros.datasets.indexed import INDEX
    from siamfcpp_ros.training.devices import training_device
    from siamfcpp_ros.training.outlining import Outliner, outline_dataset

    sources: dict[str, Path] = {}
    for path in map(Path.resolve, data):
        if not (indexes := list(path.glob(INDEX)) or sorted(path.glob(f"*/{INDEX}"))):
            raise UserError(f"{path} holds no {INDEX} (docs/datasets.md shows the layout)")
        for source in (index.parent for index in indexes):
            if sources.setdefault(source.name, source) != source:
                raise UserError(f"two data sets are named {source.name}: rename one")
            if (out / source.name).resolve() == source.resolve():
                raise UserError(f"the copy of {source} would replace it: choose another --out")
    with training_device() as device:
        outliner = Outliner(device)
        for name, source in sources.items():
            outline_dataset(source, out / name, outliner, smallest)
    click.echo(out)
