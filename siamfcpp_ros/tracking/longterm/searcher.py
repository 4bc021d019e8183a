"""The network's passes for one target, each charged to the frame's budget."""

import numpy as np

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.tracking.longterm.candidates import NEAR, Candidate, find_candidates, separation
from siamfcpp_ros.tracking.longterm.scene import Scene
from siamfcpp_ros.tracking.matcher import Matcher, context_side

# How much of the difference between the first box and the network's idea of it is kept as the operator's style.
STYLE_SHARE = 0.7
STYLE_LIMITS = 0.7, 1.3
# The crop is made for a target a little smaller than it is, which shows it larger and gives a tighter box.
ZOOM = 0.93
ELSEWHERE_TRUST = 0.75  # of a score, after a cut to another scene


class Searcher:
    def __init__(self, matcher: Matcher, scene: Scene) -> None:
        self._matcher, self._scene = matcher, scene
        self._style = Vector(1, 1)
        # In wide passes.
        self.narrow_cost = (matcher.narrow_size / matcher.wide_size) ** 2
        self.embed_cost = (matcher.template_size / matcher.wide_size) ** 2
        self.wide_ratio = matcher.wide_size / matcher.template_size

    def adopt_style(self, centre: Vector, size: Vector, kernel: np.ndarray) -> Candidate | None:
        """From here on, boxes are as loose or as tight as the operator's. Returns the network's view of that box."""
        for each in self.look(centre, size / ZOOM, kernel, narrow=True):
            if separation(each.centre, centre, size) < NEAR:
                self._style = (size / each.size).clipped(*STYLE_LIMITS) ** STYLE_SHARE
                return each
        return None

    def embed(self, box: Box) -> np.ndarray:
        self._scene.spent += self.embed_cost
        return self._matcher.embed(self._scene.frame, box, self._scene.fill)

    def look(
        self,
        centre: Vector,
        size: Vector,
        kernel: np.ndarray,
        *,
        narrow: bool = False,
        frame: Frame | None = None,
    ) -> list[Candidate]:
        """Objects of about `size` around `centre`, in the present frame unless an earlier one is given."""
        scene = self._scene
        scene.spent += self.narrow_cost if narrow else 1
        if frame is None and scene.is_blank(centre, context_side(size.x, size.y) * self.wide_ratio):
            return []
        around = Box.around(centre.x, centre.y, size.x * ZOOM, size.y * ZOOM)
        response = self._matcher.search(frame or scene.frame, around, kernel, scene.fill, narrow)
        trust = ELSEWHERE_TRUST if scene.cuts.elsewhere and frame is None else 1
        return find_candidates(response, scene.size, self._style, trust)
