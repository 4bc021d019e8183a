"""The paper's objective: focal loss on the score, cross entropy on the quality, and IoU loss on the box.

A network with an identity head adds a contrastive loss, and one with a teacher a loss for differing from it.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from siamfcpp_ros.network.light import LightSiamFCpp
from siamfcpp_ros.network.siamfcpp import Prediction, SiamFCpp
from siamfcpp_ros.training.recipe import Recipe

FOCAL_ALPHA = 0.75
FOCAL_GAMMA = 2
# `iou` is no loss, but shows the progress: it is the mean IoU of each positive pair's best-scoring cell.
WEIGHTS = {"score": 1, "quality": 1, "box": 3, "iou": 0, "identity": 0.3, "imitation": 1}
IDENTITY_SHARPNESS = 12
NO_MATCH_COSINE = 0.55
NEAR_TARGET = 1.15  # of its box: cells there may describe the target or not


class Objective(nn.Module):
    def __init__(self, network: SiamFCpp, recipe: Recipe, teacher: SiamFCpp | None = None) -> None:
        super().__init__()
        self.network, self.recipe, self.teacher = network, recipe, teacher

    def forward(self, templates: Tensor, searches: Tensor, boxes: Tensor, sources: Tensor) -> dict[str, Tensor]:
        """Images are uint8 (N, H, W, C); `sources` keeps an object from being its own negative."""
        network, (count, size, *_) = self.network, searches.shape
        templates, searches = (each.permute(0, 3, 1, 2).float() for each in (templates, searches))
        first, second = network.basemodel(templates[:, :3]), network.basemodel(searches)
        kernels, features = network.kernel(templates, first), network.features(searches, second)
        # One pair's template on the next one's search is a negative pair that costs no backbone pass.
        extra = round(self.recipe.mismatched * (count - 1))
        mixed = torch.cat([features, features[1 : extra + 1]]), torch.cat([kernels, kernels[:extra]])
        prediction, cells = network.predict(*mixed, size), network.identities(features, second)
        counted = torch.cat([torch.ones_like(sources, dtype=torch.bool), sources[:extra] != sources[1 : extra + 1]])
        boxes = torch.cat([boxes, boxes.new_full((extra, 4), torch.nan)])
        positive = positive_cells(prediction.points, boxes, self.recipe.positive_core, network.stride)
        found = losses(prediction, boxes, positive, self.recipe.quality, counted)
        if self.teacher:
            taught = self.teacher(searches, self.teacher.embed(templates))
            found["imitation"] = imitation_loss(prediction.score_logit[:count], cells, taught)
        if isinstance(network, LightSiamFCpp) and cells is not None:
            shown = network.identity_head(first, network.palette.colours(templates[:, :3]))
            targets = shown.unflatten(2, (8, 8))[..., 3:5, 3:5].mean(dim=(2, 3))
            near = positive_cells(prediction.points, boxes[:count], NEAR_TARGET, 2 * network.stride)
            found["identity"] = identity_loss(targets, cells, positive[:count], near, sources)
        return {"total": torch.stack([WEIGHTS[name] * each for name, each in found.items()]).sum(), **found}


def positive_cells(points: Tensor, boxes: Tensor, core: float, stride: int) -> Tensor:
    """(N, K): the cells in the middle `core` of each box, which always includes the nearest. NaN boxes have none."""
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    reach = (core * halves).clamp(min=stride / 2)
    return ((points - centres[:, None]).abs() <= reach[:, None]).all(dim=2)


def losses(prediction: Prediction, boxes: Tensor, positive: Tensor, quality: str, counted: Tensor) -> dict[str, Tensor]:
    """`quality` names that branch's target, and `counted` says which pairs count."""
    count, truth = positive.sum().clamp(min=1), boxes.nan_to_num()[:, None]
    overlap = iou(prediction.boxes, truth, inclusive=True)
    wanted = overlap.detach() if quality == "iou" else prior_spatial_score(prediction.points, truth)
    score = (focal_loss(prediction.score_logit, positive).sum(dim=1) * counted).sum() / count
    wanted = torch.where(positive, wanted, 0)
    each_cell = functional.binary_cross_entropy_with_logits(prediction.quality_logit, wanted, reduction="none")
    box = -(overlap.clamp(min=1e-4).log() * positive).sum() / count
    with torch.no_grad():
        present = positive.any(dim=1)
        best = (prediction.score_logit.sigmoid() * prediction.quality_logit.sigmoid()).argmax(dim=1, keepdim=True)
        achieved = (overlap.gather(1, best)[:, 0] * present).sum() / present.sum().clamp(min=1)
    return {"score": score, "quality": (each_cell * positive).sum() / count, "box": box, "iou": achieved}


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


def imitation_loss(score_logit: Tensor, identities: Tensor | None, teacher: Prediction) -> Tensor:
    """How far the student's scores are from the teacher's, and its identity vectors where the teacher sees a target."""
    wanted = teacher.score_logit.sigmoid()
    surprise = functional.binary_cross_entropy_with_logits(score_logit, wanted, reduction="none")
    # As in the focal loss, the many cells on which both agree count for little.
    loss = (surprise * (score_logit.sigmoid() - wanted) ** 2).sum()
    if identities is not None and teacher.identities is not None:
        likeness = functional.cosine_similarity(identities.float(), teacher.identities.float())
        loss = loss + ((1 - likeness) * wanted).sum()
    return loss / wanted.sum().clamp(min=1)


def focal_loss(logits: Tensor, positive: Tensor) -> Tensor:
    log_right = functional.logsigmoid(torch.where(positive, logits, -logits))
    return -torch.where(positive, FOCAL_ALPHA, 1 - FOCAL_ALPHA) * (1 - log_right.exp()) ** FOCAL_GAMMA * log_right


def prior_spatial_score(points: Tensor, boxes: Tensor) -> Tensor:
    """1 at the box's centre, falling to 0 at its edges."""
    before, after = points - boxes[..., :2], boxes[..., 2:] - points
    return (torch.minimum(before, after) / torch.maximum(before, after)).clamp(min=0).prod(dim=-1).sqrt()


def iou(a: Tensor, b: Tensor, inclusive: bool = False) -> Tensor:
    def area(near: Tensor, far: Tensor) -> Tensor:
        width, height = (far - near + inclusive).clamp(min=0).unbind(dim=-1)
        return width * height

    both = area(torch.maximum(a[..., :2], b[..., :2]), torch.minimum(a[..., 2:], b[..., 2:]))
    return both / (area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - both)
