"""The tracker's settings. Each has a range and a description, from which the node declares its parameters."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model.tracker_model import Model
from siamfcpp_ros.settings import setting

# Stored models and training runs may name these. The scorer has taken their place.
REMOVED = frozenset({
    "keep_score", "resume_score", "redetect_score", "identity_margin", "trust_score", "size_anchor", "distance_penalty",
    "shape_penalty", "lookalike_penalty", "appeal_lead", "colour_weight", "target_motion", "camera_motion",
})  # fmt: skip


def still_used(stored: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in stored.items() if name not in REMOVED}


@dataclass(frozen=True)
class Settings:
    coast_seconds: float = setting(1, "How long an unseen target is predicted (COASTING) before it is LOST.", 0, 60)
    redetect_seconds: float = setting(600, "How long an unseen target is searched for over the frame.", 0, 86400)
    least_confidence: float = setting(0.85, "The confidence at which an unseen target is TRACKING again.", 0.5, 1)
    search_budget: float = setting(1, "Wide network passes a frame, on average, for an unseen target.", 0.5, 3)
    patch_seconds: float = setting(
        0.11, "How long a sure target may be followed by its pixels alone. 0 is never.", 0, 0.35
    )
    template_seconds: float = setting(0.25, "The least time between two updates of the running template.", 0, 60)
    recent_template: float = setting(
        0.62, "The running template's share beside the first. Higher adapts, and drifts.", 0, 1
    )
    resize_rate: float = setting(0.2, "Higher lets the box's size follow swings too, with more jitter.", 0, 1)
    penalty_k: float = setting(0.15, "Plain only. Higher distrusts a sudden change of size or shape more.", 0, 1)
    window_influence: float = setting(0.3, "Plain only. Higher prefers a cell near the last box more.", 0, 1)
    size_rate: float = setting(0.4, "Plain only. Higher lets the box's size follow faster.", 0, 1)

    def __post_init__(self) -> None:
        for each in dataclasses.fields(self):
            (low, high), value = each.metadata["range"], getattr(self, each.name)
            if not (isinstance(value, int | float) and low <= value <= high):
                raise UserError(f"{each.name} is {value!r}, but must be a number from {low} to {high}")

    @classmethod
    def of(cls, model: Model) -> "Settings":
        """Those that suit a model."""
        try:
            return cls().changed(still_used(model.spec.settings))
        except UserError as error:
            raise model.damaged(str(error)) from error

    def changed(self, values: Mapping[str, float]) -> "Settings":
        names = [each.name for each in dataclasses.fields(self)]
        if unknown := sorted(set(values) - set(names)):
            raise UserError(f"unknown setting {', '.join(unknown)}: the settings are {', '.join(names)}")
        return dataclasses.replace(self, **values)
