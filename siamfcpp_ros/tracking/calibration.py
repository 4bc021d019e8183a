"""Turns the tracker's raw numbers into ones that mean the same for every model."""

import math
from collections.abc import Mapping, Sequence

from siamfcpp_ros.estimate import Estimate, State

# A model's calibration holds a logistic curve, as [slope, offset], under each of these names.
CONFIDENCE_CURVES = {State.TRACKING: "tracking", State.COASTING: "coasting"}
LEAST_TRACKING_CONFIDENCE = 0.5
QUALITY_CURVE = "quality"


def calibrated(estimate: Estimate, curves: Mapping[str, Sequence[float]]) -> Estimate:
    """Without a curve, a number stays as it is. A box that is more likely wrong than right is not TRACKING."""
    state = estimate.state
    confidence = _through(curves.get(CONFIDENCE_CURVES.get(state, "")), estimate.confidence)
    quality = _through(curves.get(QUALITY_CURVE), estimate.quality)
    if state is State.TRACKING and confidence < LEAST_TRACKING_CONFIDENCE:
        state, quality = State.COASTING, math.nan
    return Estimate(state, estimate.box, confidence, quality, estimate.velocity, estimate.background)


def _through(curve: Sequence[float] | None, raw: float) -> float:
    return raw if curve is None else (1 + math.tanh((curve[0] * raw + curve[1]) / 2)) / 2
