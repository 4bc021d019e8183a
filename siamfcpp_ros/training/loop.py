"""The training loop of both networks: one process, or one of several under torchrun."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.utils import data
from tqdm import tqdm

from siamfcpp_ros.datasets.objects import Dataset
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.training.optimizers import rate_factor
from siamfcpp_ros.training.recipe import Stage
from siamfcpp_ros.training.run import Run
from siamfcpp_ros.training.sampler import Sampler

GRADIENT_NORM_LIMIT = 10
# Decoding costs as much as composing a pair, so decoded images are kept up to this much for each training process.
IMAGE_CACHE_BYTES = 4 << 30


def train(
    run: Run, datasets: Sequence[Dataset], *, minutes: float | None = None, workers: int = 0, save_seconds: float = 60
) -> bool:
    """Train until the recipe's length or `minutes` are used up, counting earlier parts of a resumed run.

    The schedule follows whichever limit is nearer, so a run cut to a budget still ends annealed.
    Returns whether this is the process that writes files.
    """
    rank, world = (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)
    recipe, stage, stepper = run.recipe, None, Stepper(run, world)
    sampler = Sampler(datasets, recipe.shares, recipe.category_weights, IMAGE_CACHE_BYTES // max(workers, 1))
    run.prepare(sampler)
    started, saved = time.monotonic() - run.seconds, time.monotonic()
    recent: list[dict[str, float]] = []

    def save() -> None:
        if rank == 0 and recent:
            run.save({name: float(np.mean([each[name] for each in recent])) for name in recent[0]})
        recent.clear()

    layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    with tqdm(total=1, initial=run.progress(minutes), bar_format=layout, mininterval=2, disable=rank > 0) as bar:
        while (progress := _agreed(run.progress(minutes), run.device)) < 1:
            if recipe.stage(progress) != stage:
                stage = recipe.stage(progress)
                stepper.begin(stage)
                numbers = range(run.seen // recipe.batch_size + rank, 1 << 48, world)
                stream = iter(data.DataLoader(Batches(run, sampler, stage), None, sampler=numbers, num_workers=workers))
            recent.append(stepper.step(next(stream), progress))
            run.seen += recipe.batch_size * world
            run.seconds = time.monotonic() - started
            bar.set_postfix_str(f"{run.seen} {run.unit}, loss {recent[-1]['total']:.2f}", refresh=False)
            bar.update(progress - bar.n)
            if time.monotonic() - saved >= save_seconds:
                save()
                saved = time.monotonic()
    save()
    return rank == 0


@dataclass(frozen=True)
class Batches(data.Dataset[list[Tensor]]):
    run: Run
    sampler: Sampler
    stage: Stage

    def __getitem__(self, number: int) -> list[Tensor]:
        cv2.setNumThreads(1)
        columns = zip(*self.run.batch(self.sampler, self.stage, number), strict=True)
        return [torch.from_numpy(np.stack(column)) for column in columns]


class Stepper:
    """Takes optimizer steps, in mixed precision where the processor has it."""

    def __init__(self, run: Run, processes: int) -> None:
        self._run = run
        self._parallel = processes > 1
        self._precision = reduced_precision(run.device)
        self._scaler = torch.amp.GradScaler(run.device.type, enabled=self._precision == torch.float16)
        self._objective: nn.Module = nn.Identity()

    def step(self, batch: list[Tensor], progress: float) -> dict[str, float]:
        """Returns the losses by name."""
        run = self._run
        with torch.autocast(run.device.type, self._precision, enabled=self._precision is not None):
            losses = self._objective(*(part.to(run.device) for part in batch))
        if not (self._scaler.is_enabled() or losses.total.isfinite()):
            raise UserError(
                f"the loss is not finite after {run.seen} {run.unit}: check the boxes, or lower the learning_rate"
            )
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
        run.after_step()
        return dict(zip(losses._fields, torch.stack(losses).tolist(), strict=True))

    def begin(self, stage: Stage) -> None:
        network = self._run.network
        network.train().requires_grad_(True)
        for frozen in network.basemodel.stages()[: stage.frozen]:
            for part in frozen:
                part.eval().requires_grad_(False)
        if self._run.recipe.fixed_statistics:
            for module in network.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()
        self._objective = self._run.objective(stage)
        if self._parallel:
            # The wrapper notes which weights are trained when it is made, so each stage needs a new one.
            self._objective = nn.parallel.DistributedDataParallel(self._objective)


def reduced_precision(device: torch.device) -> torch.dtype | None:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


@contextlib.contextmanager
def training_device(threads: int | None = None) -> Iterator[torch.device]:
    """This process's device. Under torchrun, it joins the other processes."""
    if threads:
        torch.set_num_threads(threads)
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if not distributed.is_torchelastic_launched():
        yield device
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        distributed.destroy_process_group()


def _agreed(progress: float, device: torch.device) -> float:
    """Clocks differ, and every process must change stage and stop at the same step."""
    if not distributed.is_initialized():
        return progress
    shared = torch.tensor(progress, dtype=torch.float64, device=device)
    distributed.broadcast(shared, src=0)
    return float(shared)
