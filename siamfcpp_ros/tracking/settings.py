"""The tracker's settings. Each has a range and a description, from which the node declares its parameters."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model.tracker_model import Model

# Stored models and training runs may name these. The scorer has taken their place.
REMOVED = frozenset({
    "keep_score", "resume_score", "redetect_score", "identity_margin", "trust_score", "size_anchor", "distance_penalty",
    "shape_penalty", "lookalike_penalty", "appeal_lead", "colour_weight", "target_motion", "camera_motion",
})  # fmt: skip


def still_used(stored: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in stored.items() if name not in REMOVED}


def _setting(default: float, low: float, high: float, description: str) -> Any:
    return field(default=default, metadata={"range": (low, high), "description": description})


@dataclass(frozen=True)
class Settings:
    coast_seconds: float = _setting(1, 0, 60, "How long an unseen target is predicted (COASTING) before it is LOST.")
    redetect_seconds: float = _setting(600, 0, 86400, "How long an unseen target is searched for over the frame.")
    least_confidence: float = _setting(0.85, 0.5, 1, "The confidence at which an unseen target is TRACKING again.")
    search_budget: float = _setting(1, 0.5, 3, "Wide network passes a frame, on average, for an unseen target.")
    patch_seconds: float = _setting(
        0.11, 0, 0.35, "How long a sure target may be followed by its pixels alone. 0 is never."
    )
    template_seconds: float = _setting(0.25, 0, 60, "The least time between two updates of the running template.")
    recent_template: float = _setting(
        0.62, 0, 1, "The running template's share beside the first. Higher adapts, and drifts."
    )
    resize_rate: float = _setting(0.2, 0, 1, "Higher lets the box's size follow swings too, with more jitter.")
    penalty_k: float = _setting(0.15, 0, 1, "Plain only. Higher distrusts a sudden change of size or shape more.")
    window_influence: float = _setting(0.3, 0, 1, "Plain only. Higher prefers a cell near the last box more.")
    size_rate: float = _setting(0.4, 0, 1, "Plain only. Higher lets the box's size follow faster.")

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
