"""The commands that make a model. Each imports torch only once it runs."""

from pathlib import Path

import click

from siamfcpp_ros.cli.options import EXISTING, EXISTING_FILE, EXISTING_FOLDER, FOLDER
from siamfcpp_ros.datasets.indexed import INDEX
from siamfcpp_ros.datasets.objects import find_datasets
from siamfcpp_ros.errors import UserError

IMAGENET_WEIGHTS = "timm/efficientnet_lite0.ra_in1k"


@click.command()
@click.argument("data", nargs=-1, required=True, type=EXISTING)
@click.option("--out", required=True, type=FOLDER, help="The run's folder.")
@click.option("--recipe", help="A YAML file, or an included recipe such as fast.  [default: default]")
@click.option("--pretrained", help="A model to fine-tune, or a backbone's safetensors file or Hugging Face name.")
@click.option("--minutes", type=click.FloatRange(0, min_open=True), help="Fit the whole schedule into this time.")
@click.option("--threads", type=click.IntRange(1), help="CPU threads.  [default: torch's choice]")
@click.option("--workers", type=click.IntRange(0), default=0, help="Processes that make pairs; a GPU needs several.")
@click.option("--save-every", type=click.FloatRange(0), default=60, help="Seconds between checkpoints.")
def train(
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
    from siamfcpp_ros.training.devices import training_device
    from siamfcpp_ros.training.fine_tuning import choose_recipe, finish, hold_back
    from siamfcpp_ros.training.pretrained import starting_model
    from siamfcpp_ros.training.run import check_run_folder
    from siamfcpp_ros.training.tracker_run import TrackerRun

    check_run_folder(out, [*data, *(Path(each) for each in (recipe, pretrained) if each)])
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


@click.command("train-click")
@click.argument("data", nargs=-1, required=True, type=EXISTING)
@click.option("--out", required=True, type=FOLDER, help="The run's folder.")
@click.option("--samples", type=click.IntRange(min=1), default=540_000, help="Stop after this many clicks.")
@click.option("--minutes", type=click.FloatRange(min=0, min_open=True), help="Stop after this long, annealed.")
@click.option("--pretrained", default=IMAGENET_WEIGHTS, help="A model, a safetensors file or a Hugging Face name.")
def train_click(data: tuple[Path, ...], out: Path, samples: int, minutes: float | None, pretrained: str) -> None:
    """Train the model that turns a click into a box.

    DATA is as for `siamfcpp train`. The model is written to OUT/model. Repeat the command to resume a stopped run.
    """
    from siamfcpp_ros.network.click import export_click_model
    from siamfcpp_ros.training.click_run import ClickRun
    from siamfcpp_ros.training.click_samples import with_derived
    from siamfcpp_ros.training.devices import training_device
    from siamfcpp_ros.training.pretrained import shareable
    from siamfcpp_ros.training.run import check_run_folder

    check_run_folder(out, [*data, Path(pretrained)])
    datasets = find_datasets(data)
    with training_device() as device:
        run = ClickRun(out, [each.name for each in datasets], samples, pretrained, device)
        writes = run.train(with_derived(datasets), minutes)
    if writes:
        provenance = {"datasets": run.datasets, "pretrained": shareable(pretrained), "samples": run.seen}
        export_click_model(run.network, out / "model", provenance)
        click.echo(f"wrote {out / 'model'}")


@click.command()
@click.argument("data", nargs=-1, required=True, type=EXISTING_FOLDER)
@click.option("--out", default="outlined", type=FOLDER, help="The folder for the copies.")
@click.option("--smallest", type=click.FloatRange(4), default=20, help="Skip smaller objects, in pixels across.")
def outline(data: tuple[Path, ...], out: Path, smallest: float) -> None:
    """Copy DATA to OUT, and give its boxed objects model-labelled outlines with SAM 2.1, for training.

    Each DATA is a folder of images with an index.jsonl, or a folder of those. The same command resumes a stopped run.
    """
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


@click.command()
@click.argument("run", type=EXISTING_FOLDER)
@click.argument("model", type=click.Path(path_type=Path))
@click.option("--search-size", type=click.IntRange(159, 1023), help="Smaller is faster, and sees less of the scene.")
@click.option("--int8", multiple=True, type=EXISTING, metavar="DATA", help="Add INT8 graphs, with this data's ranges.")
def export(run: Path, model: Path, search_size: int | None, int8: tuple[Path, ...]) -> None:
    """Write the latest checkpoint of a training RUN, finished or not, as a MODEL folder for --model."""
    from siamfcpp_ros.training.tracker_run import TrackerRun

    click.echo(TrackerRun.resume(run).export(model, search_size, find_datasets(int8)).folder)


@click.command("import")
@click.argument("checkpoint", type=EXISTING_FILE)
@click.argument("model", type=click.Path(path_type=Path))
def import_(checkpoint: Path, model: Path) -> None:
    """Convert a SiamFC++ authors' CHECKPOINT (.pkl) into a MODEL folder for --model.

    It takes their AlexNet and GoogLeNet networks, and runs no pickled code.
    """
    from siamfcpp_ros.network.checkpoint import import_checkpoint

    imported = import_checkpoint(checkpoint, model)
    click.echo(f"{imported.folder}: SiamFC++ on {imported.spec.architecture}, with the authors' UAV123 settings")
