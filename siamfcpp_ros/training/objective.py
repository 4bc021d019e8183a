"""The paper's objective: focal loss on the score, cross entropy on the quality, and IoU loss on the box.

A network with an identity head adds a contrastive loss, and one with a teacher a loss for differing from it.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from siamfcpp_ros.network.light import LightSiamFCpp
from siamfcpp_ros.network.siamfcpp import Prediction, SiamFCpp
from siamfcpp_ros.training.distilling import imitation_loss
from siamfcpp_ros.training.recipe import Recipe

FOCAL_ALPHA = 0.75
FOCAL_GAMMA = 2
BOX_WEIGHT = 3
IDENTITY_WEIGHT = 0.3
IDENTITY_SHARPNESS = 12
NO_MATCH_COSINE = 0.55
NEAR_TARGET = 1.15  # of its box: cells there may describe the target or not


class Losses(NamedTuple):
    total: Tensor
    score: Tensor
    quality: Tensor
    box: Tensor
    iou: Tensor  # not a loss: the mean IoU of each positive pair's best-scoring cell, for watching progress
    identity: Tensor
    imitation: Tensor


class Objective(nn.Module):
    """Every shape is static, so that a step can be captured as a CUDA graph."""

    def __init__(self, network: SiamFCpp, recipe: Recipe, teacher: SiamFCpp | None = None) -> None:
        super().__init__()
        self.network = network
        self.recipe = recipe
        self.teacher = teacher

    def forward(self, templates: Tensor, searches: Tensor, boxes: Tensor, sources: Tensor) -> Losses:
        """Images are uint8 (N, H, W, C); `sources` keeps an object from being its own negative."""
        templates, searches = (each.permute(0, 3, 1, 2).float() for each in (templates, searches))
        self.network.search_size = searches.shape[-1]
        kernels, features, identities = self._features(templates, searches)
        # One pair's template on the next one's search is a negative pair that costs no backbone pass.
        count, extra = len(boxes), round(self.recipe.mismatched * (len(boxes) - 1))
        prediction = self.network.predict(
            torch.cat([features, features[1 : extra + 1]]), torch.cat([kernels, kernels[:extra]])
        )
        counted = torch.cat([torch.ones_like(sources, dtype=torch.bool), sources[:extra] != sources[1 : extra + 1]])
        boxes = torch.cat([boxes, boxes.new_full((extra, 4), torch.nan)])
        positive = positive_cells(prediction.points, boxes, self.recipe.positive_core, self.network.stride)
        found = losses(prediction, boxes, positive, self.recipe.quality, counted)
        if self.teacher:
            self.teacher.search_size = self.network.search_size
            taught = self.teacher(searches, self.teacher.embed(templates))
            cells = identities[1] if identities else None
            imitation = imitation_loss(prediction.score_logit[:count], cells, taught)
            found = found._replace(total=found.total + imitation, imitation=imitation)
        if identities is None:
            return found
        near = positive_cells(prediction.points, boxes[:count], NEAR_TARGET, 2 * self.network.stride)
        identity = identity_loss(*identities, positive[:count], near, sources)
        return found._replace(total=found.total + IDENTITY_WEIGHT * identity, identity=identity)

    def _features(self, templates: Tensor, searches: Tensor) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor] | None]:
        """The kernels, the searches' features, and the identities of the targets and of the searches' cells."""
        network = self.network
        if not (isinstance(network, LightSiamFCpp) and network.identity_size):
            return network.embed(templates), network.describe(searches), None
        deep = network.basemodel(templates[:, :3]), network.basemodel(searches)
        first, cells = (
            network.identities(features, network.palette.colours(image[:, :3], network.palette.step))
            for features, image in zip(deep, (templates, searches), strict=True)
        )
        targets = first.unflatten(2, (8, 8))[..., 3:5, 3:5].mean(dim=(2, 3))
        return network.kernel_from(templates, deep[0]), network.description_from(searches, deep[1]), (targets, cells)


def positive_cells(points: Tensor, boxes: Tensor, core: float, stride: int) -> Tensor:
    """(N, K): the cells in the middle `core` of each box, which always includes the nearest. NaN boxes have none."""
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    reach = (core * halves).clamp(min=stride / 2)
    return ((points - centres[:, None]).abs() <= reach[:, None]).all(dim=2)


def losses(
    prediction: Prediction, boxes: Tensor, positive: Tensor, quality_target: str, counted: Tensor | None = None
) -> Losses:
    """`counted` says which pairs count; by default all."""
    count, truth = positive.sum().clamp(min=1), boxes.nan_to_num()[:, None]
    overlap = iou(prediction.boxes, truth)
    wanted = overlap.detach() if quality_target == "iou" else prior_spatial_score(prediction.points, truth)
    each_pair = focal_loss(prediction.score_logit, positive).sum(dim=1)
    score = (each_pair if counted is None else each_pair * counted).sum() / count
    wanted = torch.where(positive, wanted, 0)
    each_cell = functional.binary_cross_entropy_with_logits(prediction.quality_logit, wanted, reduction="none")
    quality = (each_cell * positive).sum() / count
    box = -(overlap.clamp(min=1e-4).log() * positive).sum() / count
    with torch.no_grad():
        present = positive.any(dim=1)
        best = (prediction.score_logit.sigmoid() * prediction.quality_logit.sigmoid()).argmax(dim=1, keepdim=True)
        achieved = (overlap.gather(1, best)[:, 0] * present).sum() / present.sum().clamp(min=1)
    return Losses(score + quality + BOX_WEIGHT * box, score, quality, box, achieved, *score.new_zeros(2))


def identity_loss(targets: Tensor, cells: Tensor, positive: Tensor, near: Tensor, sources: Tensor) -> Tensor:
    """Each target (N, D) must pick its own second view, or no view where its search (N, D, K) does not show it.

    The wrong answers are the other pairs' targets, and the cells of its own search that are not `near` it.
    """
    with torch.autocast(cells.device.type, enabled=False):
        targets, cells = functional.normalize(targets.float(), dim=1), cells.float()
        # A random mean, since the tracker's is over whichever cells respond.
        shares = positive * torch.rand_like(cells[:, 0]) ** 3
        views = functional.normalize((cells * shares[:, None]).sum(dim=2), dim=1, eps=1e-6)
        to_views, present = targets @ views.T, positive.any(dim=1)
        to_others = to_views.masked_fill((sources[:, None] == sources) | ~present, -1)
        to_cells = (targets[:, :, None] * functional.normalize(cells, dim=1)).sum(dim=1).masked_fill(near, -1)
        right = torch.where(present, to_views.diagonal(), NO_MATCH_COSINE)[:, None]
        nobody = torch.where(present, NO_MATCH_COSINE, -1)[:, None]
        logits = IDENTITY_SHARPNESS * torch.cat([right, nobody, to_others, to_cells], dim=1)
        return -logits.log_softmax(dim=1)[:, 0].mean()


def focal_loss(logits: Tensor, positive: Tensor) -> Tensor:
    log_right = functional.logsigmoid(torch.where(positive, logits, -logits))
    return -torch.where(positive, FOCAL_ALPHA, 1 - FOCAL_ALPHA) * (1 - log_right.exp()) ** FOCAL_GAMMA * log_right


def prior_spatial_score(points: Tensor, boxes: Tensor) -> Tensor:
    """1 at the box's centre, falling to 0 at its edges."""
    before, after = points - boxes[..., :2], boxes[..., 2:] - points
    return (torch.minimum(before, after) / torch.maximum(before, after)).clamp(min=0).prod(dim=-1).sqrt()


def iou(a: Tensor, b: Tensor) -> Tensor:
    """Of boxes in inclusive pixels."""
    both = _area(torch.maximum(a[..., :2], b[..., :2]), torch.minimum(a[..., 2:], b[..., 2:]))
    return both / (_area(a[..., :2], a[..., 2:]) + _area(b[..., :2], b[..., 2:]) - both)


def _area(first: Tensor, last: Tensor) -> Tensor:
    width, height = (last - first + 1).clamp(min=0).unbind(dim=-1)
    return width * height
