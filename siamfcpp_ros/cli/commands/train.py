"""`siamfcpp train`"""

from pathlib import Path

import click

from siamfcpp_ros.cli.data_options import check_own_outputs


@click.command()
@click.argument("data", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The run's folder.")
@click.option("--recipe", help="A YAML file, or an included recipe such as fast.  [default: default]")
@click.option(
    "--pretrained",
    help="A model to fine-tune (default, fast or a folder), or a backbone's safetensors file or Hugging Face name.",
)
@click.option("--minutes", type=click.FloatRange(0, min_open=True), help="Fit the whole schedule into this time.")
@click.option("--threads", type=click.IntRange(1), help="CPU threads.  [default: torch's choice]")
@click.option("--workers", type=click.IntRange(0), default=0, help="Processes that make pairs; a GPU needs several.")
@click.option("--save-every", type=click.FloatRange(0), default=60, help="Seconds between checkpoints.")
def command(
    data: tuple[Path, ...],
    out: Path,
    recipe: str | None,
    pretrained: str | None,
    minutes: float | None,
    threads: int | None,
    workers: int,
    save_every: float,
) -> None:
    """Train a model on DATA, and write it to OUT/model. The same command resumes a run that was stopped.

    With --pretrained default, it adapts the shipped model gently, and scores both on a part of DATA that it held back.
    """
    from siamfcpp_ros.datasets.objects import find_datasets
    from siamfcpp_ros.files.atomic import check_unused
    from siamfcpp_ros.training.devices import training_device
    from siamfcpp_ros.training.fine_tuning import choose_recipe, finish
    from siamfcpp_ros.training.held_back import hold_back
    from siamfcpp_ros.training.pretrained import starting_model
    from siamfcpp_ros.training.run import CHECKPOINT, LOG
    from siamfcpp_ros.training.tracker_run import TrackerRun

    check_unused(out / "model")
    check_own_outputs([out / CHECKPOINT, out / LOG], [*data, *(Path(each) for each in (recipe, pretrained) if each)])
    chosen = choose_recipe(recipe, pretrained, out)
    start = starting_model(chosen.pretrained) if chosen.pretrained and chosen.held_back else None
    datasets = find_datasets(data)
    click.echo(", ".join(f"{each.name}: {len(each.tracks)} objects" for each in datasets), err=True)
    trained, held = hold_back(datasets, chosen.held_back if start else 0, chosen.seed)
    with training_device(threads) as device:
        run = TrackerRun.open(out, chosen, datasets, device)
        if not run.train(trained, minutes, workers, save_every):
            return
    if start:
        click.echo(f"{out / 'model'}\n{finish(run, start, trained, held, out / 'model')}")
    else:
        click.echo(run.export(out / "model").folder)
