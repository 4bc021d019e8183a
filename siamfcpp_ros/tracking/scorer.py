"""From evidence to probability: the one judgement of which hypothesis is the target. `siamfcpp calibrate` fits it."""

import json
import math
import operator
from collections.abc import Mapping, Sequence
from pathlib import Path

from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.tracking.evidence import CUES, Evidence
from siamfcpp_ros.tracking.hypotheses import Hypothesis

Table = Mapping[str, Sequence[float]]
# For models that have no scorer of their own, with identity vectors and without.
DEFAULTS = Path(__file__).with_name("default_scorers.json")


class Scorer:
    """A hypothesis's odds against "absent" are the exponential of a weighted sum of its cues.

    The table has two weights for each cue: one for just after the target was seen, when its place tells most, and one
    for long after. `quality` is a logistic curve, as [slope, offset].
    """

    def __init__(self, table: Table) -> None:
        self.table = table
        self._soon, self._late = zip(*(table[name] for name in CUES), strict=True)
        self._slope, self._offset = table["quality"]

    @classmethod
    def of(cls, engine: Engine) -> "Scorer":
        """The model's own, unless it has none or the engine leaves out the identity vectors that it was fitted with."""
        model, own = engine.model, engine.model.spec.calibration
        has_identity = model.spec.identity_size > 0 and type(engine).look is not Engine.look
        if "bias" not in own or has_identity != bool(model.spec.identity_size):
            default = json.loads(DEFAULTS.read_bytes())["identity" if has_identity else "no identity"]
            own = default | {"quality": own.get("quality", default["quality"])}
        try:
            return cls(own)
        except (KeyError, ValueError) as error:
            raise model.damaged("its calibration is not one that `siamfcpp calibrate` writes") from error

    def judge(self, hypotheses: Sequence[Hypothesis], evidence: Sequence[Evidence]) -> None:
        """Gives each its probability. What they leave of 1 is the probability that the target is none of them."""
        odds = [math.exp(min(self._logit(row), 30)) for row in evidence]
        for each, own in zip(hypotheses, odds, strict=True):
            each.probability = own / (1 + sum(odds))

    def _logit(self, row: Evidence) -> float:
        soon, late = sum(map(operator.mul, self._soon, row)), sum(map(operator.mul, self._late, row))
        return late + row.fresh * (soon - late)

    def quality(self, raw: float) -> float:
        """The IoU to expect of a box that is on the target."""
        return (1 + math.tanh((self._slope * raw + self._offset) / 2)) / 2
