"""Trains the click network, in a folder that lets the run resume."""

import json
import pickle
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, cast

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from siamfcpp_ros.datasets.objects import Dataset
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.network.architectures import LIGHT_BACKBONES
from siamfcpp_ros.network.click import ClickNetwork
from siamfcpp_ros.training.click_objective import ClickLosses, click_losses
from siamfcpp_ros.training.click_samples import ClickSampleMaker
from siamfcpp_ros.training.heads import with_heads
from siamfcpp_ros.training.optimizers import make_optimizers, rate_factor
from siamfcpp_ros.training.recipe import Recipe
from siamfcpp_ros.training.run import CHECKPOINT, LOG, load_pretrained
from siamfcpp_ros.training.sampler import Sampler

IMAGE_CACHE_BYTES = 3 << 30
BACKBONE: Literal["efficientnet"] = "efficientnet"
FROZEN_STAGES = 4
GRADIENT_NORM_LIMIT = 10
SHARES = {
    "davis2016": 8, "mot15": 2, "duts_tr": 24, "voc2007": 22, "coco2017": 30, "hit_uav": 5, "nwpu_vhr10": 7, "rsod": 1,
    "heads": 5,
}  # fmt: skip
CATEGORY_WEIGHTS = {
    "person": 2, "car": 4, "vehicle": 6, "ship": 4, "boat": 4, "truck": 3, "bus": 2, "bicycle": 2, "motorbike": 2,
    "motorcycle": 2, "bird": 2,
    # A click in the middle of these is mostly on something else.
    "dining table": 0.1, "diningtable": 0.1, "chair": 0.3, "couch": 0.3, "sofa": 0.3, "bed": 0.2, "bench": 0.3,
    "tie": 0.1, "backpack": 0.1, "handbag": 0.2,
}  # fmt: skip


class ClickRun:
    def __init__(self, folder: Path, datasets: Sequence[Dataset], samples: int, pretrained: str | None) -> None:
        """Resume the run in `folder`, or begin one."""
        self._folder = folder
        self._names = [dataset.name for dataset in datasets]
        self._sampler = Sampler(with_heads(datasets), SHARES, CATEGORY_WEIGHTS, IMAGE_CACHE_BYTES)
        saved = _read_checkpoint(folder / CHECKPOINT) if (folder / CHECKPOINT).exists() else None
        # The first release's checkpoints name no backbone.
        self._backbone = saved.get("backbone", "mobilenet") if saved else BACKBONE
        self._recipe = Recipe(
            architecture=self._backbone,
            pretrained=pretrained,
            total_pairs=samples,
            batch_size=64,
            optimizer="muon",
            learning_rate=0.003,
            backbone_rate=0.25,
            weight_decay=0.05,
            warm_up=0.01,
        )
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        torch.manual_seed(self._recipe.seed)
        self.network = ClickNetwork(LIGHT_BACKBONES[self._backbone]())
        self.network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        # The tracker's helpers need only `basemodel`, which both networks have.
        self._optimizers = make_optimizers(cast(Any, self.network), self._recipe)
        self.samples, self.seconds = 0, 0.0
        if saved:
            self._resume(saved)
        elif pretrained:
            load_pretrained(cast(Any, self.network), pretrained)

    @property
    def provenance(self) -> dict[str, Any]:
        return {"datasets": self._names, "pretrained": self._recipe.pretrained, "samples": self.samples}

    def train(self, minutes: float | None = None, save_seconds: float = 60) -> None:
        """Until the samples or `minutes` are used up, counting earlier parts of a resumed run.

        The schedule follows whichever limit is nearer, so a run cut to a budget still ends annealed.
        """
        cv2.setNumThreads(1)
        self.network.train()
        for stage in self.network.basemodel.stages()[:FROZEN_STAGES]:
            for part in stage:
                part.eval().requires_grad_(False)
        started, saved = time.monotonic() - self.seconds, time.monotonic()
        recent: list[Tensor] = []
        layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        with tqdm(total=1, initial=self._progress(minutes), bar_format=layout, mininterval=2) as bar:
            while (progress := self._progress(minutes)) < 1:
                recent.append(self._step(progress))
                self.samples += self._recipe.batch_size
                self.seconds = time.monotonic() - started
                bar.set_postfix_str(f"{self.samples} samples, loss {recent[-1][0]:.2f}", refresh=False)
                bar.update(progress - bar.n)
                if time.monotonic() - saved >= save_seconds or self._progress(minutes) >= 1:
                    self._save(recent)
                    saved, recent = time.monotonic(), []

    def _progress(self, minutes: float | None) -> float:
        return min(max(self.samples / self._recipe.total_pairs, self.seconds / 60 / minutes if minutes else 0), 1)

    def _step(self, progress: float) -> Tensor:
        # A batch is a function of its number, so a resumed run sees what an unbroken one would.
        maker = ClickSampleMaker(self._sampler, [self._recipe.seed, self.samples])
        columns = zip(*(maker.make() for _ in range(self._recipe.batch_size)), strict=True)
        crops, boxes = (torch.from_numpy(np.stack(column)).to(self._device) for column in columns)
        with torch.autocast(self._device.type, torch.bfloat16, enabled=_has_bfloat16(self._device)):
            prediction = self.network(crops)
        losses = click_losses(prediction, self.network.points, boxes)
        if not losses.total.isfinite():
            raise UserError(f"the loss is not finite after {self.samples} samples: check the data's boxes")
        self.network.zero_grad()
        losses.total.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), GRADIENT_NORM_LIMIT)
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * rate_factor(progress, self._recipe.warm_up)
            optimizer.step()
        return torch.stack(losses).detach().cpu()

    def _parts(self) -> list[Any]:
        return [self.network, *self._optimizers]

    def _resume(self, saved: dict[str, Any]) -> None:
        try:
            self.samples, self.seconds, names = saved["samples"], saved["seconds"], saved["datasets"]
            for part, state in zip(self._parts(), saved["states"], strict=True):
                part.load_state_dict(state)
        except (RuntimeError, KeyError) as error:
            raise UserError(f"{self._folder / CHECKPOINT} is not a click run's checkpoint: {error!r}") from error
        if names != self._names:
            raise UserError(f"{self._folder} holds a run on other data ({', '.join(names)}): choose another folder")

    def _save(self, recent: list[Tensor]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        position = {"samples": self.samples, "seconds": round(self.seconds, 3)}
        partial = self._folder / f"{CHECKPOINT}.partial"
        states = [part.state_dict() for part in self._parts()]
        torch.save({"backbone": self._backbone, "datasets": self._names, "states": states, **position}, partial)
        partial.replace(self._folder / CHECKPOINT)
        means = zip(ClickLosses._fields, torch.stack(recent).mean(dim=0).tolist(), strict=True)
        with (self._folder / LOG).open("a") as log:
            print(json.dumps(position | {name: round(value, 4) for name, value in means}), file=log)


def _read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise UserError(f"{path} is not a click run's checkpoint: {error!r}") from error


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
