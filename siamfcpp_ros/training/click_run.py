"""A training run of the click network, and what it is trained for."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.network.architectures import build_network
from siamfcpp_ros.network.click import IDEAL_SIDE, OCTAVES, STRIDE, ClickNetwork
from siamfcpp_ros.training.click_samples import ClickSampleMaker
from siamfcpp_ros.training.devices import CPU
from siamfcpp_ros.training.objective import iou
from siamfcpp_ros.training.pretrained import load_weights, pretrained_weights
from siamfcpp_ros.training.recipe import Recipe, Stage
from siamfcpp_ros.training.run import CHECKPOINT, Run, read_checkpoint
from siamfcpp_ros.training.sampler import Sampler

BOX_WEIGHT = 2
BOXED_OCTAVES = (-1.4, 0.9)  # beyond these the object is a speck, or larger than the crop
OCTAVE_BLUR = 0.25

SHARES: dict[str, float] = {
    "davis2016": 5, "mot15": 2, "duts_tr": 14, "voc2007": 17, "coco2017": 21, "hit_uav": 4, "nwpu_vhr10": 6,
    "visdrone_det": 7, "aerial_cars": 4, "halmstad_drone": 2, "heads": 4, "walkers": 14,
}  # fmt: skip
CATEGORY_WEIGHTS = {
    "person": 2, "car": 4, "vehicle": 6, "ship": 4, "boat": 4, "truck": 3, "bus": 2, "bicycle": 2, "motorbike": 2,
    "motorcycle": 2, "bird": 2, "pedestrian": 10,
    # A click in the middle of these is mostly on something else.
    "dining table": 0.1, "diningtable": 0.1, "chair": 0.3, "couch": 0.3, "sofa": 0.3, "bed": 0.2, "bench": 0.3,
    "tie": 0.1, "backpack": 0.1, "handbag": 0.2,
}  # fmt: skip


class ClickObjective(nn.Module):
    def __init__(self, network: ClickNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, crops: Tensor, boxes: Tensor) -> dict[str, Tensor]:
        prediction, points = self.network(crops), self.network.points
        centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
        octaves = (sizes.amax(dim=1) / IDEAL_SIDE).log2()
        boxed = ((octaves > BOXED_OCTAVES[0]) & (octaves < BOXED_OCTAVES[1])).float()
        inside = ((points - centres[:, None]).abs() <= (sizes[:, None] / 2).clamp(min=STRIDE / 2)).all(dim=2).float()

        overlap = iou(prediction.box, boxes)
        by_cell = (_box_error(prediction.cell_boxes, boxes[:, None]) * inside).sum(1) / inside.sum(1).clamp(min=1)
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


class ClickRun(Run):
    unit = "samples"

    def __init__(
        self, folder: Path, datasets: list[str], samples: int, pretrained: str | None, device: torch.device = CPU
    ) -> None:
        """Resume the run in `folder`, or begin one."""
        saved = read_checkpoint(folder, "backbone", "train-click") if (folder / CHECKPOINT).exists() else None
        if saved and saved["datasets"] != datasets:
            names = ", ".join(saved["datasets"])
            raise UserError(f"{folder} holds a run on other data ({names}): choose another folder")
        recipe = Recipe(
            architecture=saved["backbone"] if saved else "efficientnet",
            pretrained=pretrained,
            total_pairs=samples,
            batch_size=64,
            optimizer="muon",
            learning_rate=0.003,
            backbone_rate=0.25,
            weight_decay=0.05,
            warm_up=0.01,
            stages=[Stage(start=0, frozen=3)],
            shares=SHARES,
            category_weights=CATEGORY_WEIGHTS,
        )
        torch.manual_seed(recipe.seed)
        backbone = build_network(recipe.architecture).basemodel
        super().__init__(folder, recipe, datasets, ClickNetwork(backbone), device)
        self.header = {"backbone": recipe.architecture}
        if saved:
            self.restore(saved)
        elif pretrained:  # of a tracker, only the backbone is of use
            weights = {name.removeprefix("basemodel."): each for name, each in pretrained_weights(pretrained).items()}
            load_weights(backbone, backbone.pretrained(), weights, pretrained)

    def objective(self) -> ClickObjective:
        return ClickObjective(self.network)

    def samples(self, sampler: Sampler, stage: Stage, number: int) -> list[tuple[np.ndarray, np.ndarray]]:
        maker = ClickSampleMaker(sampler, [self.recipe.seed, number * self.recipe.batch_size])
        return [maker.make() for _ in range(self.recipe.batch_size)]
