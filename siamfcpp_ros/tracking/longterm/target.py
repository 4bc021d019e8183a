"""What is known about one target: where it is, how it moves, what it looks like, and what resembles it."""

import math

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.tracking.longterm.candidates import Candidate
from siamfcpp_ros.tracking.longterm.distractors import Distractors
from siamfcpp_ros.tracking.longterm.memory import Memory
from siamfcpp_ros.tracking.longterm.motion import Motion
from siamfcpp_ros.tracking.longterm.scene import Scene
from siamfcpp_ros.tracking.matcher import Matcher
from siamfcpp_ros.tracking.settings import Settings

SMALLEST_SIDE = 8
SURE_STRENGTH = 0.6
# A box that swells gets a wider crop and template, and so swells again. A pull towards the first size breaks that loop,
# and takes no notice of a change beyond this ratio, so that real growth goes through.
PULLED_RATIO = 1.35


class Target:
    def __init__(self, matcher: Matcher, scene: Scene, box: Box) -> None:
        self.centre, self.size = Vector(*box.centre), Vector(box.width, box.height).clipped(SMALLEST_SIDE, math.inf)
        self.memory = Memory(matcher, scene.frame, self.box, scene.fill)
        self.motion = Motion(scene.camera.error)
        self.distractors = Distractors()
        self.score = 1.0  # when it was last seen
        self.unseen = 0.0  # seconds
        self.in_sight = True  # seen or glimpsed in every frame since it was last seen

    @property
    def box(self) -> Box:
        return Box.around(*self.centre, *self.size)

    def move_to(self, seen: Candidate, scene: Scene, settings: Settings) -> None:
        rate = settings.resize_rate * min(seen.score * seen.quality / SURE_STRENGTH, 1)
        pull = (self.memory.first_size / seen.size).clipped(1 / PULLED_RATIO, PULLED_RATIO) ** settings.size_anchor
        self.size = self.size.towards(seen.size * pull, rate).clipped(SMALLEST_SIDE, Vector(*scene.size))
        self.centre, self.score = seen.centre, seen.score
