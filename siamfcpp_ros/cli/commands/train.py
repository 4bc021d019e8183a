"""`siamfcpp train`"""

from pathlib import Path

import click


@click.command()
@click.argument("data", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The run's folder.")
@click.option("--recipe", default="default", help="A YAML file, or default, fast, alexnet or googlenet.")
@click.option("--pretrained", help="Start from this safetensors file or Hugging Face repository, not the recipe's.")
@click.option("--minutes", type=click.FloatRange(0, min_open=True), help="Fit the whole schedule into this time.")
@click.option("--threads", type=click.IntRange(1), help="CPU threads.  [default: torch's choice]")
@click.option("--workers", type=click.IntRange(0), default=0, help="Processes that make pairs; a GPU needs several.")
@click.option("--save-every", type=click.FloatRange(0), default=60, help="Seconds between checkpoints.")
def command(
    data: tuple[Path, ...],
    out: Path,
    recipe: str,
    pretrained: str | None,
    minutes: float | None,
    threads: int | None,
    workers: int,
    save_every: float,
) -> None:
    """Train a model on DATA, and write it to OUT/model. The same command resumes a run that was stopped."""
    import torch

    from siamfcpp_ros.datasets.objects import find_datasets
    from siamfcpp_ros.files import check_unused
    from siamfcpp_ros.training.exporting import export_run
    from siamfcpp_ros.training.loop import train, training_device
    from siamfcpp_ros.training.recipe import load_recipe
    from siamfcpp_ros.training.tracker_run import TrackerRun

    check_unused(out / "model")
    chosen = load_recipe(recipe)
    if pretrained:
        chosen = chosen.model_copy(update={"pretrained": pretrained})
    if threads:
        torch.set_num_threads(threads)
    datasets = find_datasets(data)
    click.echo(", ".join(f"{each.name}: {len(each.tracks)} objects" for each in datasets), err=True)
    with training_device() as device:
        run = TrackerRun.open(out, chosen, [each.name for each in datasets], device)
        writes = train(run, datasets, minutes=minutes, workers=workers, save_seconds=save_every)
    if writes:
        click.echo(export_run(out, out / "model").folder)
