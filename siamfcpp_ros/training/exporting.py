"""From a training run to a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from siamfcpp_ros.datasets.objects import Dataset
from siamfcpp_ros.model.tracker_model import Model
from siamfcpp_ros.network.architectures import check_search_size
from siamfcpp_ros.network.export import export_model
from siamfcpp_ros.training.pairs import PairMaker
from siamfcpp_ros.training.run import shareable
from siamfcpp_ros.training.sampler import Sampler
from siamfcpp_ros.training.tracker_run import TrackerRun

INT8_PAIRS = 128


def export_run(
    folder: Path,
    destination: Path,
    search_size: int | None = None,
    int8_data: Sequence[Dataset] = (),
    narrow_size: int | Literal["auto"] | None = "auto",
) -> Model:
    """With `int8_data`, on which its ranges are measured, the model also gets an INT8 graph for the CPU."""
    run = TrackerRun.resume(folder)
    recipe, network = run.recipe, run.average
    if search_size:
        check_search_size(recipe.architecture, search_size)
        network.search_size = search_size
    recipe = recipe.model_copy(update={name: shareable(getattr(recipe, name)) for name in ("pretrained", "teacher")})
    provenance = {
        "origin": "siamfcpp train",
        "data": run.datasets,
        "pairs": run.seen,
        "minutes": round(run.seconds / 60, 1),
        "recipe": recipe.model_dump(exclude={"tracking"}),
    }
    pairs = []
    if int8_data:
        sampler = Sampler(int8_data, recipe.shares, recipe.category_weights)
        maker = PairMaker(sampler, recipe.pairs, network.search_size, [recipe.seed])
        pairs = [maker.make() for _ in range(INT8_PAIRS)]
    crops = [(pair.template, pair.search) for pair in pairs]
    return export_model(
        network, recipe.architecture, destination, recipe.tracking, provenance, crops or None, narrow_size
    )
