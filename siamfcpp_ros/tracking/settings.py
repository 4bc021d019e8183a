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
    penalty_k: float = _setting(0.06, 0, 1, "Higher distrusts a sudden change of size or shape more.")
    window_influence: float = _setting(0.25, 0, 1, "Higher prefers a candidate near the expected place more.")
    size_rate: float = _setting(0.5, 0, 1, "Higher lets the box's size follow the network faster, with more jitter.")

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
