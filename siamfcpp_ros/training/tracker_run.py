"""A training run of the tracker's network."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import torch

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model.tracker_model import load_model
from siamfcpp_ros.network.architectures import build_network, check_search_size
from siamfcpp_ros.network.export import load_network
from siamfcpp_ros.network.light import LightSiamFCpp
from siamfcpp_ros.network.siamfcpp import TEMPLATE_SIZE, SiamFCpp
from siamfcpp_ros.training.distilling import STEM_CROPS, fit_patch_stem
from siamfcpp_ros.training.objective import Objective
from siamfcpp_ros.training.pairs import PairMaker
from siamfcpp_ros.training.recipe import Recipe, Stage
from siamfcpp_ros.training.run import CHECKPOINT, CPU, Run, load_weights, pretrained_weights, read_checkpoint
from siamfcpp_ros.training.sampler import Sampler


class TrackerRun(Run):
    unit = "pairs"

    def __init__(self, folder: Path, recipe: Recipe, datasets: list[str], device: torch.device) -> None:
        torch.manual_seed(recipe.seed)
        super().__init__(folder, recipe, datasets, build_network(recipe.architecture, recipe.search_size), device)
        self.average = copy.deepcopy(self.network).eval()  # the weights that are exported
        self.parts.insert(1, self.average)
        self._imagenet: Any = None

    @classmethod
    def open(cls, folder: Path, recipe: Recipe, datasets: list[str], device: torch.device = CPU) -> "TrackerRun":
        """Resume the run in `folder`, or begin one."""
        if (folder / CHECKPOINT).exists():
            run = cls.resume(folder, device)
            changed = [name for name, value in recipe if value != getattr(run.recipe, name)]
            changed += ["the data"] * (datasets != run.datasets)
            if changed:
                raise UserError(
                    f"{folder} holds a run that differs in {', '.join(changed)}: choose another folder, "
                    "or resume it with its own data and without --recipe"
                )
            return run
        for size in filter(
            None, {recipe.search_size, *(size for stage in recipe.stages for size in stage.search_sizes)}
        ):
            check_search_size(recipe.architecture, size)
        run = cls(folder, recipe, datasets, device)
        if recipe.pretrained:
            run._start_from(pretrained_weights(recipe.pretrained), recipe.pretrained)
            run.average.load_state_dict(run.network.state_dict())
        elif recipe.stage(0).frozen:
            raise UserError("the recipe freezes backbone stages, which would stay random: give --pretrained weights")
        return run

    @classmethod
    def resume(cls, folder: Path, device: torch.device = CPU) -> "TrackerRun":
        saved = read_checkpoint(folder, "recipe", "train")
        run = cls(folder, Recipe.stored(saved["recipe"]), saved["datasets"], device)
        run.restore(saved)
        return run

    def _start_from(self, weights: dict[str, torch.Tensor], source: str) -> None:
        """ImageNet's MobileNet has no stem over patches, so `prepare` fits one to stand in for its own."""
        network, stem = self.network, weights.get("conv_stem.weight")
        if self.recipe.architecture == "mobilenet-id" and stem is not None and stem.shape[-1] == 3:
            network = build_network("mobilenet")
            self._imagenet = network.basemodel
        load_weights(network, weights, source)

    def header(self) -> dict[str, Any]:
        return {"recipe": self.recipe.model_dump()}

    def objective(self, stage: Stage) -> Objective:
        return Objective(self.network, self.recipe, self._teacher())

    def _teacher(self) -> SiamFCpp | None:
        if not self.recipe.teacher:
            return None
        teacher = load_network(load_model(self.recipe.teacher))
        if not (isinstance(teacher, LightSiamFCpp) and isinstance(self.network, LightSiamFCpp)):
            raise UserError("a teacher and its student must both have a light architecture, so that their cells agree")
        return teacher.requires_grad_(False).to(self.device)

    def prepare(self, sampler: Sampler) -> None:
        if self._imagenet:
            maker = PairMaker(sampler, self.recipe.pairs, TEMPLATE_SIZE, [self.recipe.seed])
            crops = torch.from_numpy(np.stack([maker.make().search for _ in range(STEM_CROPS)]))
            fit_patch_stem(self.network.basemodel, self._imagenet.to(self.device), crops.to(self.device))
            self.average.load_state_dict(self.network.state_dict())

    def batch(self, sampler: Sampler, stage: Stage, number: int) -> list[tuple[np.ndarray | int, ...]]:
        sizes = stage.search_sizes or [self.average.search_size]
        maker = PairMaker(sampler, self.recipe.pairs, sizes[number % len(sizes)], [self.recipe.seed, number])
        pairs = [maker.make() for _ in range(self.recipe.batch_size)]
        return [(pair.template, pair.search, pair.box, pair.source) for pair in pairs]

    @torch.no_grad()
    def after_step(self) -> None:
        steps = self.seen / self.recipe.batch_size
        memory = min(self.recipe.averaging, steps / (steps + 10))
        for mean, value in zip(self.average.state_dict().values(), self.network.state_dict().values(), strict=True):
            if mean.is_floating_point():
                mean.lerp_(value, 1 - memory)
