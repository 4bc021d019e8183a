"""The weights that a run starts from."""

from pathlib import Path

import safetensors
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model.tracker_model import MANIFEST, SHIPPED, WEIGHTS, Model, load_model
from siamfcpp_ros.network.export import load_network


def starting_model(source: str) -> Model | None:
    """The finished model that `source` names: a shipped one, a folder, or the weights in one."""
    path = Path(source).expanduser()
    if (SHIPPED / source / MANIFEST).is_file() or path.is_dir():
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
