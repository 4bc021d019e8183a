"""A training run of either network: its loop, and the folder that lets it resume."""

import json
import pickle
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.utils.data import DataLoader, default_collate
from tqdm import tqdm

from siamfcpp_ros.datasets.objects import Dataset
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.files.atomic import check_unused, replacing
from siamfcpp_ros.files.outputs import check_own_outputs
from siamfcpp_ros.training.devices import agreed, reduced_precision
from siamfcpp_ros.training.optimizers import make_optimizers, rate_factor
from siamfcpp_ros.training.recipe import Recipe, Stage
from siamfcpp_ros.training.sampler import Sampler

CHECKPOINT = "checkpoint.pt"
LOG = "log.jsonl"
GRADIENT_NORM_LIMIT = 10
# Decoding costs as much as composing a pair, so decoded images are kept up to this much for each training process.
IMAGE_CACHE_BYTES = 4 << 30


class Run(ABC):
    """A subclass says what its network learns from."""

    unit: str  # what the run counts, as its checkpoint and log name it
    header: dict[str, Any]  # what the checkpoint needs to build the network again

    def __init__(self, folder: Path, recipe: Recipe, datasets: list[str], network: Any, device: torch.device) -> None:
        self.folder, self.recipe, self.datasets, self.device = folder, recipe, datasets, device
        self.network = network.to(device, memory_format=torch.channels_last)
        self.optimizers = make_optimizers(network, recipe)
        self.parts: list[Any] = [network, *self.optimizers]  # whose states are saved, in this order
        self.seen, self.seconds = 0, 0.0
        self._precision = reduced_precision(device)
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._precision == torch.float16)

    @abstractmethod
    def objective(self) -> nn.Module:
        """Maps a batch to its losses by name, among them the `total`."""

    @abstractmethod
    def samples(self, sampler: Sampler, stage: Stage, number: int) -> list[Any]:
        """Those of a batch. They depend only on its number, so a resumed run sees what an unbroken one would."""

    def batch(self, sampler: Sampler, stage: Stage, number: int) -> list[Tensor]:
        cv2.setNumThreads(1)
        return default_collate(self.samples(sampler, stage, number))

    def progress(self, minutes: float | None) -> float:
        return min(max(self.seen / self.recipe.total_pairs, self.seconds / 60 / minutes if minutes else 0), 1)

    def train(
        self, datasets: Sequence[Dataset], minutes: float | None = None, workers: int = 0, save_seconds: float = 60
    ) -> bool:
        """Train until the recipe's length or `minutes` are used up, counting earlier parts of a resumed run.

        The schedule follows whichever limit is nearer, so a run cut to a budget still ends annealed.
        Returns whether this is the process that writes files.
        """
        rank, world = (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)
        recipe, stage, recent = self.recipe, None, []
        sampler = Sampler(datasets, recipe.shares, recipe.category_weights, IMAGE_CACHE_BYTES // max(workers, 1))
        started, saved, progress = time.monotonic() - self.seconds, time.monotonic(), self.progress(minutes)
        layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        with tqdm(total=1, initial=progress, bar_format=layout, mininterval=2, disable=rank > 0) as bar:
            while progress < 1:
                if recipe.stage(progress) != stage:
                    self._freeze(stage := recipe.stage(progress))
                    # The wrapper notes which weights are trained when it is made, so each stage needs a new one.
                    objective = nn.parallel.DistributedDataParallel(self.objective()) if world > 1 else self.objective()
                    numbers: Any = range(self.seen // recipe.batch_size + rank, 1 << 48, world)
                    make: Any = partial(self.batch, sampler, stage)
                    batches = iter(DataLoader(numbers, batch_size=None, collate_fn=make, num_workers=workers))
                self.seen += recipe.batch_size * world
                recent.append(self.step(objective, next(batches), progress))
                self.seconds = time.monotonic() - started
                progress = agreed(self.progress(minutes), self.device)
                bar.set_postfix_str(f"{self.seen} {self.unit}, loss {recent[-1]['total']:.2f}", refresh=False)
                bar.update(progress - bar.n)
                if progress == 1 or time.monotonic() - saved >= save_seconds:
                    if rank == 0:
                        self.save({name: float(np.mean([each[name] for each in recent])) for name in recent[0]})
                    recent, saved = [], time.monotonic()
        return rank == 0

    def _freeze(self, stage: Stage) -> None:
        self.network.train().requires_grad_(True)
        for frozen in self.network.basemodel.stages()[: stage.frozen]:
            nn.ModuleList(frozen).eval().requires_grad_(False)
        if self.recipe.fixed_statistics:
            nn.ModuleList(each for each in self.network.modules() if isinstance(each, nn.BatchNorm2d)).eval()

    def step(self, objective: nn.Module, batch: list[Tensor], progress: float) -> dict[str, float]:
        """In mixed precision where the processor has it. Returns the losses."""
        with torch.autocast(self.device.type, self._precision, enabled=self._precision is not None):
            losses = objective(*(part.to(self.device) for part in batch))
        if not (self._scaler.is_enabled() or losses["total"].isfinite()):
            raise UserError(
                f"the loss is not finite after {self.seen} {self.unit}: check the boxes, or lower the learning_rate"
            )
        self.network.zero_grad()
        self._scaler.scale(losses["total"]).backward()
        for optimizer in self.optimizers:
            self._scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(self.network.parameters(), GRADIENT_NORM_LIMIT)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * rate_factor(progress, self.recipe.warm_up)
            self._scaler.step(optimizer)
        self._scaler.update()
        return dict(zip(losses, torch.stack([*losses.values()]).tolist(), strict=True))

    def restore(self, saved: dict[str, Any]) -> None:
        for part, state in zip(self.parts, saved["states"], strict=True):
            part.load_state_dict(state)
        self.seen, self.seconds = saved[self.unit], saved["seconds"]

    def save(self, losses: dict[str, float]) -> None:
        position = {self.unit: self.seen, "seconds": round(self.seconds, 3)}
        states = [part.state_dict() for part in self.parts]
        with replacing(self.folder / CHECKPOINT) as scratch:
            torch.save({**self.header, "datasets": self.datasets, "states": states, **position}, scratch)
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


def check_run_folder(folder: Path, inputs: Sequence[Path]) -> None:
    check_unused(folder / "model")
    check_own_outputs([folder / CHECKPOINT, folder / LOG], inputs)
