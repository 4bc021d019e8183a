"""Tracks a dataset with each GPU engine and with the FP32 network, and compares their success AUC.

usage: python -m benchmarks.engines DATASET [--model default --model fast] [--engine tensorrt --engine torch-cuda]

Each sequence is tracked from four starts, and every model and engine has its own processes. Since those share the GPU,
this measures accuracy alone: `siamfcpp doctor` and `siamfcpp bench` give the latency.

It fails if an engine does not run, or if its AUC is below FP32's by more than two standard errors of the
difference.
"""

import contextlib
import dataclasses
import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.accuracy import orders
from siamfcpp_ros.datasets.discovery import open_dataset
from siamfcpp_ros.datasets.sequence import Clip
from siamfcpp_ros.engines.selection import ENGINES, open_engine
from siamfcpp_ros.evaluation.metrics import overlaps, present, success_curve
from siamfcpp_ros.model.tracker_model import load_model
from siamfcpp_ros.tracking.tracker import Tracker

REFERENCE = "FP32"
STANDARD_ERRORS = 2


@functools.cache
def tracker_for(model_name: str, engine: str) -> Tracker:
    cv2.setNumThreads(1)
    model = load_model(model_name)
    if engine == REFERENCE:
        floats = {name: checksum for name, checksum in model.checksums.items() if ".int8." not in name}
        model, engine = dataclasses.replace(model, checksums=floats), "onnxruntime"
    return Tracker(engine=open_engine(model, engine))


def aucs(model: str, engine: str, clip: Clip) -> list[float]:
    """For each start. The clip is held in memory."""
    tracker = tracker_for(model, engine)
    stamps, frames = zip(*clip.open(), strict=True)
    results = []
    for order in orders(clip.truth):
        truth = clip.truth[order]
        estimates = [tracker.init(frames[order[0]], truth[0], stamps[0])]
        estimates += [tracker.update(frames[index], stamp) for index, stamp in zip(order[1:], stamps[1:], strict=False)]
        boxes = np.array([each.box or [np.nan] * 4 for each in estimates])
        results.append(float(success_curve(overlaps(boxes, truth)[present(truth)]).mean()))
    return results


@click.command(help=__doc__)
@click.argument("dataset", type=click.Path(exists=True, path_type=Path))
@click.option("--model", "models", multiple=True, default=["default", "fast"])
@click.option("--engine", "engines", multiple=True, type=click.Choice(list(ENGINES)), default=["tensorrt"])
@click.option("--workers", default=1, help="Processes for each model on each engine.")
@click.option("--reference-workers", default=1, help="Processes for each model in FP32, on the CPU.")
def main(dataset: Path, models: list[str], engines: list[str], workers: int, reference_workers: int) -> None:
    clips = sorted(open_dataset(dataset).clips, key=lambda clip: -len(clip.truth))
    failed = []
    with contextlib.ExitStack() as stack:
        runs = {}
        for model in models:
            for engine in (REFERENCE, *engines):
                count = reference_workers if engine == REFERENCE else workers
                pool = stack.enter_context(ProcessPoolExecutor(count, multiprocessing.get_context("spawn")))
                runs[model, engine] = [pool.submit(aucs, model, engine, clip) for clip in clips]
        for (model, engine), futures in runs.items():
            if error := next(filter(None, (each.exception() for each in futures)), None):
                click.echo(f"{model} {engine}: {error}")
                failed.append(f"{model} {engine}")
                continue
            found, wanted = (np.array([each.result() for each in runs[model, name]]) for name in (engine, REFERENCE))
            line = f"{model} {engine}: AUC {found.mean():.4f} over {found.size} runs, {found[:, 0].mean():.4f} forward"
            if engine != REFERENCE:
                differences = found - wanted
                error = differences.std(ddof=1) / np.sqrt(found.size)
                line += f"; {differences.mean():+.4f} against {REFERENCE}, with a standard error of {error:.4f}"
                if not differences.mean() >= -STANDARD_ERRORS * error:
                    failed.append(f"{model} {engine}")
            click.echo(line)
    if failed:
        raise click.ClickException(f"not run, or worse than {REFERENCE}: {', '.join(failed)}")
    click.echo(f"No engine is worse than {REFERENCE} by more than {STANDARD_ERRORS} standard errors.")


if __name__ == "__main__":
    main()
