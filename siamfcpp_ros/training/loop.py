"""The training loop: one process, or one of several under torchrun."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor, distributed, nn
from tqdm import tqdm

from siamfcpp_ros.datasets.objects import Dataset
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.training.batches import Batches
from siamfcpp_ros.training.objective import Losses, Objective
from siamfcpp_ros.training.optimizers import rate_factor
from siamfcpp_ros.training.recipe import Recipe
from siamfcpp_ros.training.run import Run

GRADIENT_NORM_LIMIT = 10


def train(
    recipe: Recipe,
    datasets: Sequence[Dataset],
    folder: Path,
    *,
    minutes: float | None = None,
    workers: int = 0,
    save_seconds: float = 60,
) -> bool:
    """Train until the recipe's pairs or `minutes` are used up, counting earlier parts of a resumed run.

    The schedule follows whichever limit is nearer, so a run cut to a budget still ends annealed.
    Returns whether this is the process that writes files.
    """
    with _process_group() as (rank, world, device):
        run = Run.open(folder, recipe, [dataset.name for dataset in datasets], device)
        batches = Batches(datasets, recipe, workers)
        stage = None
        stepper = Stepper(run, device, parallel=world > 1)
        started, saved = time.monotonic() - run.seconds, time.monotonic()
        recent: list[Tensor] = []
        layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        with tqdm(total=1, initial=run.progress(minutes), bar_format=layout, mininterval=2, disable=rank > 0) as bar:
            while (progress := _agreed(run.progress(minutes), device)) < 1:
                if recipe.stage(progress) != stage:
                    stage = recipe.stage(progress)
                    stepper.freeze(stage.frozen)
                    run.network.search_size = stage.search_size or run.average.search_size
                    stream = batches.stream(run.pairs // recipe.batch_size + rank, world, run.network.search_size)
                recent.append(stepper.step(next(stream), progress))
                run.pairs += recipe.batch_size * world
                run.seconds = time.monotonic() - started
                bar.set_postfix_str(f"{run.pairs} pairs, loss {recent[-1][0]:.2f}", refresh=False)
                bar.update(progress - bar.n)
                if time.monotonic() - saved >= save_seconds:
                    _save(run, recent, rank)
                    saved = time.monotonic()
        _save(run, recent, rank)
        return rank == 0


class Stepper:
    """Takes optimizer steps, in mixed precision where the processor has it."""

    def __init__(self, run: Run, device: torch.device, parallel: bool) -> None:
        self._run = run
        self._device = device
        self._parallel = parallel
        self._precision = _reduced_precision(device)
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._precision == torch.float16)
        self._objective: nn.Module = nn.Identity()

    def step(self, batch: list[Tensor], progress: float) -> Tensor:
        """Returns the fields of `Losses`."""
        run = self._run
        with torch.autocast(self._device.type, self._precision, enabled=self._precision is not None):
            losses = self._objective(*(part.to(self._device) for part in batch))
        if not (self._scaler.is_enabled() or losses.total.isfinite()):
            raise UserError(f"the loss is not finite after {run.pairs} pairs: lower the recipe's learning_rate")
        run.network.zero_grad()
        self._scaler.scale(losses.total).backward()
        for optimizer in run.optimizers:
            self._scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(run.network.parameters(), GRADIENT_NORM_LIMIT)
        for optimizer in run.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * rate_factor(progress, run.recipe.warm_up)
            self._scaler.step(optimizer)
        self._scaler.update()
        run.update_average()
        return torch.stack(losses).detach().cpu()

    def freeze(self, count: int) -> None:
        network = self._run.network
        network.train().requires_grad_(True)
        for stage in network.basemodel.stages()[:count]:
            for part in stage:
                part.eval().requires_grad_(False)
        self._objective = Objective(network, self._run.recipe)
        if self._parallel:
            # The wrapper notes which weights are trained when it is made, so each stage needs a new one.
            self._objective = nn.parallel.DistributedDataParallel(self._objective)


def _reduced_precision(device: torch.device) -> torch.dtype | None:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


@contextlib.contextmanager
def _process_group() -> Iterator[tuple[int, int, torch.device]]:
    """This process's rank, the number of processes, and its device."""
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if not distributed.is_torchelastic_launched():
        yield 0, 1, device
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield distributed.get_rank(), distributed.get_world_size(), device
    finally:
        distributed.destroy_process_group()


def _agreed(progress: float, device: torch.device) -> float:
    """Clocks differ, and every process must change stage and stop at the same step."""
    if not distributed.is_initialized():
        return progress
    shared = torch.tensor(progress, dtype=torch.float64, device=device)
    distributed.broadcast(shared, src=0)
    return float(shared)


def _save(run: Run, recent: list[Tensor], rank: int) -> None:
    if rank == 0 and recent:
        run.save(dict(zip(Losses._fields, torch.stack(recent).mean(dim=0).tolist(), strict=True)))
    recent.clear()
