"""`siamfcpp calibrate`"""

import dataclasses
from pathlib import Path

import click

FEWEST_SEQUENCES = 3


@click.command()
@click.argument("model")
@click.argument("datasets", metavar="DATASET...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--rounds", type=click.IntRange(1, 100), default=2, help="Each stages every kind of trial again.")
def command(model: str, datasets: tuple[Path, ...], out: Path, rounds: int) -> None:
    """Copy MODEL to OUT, with the scorer that gives its confidence fitted on each DATASET.

    The footage is tracked with covers, pans, cuts, outages, changes of look and distractors staged on it. The model
    keeps the weights that it has unless the new ones do better on sequences that they were not fitted on.
    """
    import numpy as np
    from tqdm import tqdm

    from siamfcpp_ros.datasets.discovery import open_dataset
    from siamfcpp_ros.errors import UserError
    from siamfcpp_ros.evaluation.staging import trials
    from siamfcpp_ros.files.atomic import check_unused
    from siamfcpp_ros.model.tracker_model import save_model
    from siamfcpp_ros.tracking.tracker import Tracker
    from siamfcpp_ros.training.scorer import Recorder, fitted_table, folds, weights_of

    check_unused(out)
    tracker = Tracker(model)
    source, table, recorder = tracker.engine.model, dict(tracker.scorer.table), Recorder(tracker)
    clips = [clip for dataset in datasets for clip in open_dataset(dataset)]
    rng = np.random.default_rng(0)
    for number, kind, trial in tqdm(trials(clips, rounds, rng), unit=" trials", disable=None):
        recorder.run(trial, number, patient=kind != "plain" and rng.random() < 0.5)
    record = recorder.record()
    if not len(record.iou):
        raise UserError("no target could be tracked for a trial: a sequence needs 40 frames, and a clear view")
    prior = weights_of(table)
    fitted = fitted_table(record, prior)
    table["quality"], count = fitted["quality"], len(set(record.sequence))
    if count < FEWEST_SEQUENCES:
        click.echo(f"Only the quality was fitted, since the scorer needs {FEWEST_SEQUENCES} sequences.")
    else:
        before = record.loss(prior) / len(record.starts)
        after = sum(held.loss(weights) for held, weights in folds(record, prior)) / len(record.starts)
        table.update(fitted if after < before else {})
        kept = "new weights are taken" if after < before else "model keeps its weights"
        click.echo(f"Cross entropy on {count} sequences: {before:.3f} before, {after:.3f} cross-validated. The {kept}.")
    spec = dataclasses.replace(source.spec, calibration={name: list(each) for name, each in table.items()})
    click.echo(save_model(out, spec, source.files()).folder)
