"""`siamfcpp calibrate`"""

import dataclasses
from pathlib import Path

import click


@click.command()
@click.argument("model")
@click.argument("datasets", metavar="DATASET...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
def command(model: str, datasets: tuple[Path, ...], out: Path) -> None:
    """Copy MODEL to OUT, with confidence and quality fitted to how it does on each DATASET.

    Parts of the footage are run again with the target painted out, so that confidence allows for hidden targets.
    """
    from tqdm import tqdm

    from siamfcpp_ros.datasets.discovery import open_dataset
    from siamfcpp_ros.engines.selection import open_engine
    from siamfcpp_ros.evaluation.reliability import Claims, fit_curves, fitting_runs
    from siamfcpp_ros.files.atomic import check_unused
    from siamfcpp_ros.model.tracker_model import load_model, save_model
    from siamfcpp_ros.tracking.tracker import Tracker

    check_unused(out)
    source = load_model(model)
    tracker = Tracker(engine=open_engine(source))
    clips = [clip for dataset in datasets for clip in open_dataset(dataset)]
    runs = [run for clip in tqdm(clips, unit="sequence") for run in fitting_runs(tracker, clip)]
    spec = dataclasses.replace(source.spec, calibration=fit_curves(Claims.pooled(runs)))
    click.echo(save_model(out, spec, source.files()).folder)
