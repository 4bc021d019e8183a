"""The paper's objective: focal loss on the score, cross entropy on the quality, and IoU loss on the box."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from siamfcpp_ros.network.siamfcpp import Prediction, SiamFCpp
from siamfcpp_ros.training.recipe import Recipe

FOCAL_ALPHA = 0.75
FOCAL_GAMMA = 2
BOX_WEIGHT = 3


class Losses(NamedTuple):
    total: Tensor
    score: Tensor
    quality: Tensor
    box: Tensor
    iou: Tensor  # not a loss: the mean IoU of each positive pair's best-scoring cell, for watching progress


class Objective(nn.Module):
    def __init__(self, network: SiamFCpp, recipe: Recipe) -> None:
        super().__init__()
        self.network = network
        self.recipe = recipe

    def forward(self, templates: Tensor, searches: Tensor, boxes: Tensor, sources: Tensor) -> Losses:
        """Images are uint8 (N, H, W, C); `sources` keeps an object from being its own negative."""
        kernels = self.network.embed(templates.permute(0, 3, 1, 2).float())
        features = self.network.describe(searches.permute(0, 3, 1, 2).float())
        # One pair's template on the next one's search is a negative pair that costs no backbone pass.
        others = torch.arange(round(self.recipe.mismatched * (len(boxes) - 1)), device=boxes.device)
        others = others[sources[others] != sources[others + 1]]
        prediction = self.network.predict(
            torch.cat([features, features[others + 1]]), torch.cat([kernels, kernels[others]])
        )
        boxes = torch.cat([boxes, boxes.new_full((len(others), 4), torch.nan)])
        positive = positive_cells(prediction.points, boxes, self.recipe.positive_core, self.network.stride)
        return losses(prediction, boxes, positive, self.recipe.quality)


def positive_cells(points: Tensor, boxes: Tensor, core: float, stride: int) -> Tensor:
    """(N, K): the cells in the middle `core` of each box, which always includes the nearest. NaN boxes have none."""
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    reach = (core * halves).clamp(min=stride / 2)
    return ((points - centres[:, None]).abs() <= reach[:, None]).all(dim=2)


def losses(prediction: Prediction, boxes: Tensor, positive: Tensor, quality_target: str) -> Losses:
    count = positive.sum().clamp(min=1)
    pair, cell = positive.nonzero(as_tuple=True)
    overlap = iou(prediction.boxes[pair, cell], boxes[pair])
    wanted = overlap.detach() if quality_target == "iou" else prior_spatial_score(prediction.points[cell], boxes[pair])
    score = focal_loss(prediction.score_logit, positive).sum() / count
    quality = functional.binary_cross_entropy_with_logits(prediction.quality_logit[pair, cell], wanted, reduction="sum")
    box = -overlap.clamp(min=1e-4).log().sum() / count
    with torch.no_grad():
        present = positive.any(dim=1)
        best = (prediction.score_logit.sigmoid() * prediction.quality_logit.sigmoid()).argmax(dim=1)
        achieved = iou(prediction.boxes[present, best[present]], boxes[present]).sum() / present.sum().clamp(min=1)
    return Losses(score + quality / count + BOX_WEIGHT * box, score, quality / count, box, achieved)


def focal_loss(logits: Tensor, positive: Tensor) -> Tensor:
    log_right = functional.logsigmoid(torch.where(positive, logits, -logits))
    return -torch.where(positive, FOCAL_ALPHA, 1 - FOCAL_ALPHA) * (1 - log_right.exp()) ** FOCAL_GAMMA * log_right


def prior_spatial_score(points: Tensor, boxes: Tensor) -> Tensor:
    """1 at the box's centre, falling to 0 at its edges."""
    before, after = points - boxes[:, :2], boxes[:, 2:] - points
    return (torch.minimum(before, after) / torch.maximum(before, after)).clamp(min=0).prod(dim=1).sqrt()


def iou(a: Tensor, b: Tensor) -> Tensor:
    """Of boxes in inclusive pixels."""
    both = (torch.minimum(a[:, 2:], b[:, 2:]) - torch.maximum(a[:, :2], b[:, :2]) + 1).clamp(min=0).prod(dim=1)
    return both / ((a[:, 2:] - a[:, :2] + 1).prod(dim=1) + (b[:, 2:] - b[:, :2] + 1).prod(dim=1) - both)
