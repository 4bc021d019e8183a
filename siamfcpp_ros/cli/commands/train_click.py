from pathlib import Path

import click

from siamfcpp_ros.cli.data_options import check_own_outputs

IMAGENET_WEIGHTS = "timm/efficientnet_lite0.ra_in1k"


@click.command("train-click")
@click.argument("data", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The run's folder.")
@click.option("--samples", type=click.IntRange(min=1), default=540_000, help="Stop after this many clicks.")
@click.option("--minutes", type=click.FloatRange(min=0, min_open=True), help="Stop after this long, annealed.")
@click.option(
    "--pretrained", default=IMAGENET_WEIGHTS, help="A Hugging Face repository, a safetensors file or a model."
)
def command(data: tuple[Path, ...], out: Path, samples: int, minutes: float | None, pretrained: str) -> None:
    """Train the model that turns a click into a box.

    DATA is as for `siamfcpp train`. The model is written to OUT/model. Repeat the command to resume a stopped run.
    """
    from siamfcpp_ros.datasets.objects import find_datasets
    from siamfcpp_ros.files.atomic import check_unused
    from siamfcpp_ros.model.click_model import save_click_model
    from siamfcpp_ros.network.click import export_click_graph
    from siamfcpp_ros.training.click.derived import with_derived
    from siamfcpp_ros.training.click.run import ClickRun
    from siamfcpp_ros.training.devices import training_device
    from siamfcpp_ros.training.pretrained import shareable
    from siamfcpp_ros.training.run import CHECKPOINT, LOG

    check_unused(out / "model")
    check_own_outputs([out / CHECKPOINT, out / LOG], [*data, Path(pretrained)])
    datasets = find_datasets(data)
    with training_device() as device:
        run = ClickRun(out, [each.name for each in datasets], samples, pretrained, device)
        writes = run.train(with_derived(datasets), minutes)
    if writes:
        provenance = {"datasets": run.datasets, "pretrained": shareable(pretrained), "samples": run.seen}
        save_click_model(out / "model", export_click_graph(run.network), provenance)
        click.echo(f"wrote {out / 'model'}")
