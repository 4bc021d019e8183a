"""Turns a checkpoint of the SiamFC++ authors into a model."""

import pickle
import warnings
from pathlib import Path

import torch
from torch import Tensor

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.files.atomic import check_unused
from siamfcpp_ros.model.folder import sha256
from siamfcpp_ros.model.tracker_model import Model
from siamfcpp_ros.network.architectures import build_network
from siamfcpp_ros.network.export import export_model

TELLING_KEYS = {"basemodel.conv5.conv.weight": "alexnet", "basemodel.Mixed_6e.branch1x1.conv.weight": "googlenet"}
# What the authors tuned for UAV123. Their test_lr is size_rate.
SETTING_NAMES = "penalty_k", "window_influence", "size_rate"
SETTINGS = {
    "alexnet": (0.05413758904760692, 0.23153228172839774, 0.5249642198880932),
    "googlenet": (0.0730171190610408, 0.2414722810296582, 0.5222592132697174),
}
UNUSED = "loss."  # the loss functions' constants, which training may leave in a checkpoint


def import_checkpoint(checkpoint: Path, folder: Path) -> Model:
    check_unused(folder)
    weights = _read_weights(checkpoint)
    architecture = next((name for key, name in TELLING_KEYS.items() if key in weights), None)
    if architecture is None:
        raise UserError(f"{checkpoint} holds neither SiamFC++ on AlexNet nor SiamFC++ on GoogLeNet")
    network = build_network(architecture)
    wanted = network.state_dict()
    if fault := _misfit(weights, wanted):
        raise UserError(f"{checkpoint} is not the paper's {architecture} network: {fault}")
    network.load_state_dict(wanted | {key: value for key, value in weights.items() if key in wanted})
    checksum = sha256(checkpoint.read_bytes())
    provenance = {"origin": "siamfcpp import", "checkpoint": checkpoint.name, "sha256": checksum}
    settings = dict(zip(SETTING_NAMES, SETTINGS[architecture], strict=True))
    return export_model(network, architecture, folder, settings, provenance)


def _read_weights(checkpoint: Path) -> dict[str, Tensor]:
    # Older releases can be made to run code even with weights_only (CVE-2025-32434).
    if torch.__version__ < "2.6":  # it compares as a version
        raise UserError(f"reading a checkpoint safely needs torch 2.6 or newer, not {torch.__version__}")
    with checkpoint.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            saved = torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise UserError(f"{checkpoint} is not a checkpoint of plain tensors; nothing in it was run") from error
        except Exception as error:  # a broken pickle can raise nearly anything
            raise UserError(f"{checkpoint} is cut short or is not a checkpoint ({error!r:.200})") from error
    weights = saved.get("model_state_dict", saved) if isinstance(saved, dict) else None
    if not isinstance(weights, dict):
        raise UserError(f"{checkpoint} holds no model_state_dict")
    # Training on several GPUs adds the prefix.
    return {str(key).removeprefix("module."): value for key, value in weights.items() if isinstance(value, Tensor)}


def _misfit(weights: dict[str, Tensor], wanted: dict[str, Tensor]) -> str | None:
    for key, value in wanted.items():
        if key.endswith("num_batches_tracked"):
            continue
        if key not in weights:
            return f"it lacks {key}"
        if weights[key].shape != value.shape:
            return f"{key} has shape {list(weights[key].shape)}, not {list(value.shape)}"
        if not weights[key].isfinite().all():
            return f"{key} holds numbers that are not finite"
    # Dropping a layer that a variant adds would give a network that runs and is wrong.
    return next((f"it also has {key}" for key in weights if key not in wanted and not key.startswith(UNUSED)), None)
