"""Fields of a dataclass that a node declares as its parameters."""

import math
from dataclasses import field
from typing import Any


def setting(default: Any, description: str, *limits: float, **more: Any) -> Any:
    """`limits` are the lowest and the highest value."""
    return field(default=default, metadata={"description": description, "range": limits, **more})


def angle(degrees: float, description: str, low: float, high: float) -> Any:
    """Users give it in degrees, and the field holds radians."""
    return setting(math.radians(degrees), description, low, high, angle=True)
