"""What the click network is trained for."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from siamfcpp_ros.network.click import IDEAL_SIDE, OCTAVES, STRIDE, ClickNetwork, ClickPrediction

BOX_WEIGHT = 2
BOXED_OCTAVES = (-1.4, 0.9)  # beyond these the object is a speck, or larger than the crop
OCTAVE_BLUR = 0.25


class ClickLosses(NamedTuple):
    total: Tensor
    box: Tensor
    octave: Tensor
    iou: Tensor  # not a loss: the mean IoU where the scale suits the object, for watching progress


class ClickObjective(nn.Module):
    def __init__(self, network: ClickNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, crops: Tensor, boxes: Tensor) -> ClickLosses:
        return click_losses(self.network(crops), self.network.points, boxes)


def click_losses(prediction: ClickPrediction, points: Tensor, boxes: Tensor) -> ClickLosses:
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    octaves = (sizes.amax(dim=1) / IDEAL_SIDE).log2()
    boxed = ((octaves > BOXED_OCTAVES[0]) & (octaves < BOXED_OCTAVES[1])).float()
    inside = ((points - centres[:, None]).abs() <= (sizes[:, None] / 2).clamp(min=STRIDE / 2)).all(dim=2).float()

    overlap = _iou(prediction.box, boxes)
    by_cell = (_box_error(prediction.cell_boxes, boxes[:, None]) * inside).sum(dim=1) / inside.sum(dim=1).clamp(min=1)
    membership = functional.binary_cross_entropy_with_logits(prediction.inside_logits, inside, reduction="none")
    error = _box_error(prediction.box, boxes) + by_cell / 2 + membership.mean(dim=1)
    box = (error * boxed).sum() / boxed.sum().clamp(min=1)

    quality = functional.binary_cross_entropy_with_logits(prediction.iou_logit, overlap.detach() * boxed)
    nearness = -(((octaves[:, None] - boxes.new_tensor(OCTAVES)) / OCTAVE_BLUR) ** 2) / 2
    octave = functional.cross_entropy(prediction.octave_logits, nearness.softmax(dim=1))
    achieved = (overlap * boxed).sum() / boxed.sum().clamp(min=1)
    return ClickLosses(BOX_WEIGHT * box + 2 * quality + octave, box, octave, achieved)


def _box_error(boxes: Tensor, truth: Tensor) -> Tensor:
    """The distance term still has a gradient where the boxes do not meet."""
    side = (truth[..., 2:] - truth[..., :2]).mean(dim=-1)
    return 1 - _iou(boxes, truth) + (boxes - truth).abs().mean(dim=-1) / side


def _iou(a: Tensor, b: Tensor) -> Tensor:
    def area(near: Tensor, far: Tensor) -> Tensor:
        sides = (far - near).clamp(min=0)
        return sides[..., 0] * sides[..., 1]

    both = area(torch.maximum(a[..., :2], b[..., :2]), torch.minimum(a[..., 2:], b[..., 2:]))
    return both / (area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - both)
