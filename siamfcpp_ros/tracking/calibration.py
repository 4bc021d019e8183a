"""Turns the tracker's raw numbers into ones that mean the same for every model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from siamfcpp_ros.estimate import Estimate, State

# A model's calibration holds a logistic curve, as [slope, offset], under each of these names.
CONFIDENCE_CURVES = {State.TRACKING: "tracking", State.COASTING: "coasting"}
LEAST_TRACKING_CONFIDENCE = 0.5
QUALITY_CURVE = "quality"


def calibrated(estimate: Estimate, curves: Mapping[str, Sequence[float]]) -> Estimate:
    """Without a curve, a number stays as it is. A box that is more likely wrong than right is not TRACKING."""

    def through(name: str | None, raw: float) -> float:
        if name is None or name not in curves:
            return raw
        slope, offset = curves[name]
        return (1 + math.tanh((slope * raw + offset) / 2)) / 2

    confidence = through(CONFIDENCE_CURVES.get(estimate.state), estimate.confidence)
    quality = through(QUALITY_CURVE, estimate.quality)
    if estimate.state is State.TRACKING and confidence < LEAST_TRACKING_CONFIDENCE:
        return replace(estimate, state=State.COASTING, confidence=confidence, quality=math.nan)
    return replace(estimate, confidence=confidence, quality=quality)
