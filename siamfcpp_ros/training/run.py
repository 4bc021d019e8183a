"""The state of a training run, and the folder that lets it resume."""

import copy
import json
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.network.architectures import build_network, check_search_size
from siamfcpp_ros.network.siamfcpp import SiamFCpp
from siamfcpp_ros.training.optimizers import make_optimizers
from siamfcpp_ros.training.recipe import Recipe

CHECKPOINT = "checkpoint.pt"
LOG = "log.jsonl"


@dataclass
class Run:
    folder: Path
    recipe: Recipe
    datasets: list[str]
    network: SiamFCpp
    average: SiamFCpp  # the weights that are exported
    optimizers: list[torch.optim.Optimizer]
    pairs: int = 0
    seconds: float = 0

    @classmethod
    def open(cls, folder: Path, recipe: Recipe, datasets: list[str], device: torch.device) -> "Run":
        """Resume the run in `folder`, or begin one."""
        if (folder / CHECKPOINT).exists():
            run = cls.resume(folder, device)
            changed = [name for name, value in recipe if value != getattr(run.recipe, name)]
            changed += ["the data"] * (datasets != run.datasets)
            if changed:
                raise UserError(f"{folder} holds a run that differs in {', '.join(changed)}: choose another folder")
            return run
        for size in filter(None, {recipe.search_size, *(stage.search_size for stage in recipe.stages)}):
            check_search_size(recipe.architecture, size)
        run = cls._untrained(folder, recipe, datasets, device)
        if recipe.pretrained:
            load_pretrained(run.network, recipe.pretrained)
            run.average.load_state_dict(run.network.state_dict())
        elif recipe.stage(0).frozen:
            raise UserError("the recipe freezes backbone stages, which would stay random: give --pretrained weights")
        return run

    @classmethod
    def resume(cls, folder: Path, device: torch.device) -> "Run":
        try:
            saved = torch.load(folder / CHECKPOINT, map_location=device, weights_only=True)
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise UserError(f"{folder} holds no readable {CHECKPOINT}: {error}") from error
        if "recipe" not in saved:
            raise UserError(f"{folder} is not a run of `siamfcpp train`")
        run = cls._untrained(folder, Recipe.model_validate(saved["recipe"]), saved["datasets"], device)
        for part, state in zip(run._parts(), saved["states"], strict=True):
            part.load_state_dict(state)
        run.pairs, run.seconds = saved["pairs"], saved["seconds"]
        return run

    @classmethod
    def _untrained(cls, folder: Path, recipe: Recipe, datasets: list[str], device: torch.device) -> "Run":
        torch.manual_seed(recipe.seed)
        network = build_network(recipe.architecture, recipe.search_size)
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return cls(folder, recipe, datasets, network, copy.deepcopy(network).eval(), make_optimizers(network, recipe))

    def _parts(self) -> list[Any]:
        return [self.network, self.average, *self.optimizers]

    def progress(self, minutes: float | None) -> float:
        return min(max(self.pairs / self.recipe.total_pairs, self.seconds / 60 / minutes if minutes else 0), 1)

    @torch.no_grad()
    def update_average(self) -> None:
        steps = self.pairs / self.recipe.batch_size
        memory = min(self.recipe.averaging, steps / (steps + 10))
        for mean, value in zip(self.average.state_dict().values(), self.network.state_dict().values(), strict=True):
            if mean.is_floating_point():
                mean.lerp_(value, 1 - memory)

    def save(self, losses: dict[str, float]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        position = {"pairs": self.pairs, "seconds": round(self.seconds, 3)}
        saved = {
            "recipe": self.recipe.model_dump(),
            "datasets": self.datasets,
            "states": [part.state_dict() for part in self._parts()],
        }
        partial = self.folder / f"{CHECKPOINT}.partial"
        torch.save(saved | position, partial)
        partial.replace(self.folder / CHECKPOINT)
        with (self.folder / LOG).open("a") as log:
            print(json.dumps(position | {name: round(value, 4) for name, value in losses.items()}), file=log)


def load_pretrained(network: SiamFCpp, source: str) -> None:
    """`source` is a safetensors file or a Hugging Face repository, with a whole network's weights or a backbone's."""
    try:
        weights = load_file(source if source.endswith(".safetensors") else hf_hub_download(source, "model.safetensors"))
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise UserError(f"cannot load the pretrained weights {source}: {error}") from error
    backbone = network.basemodel
    if any(name.startswith("basemodel.") for name in weights):
        target: torch.nn.Module = network
        needed = set(network.parameters())
    else:
        target = backbone
        needed = {weight for stage in backbone.stages() for part in stage for weight in part.parameters()}
    for name, weight in target.named_parameters():
        if weight in needed and (name not in weights or weights[name].shape != weight.shape):
            raise UserError(f"{source} does not fit this architecture: it has no {name} of shape {list(weight.shape)}")
    target.load_state_dict(weights, strict=False)
