"""The paper's short-term procedure: the best cell of every frame is the target."""

import numpy as np

from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.imaging.frame import Colour, Frame
from siamfcpp_ros.tracking.matcher import Matcher, shape_penalty
from siamfcpp_ros.tracking.settings import Settings
from siamfcpp_ros.tracking.step import Step, zoomed

SMALLEST_SIDE = 10


class PlainTracking:
    def __init__(self, matcher: Matcher, frame: Frame, box: Box) -> None:
        self._matcher = matcher
        self._box = box
        blue, green, red = frame.bgr().mean(axis=(0, 1)).astype(int).tolist()
        self._fill: Colour = blue, green, red
        self._kernel = matcher.embed(frame.exact(), box, self._fill)

    def follow(self, frame: Frame, step: Step, settings: Settings) -> Estimate:
        last = self._box = zoomed(self._box, step.zoom, frame)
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
        self._box = Box.around(*centre, *np.maximum(np.minimum(size, limits), SMALLEST_SIDE))
        velocity_x, velocity_y = ((centre - last.centre) / step.elapsed).tolist()
        return Estimate(State.TRACKING, self._box, score, quality, (velocity_x, velocity_y))
