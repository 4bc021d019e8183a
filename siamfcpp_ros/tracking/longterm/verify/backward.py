"""Checks a doubtful candidate backward: its own template searches a frame in which the target was trusted.

The target finds the target there. A distractor was in that frame too, and finds itself better than it finds the target.
"""

import copy
import math
from dataclasses import dataclass

from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.tracking.longterm.candidates import Candidate, separation
from siamfcpp_ros.tracking.longterm.scene import Scene
from siamfcpp_ros.tracking.longterm.searcher import Searcher
from siamfcpp_ros.tracking.matcher import context_side

SAME_PLACE = 0.5  # in target sizes
OTHER_PLACE = 0.7
COVERED = 0.3  # of a crop's side: an object this near its centre is whole in it
SIMILAR_SIZE = 1.4
WIDER = 1.25  # a distractor finds itself at the wrong scale too, so its crops take in more ground
TRAVEL_SPEED = 0.4  # template sides a second, at which a distractor may have moved


@dataclass(frozen=True)
class TrustedFrame:
    frame: Frame
    centre: Vector
    size: Vector
    time: float
    drift: Vector

    @classmethod
    def of(cls, scene: Scene, centre: Vector, size: Vector) -> "TrustedFrame":
        """A copy, since a camera may use the frame's buffer again."""
        return cls(copy.deepcopy(scene.frame), centre, size, scene.time, scene.drift)


class BackwardCheck:
    """Takes one pass a step, so that it can be spread over frames."""

    def __init__(
        self, searcher: Searcher, scene: Scene, trusted: TrustedFrame, candidate: Candidate, seconds: float | None
    ) -> None:
        """A distractor has had `seconds` to move. With None, only the target's surroundings are searched."""
        self._searcher, self._trusted = searcher, trusted
        self._kernel = searcher.embed(candidate.box)
        self.at_target, self.elsewhere, self.begun = 0.0, 0.0, False
        self._places = [(trusted.centre, trusted.size)]
        if seconds is None:
            return
        # Where the candidate was then if it stood still, and around there if it had the time to move.
        origin, side = candidate.centre - (scene.drift - trusted.drift), context_side(*candidate.size)
        crop = side * searcher.wide_ratio * WIDER
        moved = TRAVEL_SPEED * side * seconds > 2 * COVERED * crop
        ring = [Vector(x, y) * (2 * COVERED * crop) for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1))] if moved else []
        alike = 1 / SIMILAR_SIZE < side / context_side(*trusted.size) < SIMILAR_SIZE
        for place in map(scene.inside, (origin, *(origin + each for each in ring))):
            searched = [centre for centre, _ in self._places[0 if alike else 1 :]]
            if all(math.dist(place, centre) > COVERED * crop / 2 for centre in searched):
                self._places.append((place, candidate.size * WIDER))

    @property
    def done(self) -> bool:
        return not self._places

    def step(self) -> None:
        trusted = self._trusted
        found = self._searcher.look(*self._places[0], self._kernel, frame=trusted.frame)
        del self._places[0]  # only now, as the engine may raise
        placed = [(separation(each.centre, trusted.centre, trusted.size), each.score) for each in found]
        if not self.begun:
            self.at_target = max((score for away, score in placed if away < SAME_PLACE), default=0)
        self.begun = True
        self.elsewhere = max([self.elsewhere, *(score for away, score in placed if away > OTHER_PLACE)])
