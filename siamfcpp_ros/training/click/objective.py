"""What the click network is trained for."""

from torch import Tensor, nn
from torch.nn import functional

from siamfcpp_ros.network.click import IDEAL_SIDE, OCTAVES, STRIDE, ClickNetwork, ClickPrediction
from siamfcpp_ros.training.objective import iou

BOX_WEIGHT = 2
BOXED_OCTAVES = (-1.4, 0.9)  # beyond these the object is a speck, or larger than the crop
OCTAVE_BLUR = 0.25


class ClickObjective(nn.Module):
    def __init__(self, network: ClickNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, crops: Tensor, boxes: Tensor) -> dict[str, Tensor]:
        return click_losses(self.network(crops), self.network.points, boxes)


def click_losses(prediction: ClickPrediction, points: Tensor, boxes: Tensor) -> dict[str, Tensor]:
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    octaves = (sizes.amax(dim=1) / IDEAL_SIDE).log2()
    boxed = ((octaves > BOXED_OCTAVES[0]) & (octaves < BOXED_OCTAVES[1])).float()
    inside = ((points - centres[:, None]).abs() <= (sizes[:, None] / 2).clamp(min=STRIDE / 2)).all(dim=2).float()

    overlap = iou(prediction.box, boxes)
    by_cell = (_box_error(prediction.cell_boxes, boxes[:, None]) * inside).sum(dim=1) / inside.sum(dim=1).clamp(min=1)
    membership = functional.binary_cross_entropy_with_logits(prediction.inside_logits, inside, reduction="none")
    error = _box_error(prediction.box, boxes) + by_cell / 2 + membership.mean(dim=1)
    box = (error * boxed).sum() / boxed.sum().clamp(min=1)

    quality = functional.binary_cross_entropy_with_logits(prediction.iou_logit, overlap.detach() * boxed)
    nearness = -(((octaves[:, None] - boxes.new_tensor(OCTAVES)) / OCTAVE_BLUR) ** 2) / 2
    octave = functional.cross_entropy(prediction.octave_logits, nearness.softmax(dim=1))
    achieved = (overlap * boxed).sum() / boxed.sum().clamp(min=1)  # no loss, but shows the progress
    return {"total": BOX_WEIGHT * box + 2 * quality + octave, "box": box, "octave": octave, "iou": achieved}


def _box_error(boxes: Tensor, truth: Tensor) -> Tensor:
    """The distance term still has a gradient where the boxes do not meet."""
    side = (truth[..., 2:] - truth[..., :2]).mean(dim=-1)
    return 1 - iou(boxes, truth) + (boxes - truth).abs().mean(dim=-1) / side
