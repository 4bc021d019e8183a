"""Ways in which one network learns from another's outputs."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from siamfcpp_ros.network.mobilenet import MobileNet
from siamfcpp_ros.network.siamfcpp import Prediction

STEM_STEPS = 1500
STEM_CROPS = 1024
STEM_BATCH = 8
STEM_RATES = [0.02, 0.003]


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
