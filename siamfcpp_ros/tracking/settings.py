"""The tracker's settings. Each has a range and a description, from which the node declares its parameters."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from siamfcpp_ros.errors import UserError


def _setting(default: float, low: float, high: float, description: str) -> Any:
    return field(default=default, metadata={"range": (low, high), "description": description})


@dataclass(frozen=True)
class Settings:
    coast_seconds: float = _setting(1, 0, 60, "How long an unseen target is predicted (COASTING) before it is LOST.")
    redetect_seconds: float = _setting(600, 0, 86400, "How long an unseen target is searched for over the frame.")
    keep_score: float = _setting(0.26, 0, 1, "The least score that keeps a track with no check. Higher doubts sooner.")
    resume_score: float = _setting(0.3, 0, 1, "The least score at which a candidate near the prediction is checked.")
    redetect_score: float = _setting(0.4, 0, 1, "The least score at which any other candidate is checked.")
    identity_margin: float = _setting(
        0.48, -2, 3, "The least margin in the backward check. Higher risks fewer ID switches."
    )
    search_budget: float = _setting(2, 1, 3, "Wide network passes a frame while the target is LOST.")
    patch_seconds: float = _setting(
        0.085, 0, 0.25, "How long a sure target may be followed by its pixels alone. 0 is never."
    )
    template_seconds: float = _setting(0.25, 0, 60, "The least time between two updates of the running template.")
    trust_score: float = _setting(0.55, 0, 1, "The least score at which the running template learns from a frame.")
    recent_template: float = _setting(
        0.62, 0, 1, "The running template's share beside the first. Higher adapts, and drifts."
    )
    resize_rate: float = _setting(0.7, 0, 1, "Higher lets the box's size follow faster, with more jitter.")
    size_anchor: float = _setting(0.14, 0, 1, "Higher holds the box nearer its first size, against swelling.")
    distance_penalty: float = _setting(1, 0, 10, "Higher distrusts a candidate far from the prediction more.")
    shape_penalty: float = _setting(0.6, 0, 10, "Higher distrusts a sudden change of size or shape more.")
    lookalike_penalty: float = _setting(1, 0, 1, "How much of its score a remembered distractor loses.")
    appeal_lead: float = _setting(0.22, 0, 2, "The lead, by the first template, that undoes an ID switch. 2 is never.")
    colour_weight: float = _setting(0.7, 0, 5, "Higher distrusts a candidate of other colours more.")
    target_motion: float = _setting(0.9, 0, 1, "The share of the target's velocity that the prediction uses.")
    camera_motion: float = _setting(1, 0, 1, "The share of a camera jolt that the prediction uses.")
    penalty_k: float = _setting(0.15, 0, 1, "Plain only. Higher distrusts a sudden change of size or shape more.")
    window_influence: float = _setting(0.3, 0, 1, "Plain only. Higher prefers a cell near the last box more.")
    size_rate: float = _setting(0.4, 0, 1, "Plain only. Higher lets the box's size follow faster.")

    def __post_init__(self) -> None:
        for each in dataclasses.fields(self):
            (low, high), value = each.metadata["range"], getattr(self, each.name)
            if not (isinstance(value, int | float) and low <= value <= high):
                raise UserError(f"{each.name} is {value!r}, but must be a number from {low} to {high}")

    def changed(self, values: Mapping[str, float]) -> "Settings":
        names = [each.name for each in dataclasses.fields(self)]
        if unknown := sorted(set(values) - set(names)):
            raise UserError(f"unknown setting {', '.join(unknown)}: the settings are {', '.join(names)}")
        return dataclasses.replace(self, **values)
