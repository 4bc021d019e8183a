"""The weights that a run starts from."""

import itertools
from pathlib import Path

import safetensors
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model.tracker_model import MANIFEST, WEIGHTS, Model, load_model, shipped_models
from siamfcpp_ros.network.export import load_network
from siamfcpp_ros.network.light_backbones import MobileNet

STEM_STEPS = 1500
STEM_CROPS = 1024
STEM_BATCH = 8
STEM_RATES = [0.02, 0.003]


def starting_model(source: str) -> Model | None:
    """The finished model that `source` names: a shipped one, a folder, or the weights in one."""
    path = Path(source).expanduser()
    if source in shipped_models() or path.is_dir():
        return load_model(source)
    return load_model(path.parent) if path.name == WEIGHTS and path.with_name(MANIFEST).is_file() else None


def shareable(source: str | None) -> str | None:
    """Models get shared, and a path says more about the trainer's machine than about the model."""
    return Path(source).name if source and (source.endswith(".safetensors") or Path(source).is_dir()) else source


def pretrained_weights(source: str) -> dict[str, Tensor]:
    """`source` is a model, a safetensors file or a Hugging Face repository."""
    if model := starting_model(source):
        return load_network(model).state_dict()
    try:
        return load_file(source if source.endswith(".safetensors") else hf_hub_download(source, "model.safetensors"))
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise UserError(f"cannot load the pretrained weights {source}: {error}") from error


def load_weights(target: nn.Module, needed: nn.Module, weights: dict[str, Tensor], source: str) -> None:
    """`needed` is the part of `target` that the weights must fill."""
    filled = set(needed.parameters())
    for name, weight in target.named_parameters():
        if weight in filled and (name not in weights or weights[name].shape != weight.shape):
            raise UserError(f"{source} does not fit this architecture: it has no {name} of shape {list(weight.shape)}")
    target.load_state_dict(weights, strict=False)


def fit_patch_stem(student: MobileNet, teacher: MobileNet, crops: Tensor) -> None:
    """Gives `student` the teacher's deep layers, behind a stem that is fitted on typical uint8 `crops` (N, H, W, 3).

    The stem is too small to copy the teacher's exactly, so the next stage is fitted with it, and makes up for that.
    """
    student.blocks[1:].load_state_dict(teacher.blocks[1:].state_dict())
    student.eval().blocks[2].requires_grad_(False)
    stem = nn.ModuleList([student.conv_stem, student.bn1, student.blocks[0]]).train()
    batches = [each.permute(0, 3, 1, 2).float() for each in crops.split(STEM_BATCH)]
    with torch.no_grad():
        targets = [_features(teacher.eval(), each) for each in batches]
    optimizer = torch.optim.Adam([{"params": part.parameters()} for part in (stem, student.blocks[1])])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, STEM_RATES, STEM_STEPS, pct_start=0.1)
    for batch, wanted in itertools.islice(itertools.cycle(zip(batches, targets, strict=True)), STEM_STEPS):
        student.zero_grad()
        errors = [functional.mse_loss(a, b) / b.var() for a, b in zip(_features(student, batch), wanted, strict=True)]
        torch.stack(errors).sum().backward()
        optimizer.step()
        schedule.step()


def _features(backbone: MobileNet, images: Tensor) -> tuple[Tensor, Tensor]:
    fine = backbone.fine(images)
    return fine, backbone.blocks[2](fine)
