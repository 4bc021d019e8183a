"""The optimizers that a recipe can name, and the learning-rate schedule."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from siamfcpp_ros.network.siamfcpp import SiamFCpp
from siamfcpp_ros.training.recipe import Recipe


class Muon(torch.optim.Optimizer):
    """Momentum made orthogonal (Jordan et al., 2024), for convolutions: torch's own takes only 2-D weights."""

    def __init__(self, groups: Iterable[dict[str, Any]], weight_decay: float) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 0.05)
                direction = _orthogonalised(weight.grad.lerp(momentum, 0.95).flatten(1))
                # This gain gives the step AdamW's typical size, so that both share a learning rate.
                gain = 0.2 * math.sqrt(max(direction.shape))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(direction.reshape(weight.shape), alpha=group["lr"] * gain)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
    return x


def make_optimizers(network: SiamFCpp, recipe: Recipe) -> list[torch.optim.Optimizer]:
    """Each parameter group carries `peak`, its learning rate at the end of the warm-up."""
    pretrained = set(network.basemodel.pretrained().parameters())

    def groups(weights: list[nn.Parameter]) -> list[dict[str, Any]]:
        return [
            {"params": [each for each in weights if (each in pretrained) == old], "peak": recipe.learning_rate * rate}
            for old, rate in ((True, recipe.backbone_rate), (False, 1))
        ]

    weights = list(network.parameters())
    if recipe.optimizer == "sgd":
        return [torch.optim.SGD(groups(weights), momentum=0.9, weight_decay=recipe.weight_decay)]
    matrices = [each for each in weights if _is_matrix(each)]
    others = torch.optim.AdamW(groups([each for each in weights if not _is_matrix(each)]), weight_decay=0)
    kind = Muon if recipe.optimizer == "muon" else torch.optim.AdamW
    return [kind(groups(matrices), weight_decay=recipe.weight_decay), others]


def _is_matrix(weight: Tensor) -> bool:
    return weight.ndim == 4 and min(weight.shape[:2]) >= 16


def rate_factor(progress: float, warm_up: float) -> float:
    """A linear rise to 1, then half a cosine down to 0 at `progress` 1."""
    if progress < warm_up:
        return progress / warm_up
    return (1 + math.cos(math.pi * (progress - warm_up) / (1 - warm_up))) / 2
