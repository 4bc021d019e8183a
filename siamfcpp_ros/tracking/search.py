"""Spends a frame's network passes for one target where they tell most. Costs are counted in wide passes."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.tracking.candidates import NEAR, Candidate, find_candidates, separation
from siamfcpp_ros.tracking.evidence import Knowledge
from siamfcpp_ros.tracking.hypotheses import RECENT_SECONDS, RING, Check, Hypothesis
from siamfcpp_ros.tracking.matcher import Matcher, context_side
from siamfcpp_ros.tracking.scene import Scene
from siamfcpp_ros.tracking.settings import Settings
from siamfcpp_ros.tracking.step import Step
from siamfcpp_ros.tracking.sweep import Place, Sweep
from siamfcpp_ros.tracking.templates import Templates

MOST_PASSES = 3
MOST_SAVED = 6  # of the budget that sure frames have left, for the first frames of a doubt
WORTH_A_PASS = 0.1  # the least probability for which a hypothesis is examined
# The crop is made for a target a little smaller than it is, which shows it larger and gives a tighter box.
ZOOM = 0.93
STYLE_LIMIT = 0.3  # by which the operator's box may be looser or tighter than the network's

Found = list[Candidate]


class Search:
    def __init__(self, matcher: Matcher, scene: Scene, box: Box) -> None:
        self._matcher, self._scene = matcher, scene
        self.narrow_cost = (matcher.narrow_size / matcher.wide_size) ** 2
        self.embed_cost = (matcher.template_size / matcher.wide_size) ** 2
        self._wide_ratio = matcher.wide_size / matcher.template_size
        self._style = Vector(1, 1)
        self._turn = 0
        self.sweep: Sweep | None = None
        self._saved, self._spent, self._upkeep, self._most = float(MOST_SAVED), 0.0, 0.0, 0.0
        self._examined: set[Hypothesis] = set()
        self.templates = Templates(self.embed(box), matcher.box_channels)

    def begin(self, budget: float) -> None:
        """Frames get `budget` on average. Keeping hypotheses in sight may take two thirds, so a wide pass comes."""
        self._saved = min(max(self._saved - self._spent, 0) + budget, MOST_SAVED)
        self._upkeep = max(budget * 2 // (3 * self.narrow_cost), 1) * self.narrow_cost
        self._spent, self._most = 0, min(self._saved, 1 + self._upkeep)
        self._examined.clear()

    def grant(self, passes: float) -> None:
        """Adds to this frame's budget."""
        self._saved, self._most = self._saved + passes, min(self._most + passes, MOST_PASSES)

    def affords(self, passes: float) -> bool:
        return self._spent + passes <= self._most + 1e-9

    def embed(self, box: Box) -> np.ndarray:
        self._spent += self.embed_cost
        return self._matcher.embed(self._scene.frame, box, self._scene.fill)

    def read(self, box: Box, kernel: np.ndarray) -> Candidate:
        """The operator's box as the network sees it. From here on, boxes are as loose or as tight as that one."""
        centre, size = Vector(*box.centre), Vector(box.width, box.height)
        for each in self.look(centre, size / ZOOM, narrow=True, kernel=kernel):
            if separation(each.centre, centre, size) < NEAR:
                self._style = (self._style * size / each.size).clipped(1 - STYLE_LIMIT, 1 + STYLE_LIMIT)
                return Candidate(centre, size, each.score, each.quality, each.identity)
        return Candidate(centre, size, 0.5, 0.5)

    def look(
        self, centre: Vector, size: Vector, narrow: bool, kernel: np.ndarray | None = None, frame: Frame | None = None
    ) -> Found:
        """Objects of about `size` around `centre`: by default with the running template, in the present frame."""
        scene, centre = self._scene, self._scene.inside(centre)
        self._spent += self.narrow_cost if narrow else 1
        if frame is None and scene.is_blank(centre, context_side(size.x, size.y) * self._wide_ratio):
            return []
        around = Box.around(centre.x, centre.y, size.x * ZOOM, size.y * ZOOM)
        kernel = self.templates.kernel if kernel is None else kernel
        response = self._matcher.search(frame or scene.frame, around, kernel, scene.fill, narrow)
        return find_candidates(response, scene.size, self._style)

    def examine(
        self, hypotheses: list[Hypothesis], known: Knowledge, doubtful: bool, score: Callable[[Found], None]
    ) -> bool:
        """One step on the likeliest hypothesis that has more to tell, if the frame affords it."""
        scene = self._scene
        for each in sorted(hypotheses, key=lambda each: -each.probability):
            if each.probability < WORTH_A_PASS:
                break
            if each.seen and not each.rough:
                # The likelier it is, the further it is checked.
                wanted = min(each.probability * 8, len(RING)) * (doubtful or not each.unbroken)
                if each.check.searches < wanted:
                    if checked := self._check_backward(each, known):
                        score([])
                    return checked
            elif each not in self._examined and (each.seen or scene.time - each.motion.time < RECENT_SECONDS):
                if not self.affords(self.narrow_cost) or (not each.seen and self._spent > self._upkeep - 1e-9):
                    break
                self._examined.add(each)
                place = each.candidate.centre if each.seen else each.motion.expected(scene)
                found = self.look(place, each.candidate.size, narrow=True)
                each.probability, each.seen = 0, False
                score(found)
                return True
        return False

    def explore(self, known: Knowledge, step: Step, settings: Settings) -> Iterator[tuple[Found, bool]]:
        """Looks for new hypotheses while the frame affords it. Gives what each look found, and whether it was rough."""
        scene = self._scene
        hints = [(Vector(*box.centre), Vector(box.width, box.height)) for box in step.detections]
        first = self._turn % max(len(hints), 1)  # a frame's passes may not reach to all of them
        hints = hints[first:] + hints[:first]
        if scene.possible_jolt and known.unseen <= scene.elapsed:
            hints.insert(0, (known.motion.expected(scene) + scene.possible_jolt, known.size))
        # A detector may miss the target, so its boxes get about one pass a frame, and the sweep keeps its own.
        for place in hints[: math.ceil(1 / self.narrow_cost)]:
            self.grant(self.narrow_cost)
            if self.affords(self.narrow_cost):
                self._turn += 1
                yield self.look(*place, narrow=True), False
        if known.unseen >= settings.redetect_seconds:
            return
        sweep = self.sweep = self.sweep or Sweep(scene, known.motion.centre, known.trusted_size, self._wide_ratio)
        places: Iterator[Place] | None = None
        while self.affords(self.narrow_cost):
            # Tiles and colours share the passes equally.
            if sweep.balance <= 0 and self.affords(1):
                sweep.balance += 1
                tile = sweep.next_tile(scene.inside(known.motion.on_ground(scene)), known.unseen)
                yield self.look(*tile, narrow=False), True
            elif sweep.balance > 0 or (places and sweep.balance > -1):
                places = places or sweep.by_colour(known.colours.typical)
                sweep.balance -= self.narrow_cost
                if spot := next(places, None):
                    yield self.look(*spot, narrow=True), True
            else:
                return

    def _check_backward(self, suspect: Hypothesis, known: Knowledge) -> bool:
        """One step, in which the suspect's own template searches a frame in which the target was trusted.

        The target finds only the target there. A distractor was in that frame too, and finds itself.
        """
        scene, found, (kernel, view, searches, elsewhere) = self._scene, suspect.candidate, suspect.check
        if not self.affords(self.embed_cost if kernel is None else 1):
            return False
        if kernel is None:
            suspect.check = Check(self.embed(found.box), found.identity, searches, elsewhere)
            return True
        trusted = known.trusted[0]  # the latest may already show the target half covered
        size = found.size * 1.25  # it finds itself at the wrong scale too, so the crop takes in more ground
        aside = Vector(*RING[searches]) * (0.7 * context_side(*size) * self._wide_ratio)
        for each in self.look(found.centre - scene.drift + trusted.drift + aside, size, False, kernel, trusted.frame):
            if separation(each.centre, trusted.centre, trusted.size) > math.sqrt(NEAR):
                known.note_distractor(each)
                elsewhere = max(elsewhere, each.score)
        suspect.check = Check(kernel, view, searches + 1, elsewhere)
        known.sight(suspect)
        return True
