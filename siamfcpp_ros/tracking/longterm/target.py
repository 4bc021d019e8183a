"""What is known about one target: where it is, how it moves, what it looks like, and what resembles it."""

import math
from collections import deque

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.tracking.longterm.appearance import Appearance, Colours, Identities
from siamfcpp_ros.tracking.longterm.candidates import Candidate, separation
from siamfcpp_ros.tracking.longterm.distractors import LEAST_SEPARATION, Distractors
from siamfcpp_ros.tracking.longterm.memory import Memory
from siamfcpp_ros.tracking.longterm.motion import Motion, blend_rate
from siamfcpp_ros.tracking.longterm.scene import Scene
from siamfcpp_ros.tracking.longterm.searcher import Searcher
from siamfcpp_ros.tracking.longterm.verify.backward import TrustedFrame
from siamfcpp_ros.tracking.settings import Settings

SMALLEST_SIDE = 8
FIRST_LEVEL = 0.6
LEVEL_SECONDS = 0.35
TRUSTING_SECONDS = 0.45
# A template that still scores this much has little to learn, and waits this many times as long.
FITTING_SCORE, FITTING_WAIT = 0.82, 2.5
SURE_STRENGTH = 0.7
IDENTITY_SHARE = 0.4
CLUTTER_SECONDS = 4
# A box that swells gets a wider crop and template, and so swells again. A pull towards the first size breaks that loop,
# and takes no notice of a change beyond this ratio, so that real growth goes through.
PULLED_RATIO = 1.45


class Target:
    def __init__(self, searcher: Searcher, scene: Scene, box: Box, box_channels: slice) -> None:
        self._searcher, self._scene = searcher, scene
        self.centre, self.size = Vector(*box.centre), Vector(box.width, box.height).clipped(SMALLEST_SIDE, math.inf)
        self.memory = Memory(searcher.embed(self.box), self.size, box_channels)
        seen = searcher.adopt_style(self.centre, self.size, self.memory.first)
        self.identities = Identities(scene.frame, seen) if seen and seen.identity is not None else None
        colours = Colours(scene.frame, Candidate(self.centre, self.size, 1, 1))
        self.appearances: list[Appearance] = [colours, self.identities] if self.identities else [colours]
        self.motion = Motion(scene.camera.error)
        self.distractors = Distractors()
        self.level = FIRST_LEVEL  # the running score
        self.clutter = 0.0  # the best score of anything else in the last seconds that the target was seen
        self.unseen = 0.0  # seconds
        self.in_sight = True  # seen or glimpsed in every frame since it was last seen
        self.trusted = deque([TrustedFrame.of(scene, self.centre, self.size)], maxlen=2)
        self._learnt_at = 0.0

    @property
    def box(self) -> Box:
        return Box.around(*self.centre, *self.size)

    def strength(self, candidate: Candidate, settings: Settings) -> float:
        """Its score, with the support of its identity vector, which costs next to nothing to ask for in every frame."""
        support = self.identities.support(self._scene.frame, candidate, settings) if self.identities else 0
        return max(candidate.score + IDENTITY_SHARE * support, 0)

    def seen_among(self, seen: Candidate, others: list[Candidate], elapsed: float) -> None:
        self.distractors.observe(others, seen, self.size, elapsed)
        apart = (each.score for each in others if separation(each.centre, seen.centre, self.size) > LEAST_SEPARATION)
        self.clutter = max([self.clutter * math.exp(-elapsed / CLUTTER_SECONDS), *apart])

    def move_to(self, seen: Candidate, scene: Scene, settings: Settings, verified: bool) -> None:
        rate = settings.resize_rate * min(seen.score * seen.quality / SURE_STRENGTH, 1)
        pull = (self.memory.first_size / seen.size).clipped(1 / PULLED_RATIO, PULLED_RATIO) ** settings.size_anchor
        self.size = self.size.towards(seen.size * pull, rate).clipped(SMALLEST_SIDE, scene.size)
        self.centre, self.unseen, self.in_sight = seen.centre, 0, True
        self.level += (0.5 if verified else blend_rate(scene.elapsed, LEVEL_SECONDS)) * (seen.score - self.level)

    def restart_at(self, found: Candidate) -> None:
        self.size, self.level = found.size, found.score
        self.motion.restart()
        self.distractors = Distractors()

    def learn(self, seen: Candidate, scene: Scene, settings: Settings) -> None:
        """Call on trusted frames only."""
        wait = settings.template_seconds * (FITTING_WAIT if seen.score > FITTING_SCORE else 1)
        if scene.time - self._learnt_at < wait or not scene.affords(self._searcher.embed_cost):
            return
        self._learnt_at = scene.time
        if scene.holds(self.box):
            self.memory.size = (self.memory.size + self.size) / 2
        if settings.recent_template:
            self.memory.learn(self._searcher.embed(self.box), settings.recent_template)
        if scene.time - self.trusted[-1].time >= TRUSTING_SECONDS and seen.score > self.level - 0.05:
            self.trusted.append(TrustedFrame.of(scene, self.centre, self.size))
            self.appearances[0].learn(scene.frame, seen)
        if self.identities:
            self.identities.learn(scene.frame, seen)

    def zoom(self, ratio: float, scene: Scene) -> None:
        middle = scene.size / 2
        self.centre = scene.inside(middle + (self.centre - middle) * ratio)
        self.size = (self.size * ratio).clipped(SMALLEST_SIDE, scene.size)
        memory = self.memory
        memory.size = (memory.size * ratio).clipped(SMALLEST_SIDE, scene.size)
        memory.first_size = (memory.first_size * ratio).clipped(SMALLEST_SIDE, scene.size)
        self.distractors = Distractors()
