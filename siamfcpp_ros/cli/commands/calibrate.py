"""`siamfcpp calibrate`"""

import dataclasses
from pathlib import Path

import click


@click.command()
@click.argument("model")
@click.argument("dataset", type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
def command(model: str, dataset: Path, out: Path) -> None:
    """Copy MODEL to OUT, with confidence and quality fitted to how it does on DATASET."""
    from tqdm import tqdm

    from siamfcpp_ros.datasets.discovery import open_dataset
    from siamfcpp_ros.engines.selection import open_engine
    from siamfcpp_ros.evaluation.reliability import Claims, collect_claims, fit_curves
    from siamfcpp_ros.files import check_unused
    from siamfcpp_ros.model import load_model, save_model
    from siamfcpp_ros.tracking.tracker import Tracker

    check_unused(out)
    source = load_model(model)
    raw = dataclasses.replace(source, spec=dataclasses.replace(source.spec, calibration={}))
    tracker = Tracker(engine=open_engine(raw))
    runs = [collect_claims([tracker], clip)[0] for clip in tqdm(open_dataset(dataset).clips, unit="sequence")]
    spec = dataclasses.replace(source.spec, calibration=fit_curves(Claims.pooled(runs)))
    click.echo(save_model(out, spec, source.files()).folder)
