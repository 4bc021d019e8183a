"""The state of a training run of either network, and the folder that lets it resume."""

import json
import pickle
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.files.atomic import replacing
from siamfcpp_ros.model.tracker_model import MANIFEST, SHIPPED, WEIGHTS, Model, load_model
from siamfcpp_ros.network.export import load_network
from siamfcpp_ros.network.siamfcpp import SiamFCpp
from siamfcpp_ros.training.optimizers import make_optimizers
from siamfcpp_ros.training.recipe import Recipe, Stage
from siamfcpp_ros.training.sampler import Sampler

CHECKPOINT = "checkpoint.pt"
LOG = "log.jsonl"
CPU = torch.device("cpu")


class Run(ABC):
    """A subclass says what its network learns from, and what else its checkpoint holds."""

    unit: str  # what the run counts, as its checkpoint and log name it

    def __init__(self, folder: Path, recipe: Recipe, datasets: list[str], network: Any, device: torch.device) -> None:
        self.folder, self.recipe, self.datasets, self.device = folder, recipe, datasets, device
        self.network = network.to(device, memory_format=torch.channels_last)
        self.optimizers = make_optimizers(network, recipe)
        self.parts: list[Any] = [network, *self.optimizers]  # whose states are saved, in this order
        self.seen, self.seconds = 0, 0.0

    @abstractmethod
    def objective(self, stage: Stage) -> nn.Module:
        """Maps a batch to a named tuple of losses, whose first is the total."""

    @abstractmethod
    def batch(self, sampler: Sampler, stage: Stage, number: int) -> Sequence[tuple[np.ndarray | int, ...]]:
        """A function of its number, so that a resumed run sees what an unbroken one would."""

    @abstractmethod
    def header(self) -> dict[str, Any]:
        """What the checkpoint needs to build the network again."""

    def prepare(self, sampler: Sampler) -> None:  # noqa: B027
        """Called once the data is there, before any step."""

    def after_step(self) -> None:  # noqa: B027
        """Called after each change of the weights."""

    def progress(self, minutes: float | None) -> float:
        return min(max(self.seen / self.recipe.total_pairs, self.seconds / 60 / minutes if minutes else 0), 1)

    def restore(self, saved: dict[str, Any]) -> None:
        for part, state in zip(self.parts, saved["states"], strict=True):
            part.load_state_dict(state)
        self.seen, self.seconds = saved[self.unit], saved["seconds"]

    def save(self, losses: dict[str, float]) -> None:
        position = {self.unit: self.seen, "seconds": round(self.seconds, 3)}
        states = [part.state_dict() for part in self.parts]
        with replacing(self.folder / CHECKPOINT) as partial:
            torch.save({**self.header(), "datasets": self.datasets, "states": states, **position}, partial)
        with (self.folder / LOG).open("a") as log:
            print(json.dumps(position | {name: round(value, 4) for name, value in losses.items()}), file=log)


def read_checkpoint(folder: Path, key: str, command: str) -> dict[str, Any]:
    """Only the checkpoints of `command` have `key`."""
    try:
        saved = torch.load(folder / CHECKPOINT, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise UserError(f"{folder} holds no readable {CHECKPOINT}: {error}") from error
    if not isinstance(saved, dict) or key not in saved:
        raise UserError(f"{folder} is not a run of `siamfcpp {command}`")
    return saved


def starting_model(source: str) -> Model | None:
    """The finished model that `source` names: a shipped one, a folder, or the weights in one."""
    path = Path(source).expanduser()
    if (SHIPPED / source / MANIFEST).is_file() or path.is_dir():
        return load_model(source)
    return load_model(path.parent) if path.name == WEIGHTS and path.with_name(MANIFEST).is_file() else None


def shareable(source: str | None) -> str | None:
    """Models get shared, and a path says more about the trainer's machine than about the model."""
    return Path(source).name if source and (source.endswith(".safetensors") or Path(source).is_dir()) else source


def pretrained_weights(source: str) -> dict[str, torch.Tensor]:
    """`source` is a model, a safetensors file or a Hugging Face repository."""
    if model := starting_model(source):
        return load_network(model).state_dict()
    try:
        return load_file(source if source.endswith(".safetensors") else hf_hub_download(source, "model.safetensors"))
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise UserError(f"cannot load the pretrained weights {source}: {error}") from error


def load_weights(network: Any, weights: dict[str, torch.Tensor], source: str) -> None:
    """`weights` are those of a whole network, or of a backbone."""
    if not isinstance(network, SiamFCpp):  # the click network shares only a tracker's backbone
        weights = {name.removeprefix("basemodel."): value for name, value in weights.items()}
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
