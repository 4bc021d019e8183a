"""The paper's short-term procedure: the best cell of every frame is the target."""

from collections.abc import Sequence

import numpy as np

from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.imaging.frame import Colour
from siamfcpp_ros.tracking.matcher import Matcher, shape_penalty
from siamfcpp_ros.tracking.scene import SharedFrame
from siamfcpp_ros.tracking.settings import Settings
from siamfcpp_ros.tracking.step import Step

SMALLEST_SIDE = 10


class PlainTarget:
    claim = 0.0  # it takes no notice of other targets

    def __init__(self, matcher: Matcher, shared: SharedFrame, box: Box) -> None:
        self._matcher = matcher
        blue, green, red = shared.frame.bgr().mean(axis=(0, 1)).astype(int).tolist()
        self._fill: Colour = blue, green, red
        self.resume(shared, box)

    def resume(self, shared: SharedFrame, box: Box, settings: Settings | None = None) -> None:
        self._kernel = self._matcher.embed(shared.frame.exact(), box, self._fill)
        self._estimate = Estimate(State.TRACKING, box)

    def decide(self, taken: Sequence[Box]) -> Estimate:
        return self._estimate

    def search(self, shared: SharedFrame, step: Step, settings: Settings) -> None:
        frame, (x, y, width, height) = shared.frame, self._estimate.box
        x, y = (start + (start - side / 2) * (step.zoom - 1) for start, side in ((x, frame.width), (y, frame.height)))
        last = Box(x, y, width * step.zoom, height * step.zoom)
        response = self._matcher.search(frame.exact(), last, self._kernel, self._fill)
        starts, ends, origin = response.cells[2:4], response.cells[4:6], np.array(response.origin, np.float32)
        sizes = (response.step * (ends - starts + 1)).astype(float)
        penalty = shape_penalty(sizes, last, settings.penalty_k)
        best = int(self._matcher.ranking(response, penalty, settings).argmax())
        score, quality = response.cells[:2, best].tolist()
        rate = penalty[best] * score * quality * settings.size_rate
        size = (1 - rate) * np.array(last[2:]) + rate * sizes[:, best]
        limits = frame.width, frame.height
        centre = (origin + response.step * (starts + ends)[:, best] / 2).astype(float).clip(0, limits)
        box = Box.around(*centre, *np.maximum(np.minimum(size, limits), SMALLEST_SIDE))
        velocity_x, velocity_y = ((centre - last.centre) / (step.elapsed + step.missed + step.maybe_missed)).tolist()
        self._estimate = Estimate(State.TRACKING, box, score, quality, (velocity_x, velocity_y))
