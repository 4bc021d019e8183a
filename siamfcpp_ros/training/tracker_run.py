"""A training run of the tracker's network, and the model that it gives."""

import copy
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from siamfcpp_ros.datasets.objects import Dataset
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model.tracker_model import Model, load_model
from siamfcpp_ros.network.architectures import build_network, check_search_size
from siamfcpp_ros.network.export import export_model, load_network
from siamfcpp_ros.network.light import LightSiamFCpp
from siamfcpp_ros.network.light_backbones import MobileNet
from siamfcpp_ros.network.siamfcpp import TEMPLATE_SIZE
from siamfcpp_ros.training.devices import CPU
from siamfcpp_ros.training.objective import Objective
from siamfcpp_ros.training.pairs import Pair, PairMaker
from siamfcpp_ros.training.pretrained import STEM_CROPS, fit_patch_stem, load_weights, pretrained_weights, shareable
from siamfcpp_ros.training.recipe import Recipe, Stage
from siamfcpp_ros.training.run import CHECKPOINT, Run, read_checkpoint
from siamfcpp_ros.training.sampler import Sampler

INT8_PAIRS = 128


class TrackerRun(Run):
    unit = "pairs"

    def __init__(self, folder: Path, recipe: Recipe, datasets: list[str], device: torch.device) -> None:
        torch.manual_seed(recipe.seed)
        super().__init__(folder, recipe, datasets, build_network(recipe.architecture, recipe.search_size), device)
        self.header = {"recipe": recipe.model_dump()}
        self.average = copy.deepcopy(self.network).eval()  # the weights that are exported
        self.parts.insert(1, self.average)

    @classmethod
    def open(cls, folder: Path, recipe: Recipe, data: Sequence[Dataset], device: torch.device = CPU) -> "TrackerRun":
        """Resume the run in `folder`, or begin one."""
        names = [each.name for each in data]
        if (folder / CHECKPOINT).exists():
            run = cls.resume(folder, device)
            changed = [name for name, value in recipe if value != getattr(run.recipe, name)]
            if changed := changed + ["the data"] * (names != run.datasets):
                raise UserError(
                    f"{folder} holds a run that differs in {', '.join(changed)}: choose another folder, "
                    "or resume it with its own data and without --recipe"
                )
            return run
        for size in filter(None, {recipe.search_size}.union(*(stage.search_sizes for stage in recipe.stages))):
            check_search_size(recipe.architecture, size)
        run = cls(folder, recipe, names, device)
        if recipe.pretrained:
            run._start_from(recipe.pretrained, data)
        elif recipe.stage(0).frozen:
            raise UserError("the recipe freezes backbone stages, which would stay random: give --pretrained weights")
        return run

    @classmethod
    def resume(cls, folder: Path, device: torch.device = CPU) -> "TrackerRun":
        saved = read_checkpoint(folder, "recipe", "train")
        run = cls(folder, Recipe.stored(saved["recipe"]), saved["datasets"], device)
        run.restore(saved)
        return run

    def _start_from(self, source: str, data: Sequence[Dataset]) -> None:
        weights, backbone = pretrained_weights(source), self.network.basemodel
        stem = weights.get("conv_stem.weight")
        if any(name.startswith("basemodel.") for name in weights):
            load_weights(self.network, self.network, weights, source)
        elif self.recipe.architecture == "mobilenet-id" and stem is not None and stem.shape[-1] == 3:
            # ImageNet's MobileNet has no stem over patches, so ours is fitted to stand in for its own.
            load_weights(imagenet := MobileNet(), imagenet.pretrained(), weights, source)
            crops = np.stack([pair.search for pair in self._typical_pairs(data, TEMPLATE_SIZE, STEM_CROPS)])
            fit_patch_stem(backbone, imagenet.to(self.device), torch.from_numpy(crops).to(self.device))
        else:
            load_weights(backbone, backbone.pretrained(), weights, source)
        self.average.load_state_dict(self.network.state_dict())

    def _typical_pairs(self, data: Sequence[Dataset], search_size: int, count: int) -> list[Pair]:
        sampler = Sampler(data, self.recipe.shares, self.recipe.category_weights)
        maker = PairMaker(sampler, self.recipe.pairs, search_size, [self.recipe.seed])
        return [maker.make() for _ in range(count)]

    def objective(self) -> Objective:
        teacher = load_network(load_model(self.recipe.teacher)).requires_grad_(False) if self.recipe.teacher else None
        if teacher and not (isinstance(teacher, LightSiamFCpp) and isinstance(self.network, LightSiamFCpp)):
            raise UserError("a teacher and its student must both have a light architecture, so that their cells agree")
        return Objective(self.network, self.recipe, teacher and teacher.to(self.device))

    def samples(self, sampler: Sampler, stage: Stage, number: int) -> list[Pair]:
        sizes = stage.search_sizes or [self.average.search_size]
        maker = PairMaker(sampler, self.recipe.pairs, sizes[number % len(sizes)], [self.recipe.seed, number])
        return [maker.make() for _ in range(self.recipe.batch_size)]

    def step(self, objective: nn.Module, batch: list[Tensor], progress: float) -> dict[str, float]:
        losses, earlier = super().step(objective, batch, progress), self.seen / self.recipe.batch_size - 1
        memory = min(self.recipe.averaging, earlier / (earlier + 10))
        for mean, value in zip(self.average.state_dict().values(), self.network.state_dict().values(), strict=True):
            if mean.is_floating_point():
                mean.lerp_(value, 1 - memory)
        return losses

    def export(
        self, folder: Path, search_size: int | None = None, int8_data: Sequence[Dataset] = (), narrow: bool = True
    ) -> Model:
        """With `int8_data`, on which its ranges are measured, the model also gets INT8 graphs for the CPU."""
        recipe, network = self.recipe, self.average.to(CPU)
        if search_size:
            check_search_size(recipe.architecture, search_size)
            network.search_size = search_size
        sources = {name: shareable(getattr(recipe, name)) for name in ("pretrained", "teacher")}
        provenance = {
            "origin": "siamfcpp train",
            "data": self.datasets,
            "pairs": self.seen,
            "minutes": round(self.seconds / 60, 1),
            "recipe": recipe.model_dump(exclude={"tracking"}) | sources,
        }
        pairs = self._typical_pairs(int8_data, network.search_size, INT8_PAIRS) if int8_data else []
        crops = [(pair.template, pair.search) for pair in pairs]
        return export_model(network, recipe.architecture, folder, recipe.tracking, provenance, crops, narrow)
