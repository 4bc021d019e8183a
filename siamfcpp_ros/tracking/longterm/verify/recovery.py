"""From the first doubt until the target is verified again: finds suspects, and checks one at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.geometry.vector import ZERO, Vector
from siamfcpp_ros.tracking.longterm.candidates import Candidate, separation
from siamfcpp_ros.tracking.longterm.scene import Scene
from siamfcpp_ros.tracking.longterm.searcher import Searcher
from siamfcpp_ros.tracking.longterm.target import Target
from siamfcpp_ros.tracking.longterm.verify.backward import BackwardCheck
from siamfcpp_ros.tracking.longterm.verify.margin import DISTANT, NEARBY, UNBROKEN, Evidence, margin
from siamfcpp_ros.tracking.longterm.verify.sweep import Sweep
from siamfcpp_ros.tracking.matcher import context_side
from siamfcpp_ros.tracking.settings import Settings

# What is not measured yet may turn out this much better than the forward score so far.
CLOSER_LOOK_GAIN, BACKWARD_GAIN = 0.28, 0.25
# A glimpse is worth checking from this share of `keep_score`.
GLIMPSE_SHARE = 0.75
# A suspect within this many target sizes of the prediction, this soon, is believed in one frame and not in several.
NEARBY_SIZES, NEARBY_SECONDS, FEWEST_FRAMES = 1.0, 0.45, 2
LARGEST_MOVE = 1.2  # target sizes between two frames
# What spoke against a refused candidate counts against others within this many sizes of it, fading over this time.
RETRY_SIZES, RETRY_SECONDS = 0.5, 0.9
RETRY_GAIN = 0.04  # what a refused candidate must gain beyond that, so that noise alone earns it no second check
# The last moments before a loss may have spoilt the running template, so every third tile uses the first.
FIRST_TEMPLATE_TURN = 3


@dataclass
class Suspect:
    candidate: Candidate  # its latest sighting
    kernel: np.ndarray  # the template that found it
    unbroken: bool  # the track leads up to it with no gap
    scores: list[float] = field(default_factory=list)  # for each sighting
    supports: list[float] = field(default_factory=list)  # from its appearance, likewise
    promise: float = 0  # its margin before it was examined
    looks: int = 0  # frames with a close look
    seen_at: float = -math.inf  # of the last close look
    step: Vector = ZERO  # in the image, over the last frame
    check: BackwardCheck | None = None


@dataclass(frozen=True)
class Refusal:
    place: Vector  # against the background
    size: Vector
    setback: float  # how far its margin fell when it was examined
    time: float


class Recovery:
    def __init__(self, searcher: Searcher, scene: Scene, target: Target, settings: Settings) -> None:
        self._searcher, self._scene, self._target, self._settings = searcher, scene, target, settings
        self._last_seen = self._expected = target.centre
        self._sweep: Sweep | None = None
        self._suspect: Suspect | None = None
        self._refusals: list[Refusal] = []
        self._tiles = self._hints = 0
        self._spent_on_hints = 0.0  # in this frame
        self.margin = 0.0  # of the suspect that was verified

    def step(
        self,
        expected: Vector,
        glimpse: Candidate | None,
        nearby: list[Candidate],
        detections: Sequence[Box],
        settings: Settings,
    ) -> Candidate | None:
        """Spends the frame's passes. `glimpse` continues the track. Returns the target once it is verified."""
        scene, target, self._settings, self._expected = self._scene, self._target, settings, expected
        self._refusals = [each for each in self._refusals if scene.time - each.time < RETRY_SECONDS]
        if glimpse and target.strength(glimpse, settings) >= GLIMPSE_SHARE * settings.keep_score:
            held = self._suspect_of(glimpse, target.memory.kernel, unbroken=True)
            held.looks, held.seen_at = 1, scene.time
            self._take_best([held])
        self._offer([each for each in nearby if each is not glimpse], target.memory.kernel)
        # The boxes take turns, as a frame's passes may not reach to all of them.
        turn = self._hints % max(len(detections), 1)
        hints, self._spent_on_hints = [*detections[turn:], *detections[:turn]], 0
        while True:
            if (suspect := self._suspect) is None:
                if not (self._try_detection(hints) or self._search_tile()):
                    return None
            elif self._margin(suspect) < settings.identity_margin:
                self._refuse(suspect)
            elif suspect.check and suspect.check.done and suspect.seen_at == scene.time:
                self.margin = self._margin(suspect)
                return suspect.candidate if suspect.looks >= FEWEST_FRAMES or self._is_near(suspect.candidate) else None
            elif not self._examine(suspect):
                return None

    def drop_suspect(self) -> None:
        """After a gap in the pictures, what is at its place may be another object."""
        self._suspect = None

    def _margin(self, suspect: Suspect) -> float:
        """The most that it can still reach."""
        seen, check = suspect.candidate, suspect.check
        forward = fmean(suspect.scores) + (0 if suspect.looks else CLOSER_LOOK_GAIN)
        hoped = min(forward + BACKWARD_GAIN, 1)
        at_target, elsewhere = (check.at_target, check.elsewhere) if check and check.begun else (hoped, 0)
        distance = min(math.dist(seen.centre, place) for place in (self._last_seen, self._expected))
        sides = distance / context_side(*self._target.memory.size)
        weights = UNBROKEN if suspect.unbroken else NEARBY if self._is_near(seen) else DISTANT
        return margin(Evidence(forward, fmean(suspect.supports), at_target, elsewhere, sides), weights, self._target)

    def _try_detection(self, boxes: list[Box]) -> bool:
        """A detector may miss the target, so its boxes get about one pass a frame, and the sweep keeps its own."""
        if not (boxes and self._spent_on_hints < 1 and self._scene.affords(self._searcher.narrow_cost)):
            return False
        box, kernel = boxes.pop(0), self._target.memory.kernel
        self._hints += 1
        self._spent_on_hints += self._searcher.narrow_cost
        found = self._searcher.look(Vector(*box.centre), Vector(box.width, box.height), kernel, narrow=True)
        self._offer(found, kernel)
        return True

    def _search_tile(self) -> bool:
        scene, target, memory, settings = self._scene, self._target, self._target.memory, self._settings
        # While the target coasts, one pass goes to the prediction, and a target that jumped is soonest found now.
        budget = max(settings.search_budget, 2 if target.unseen <= settings.coast_seconds else 0)
        if target.unseen >= settings.redetect_seconds or not scene.affords(1, budget + self._spent_on_hints):
            return False
        self._sweep = self._sweep or Sweep(self._last_seen, memory.size, self._searcher.wide_ratio, scene.size)
        self._tiles += 1
        kernel = memory.first if self._tiles % FIRST_TEMPLATE_TURN == 0 else memory.kernel
        self._offer(self._searcher.look(*self._sweep.next_tile(self._expected, target.unseen), kernel), kernel)
        return True

    def _offer(self, candidates: list[Candidate], kernel: np.ndarray) -> None:
        fresh = (
            each
            for each in candidates
            if each.score + CLOSER_LOOK_GAIN >= self._least_score(each)
            and not self._target.distractors.explains(each, self._expected, each.size)
        )
        self._take_best([self._suspect_of(each, kernel, unbroken=False) for each in fresh])

    def _take_best(self, suspects: list[Suspect]) -> None:
        for each in suspects:
            each.promise = self._margin(each)
            held, reach = self._suspect, each.promise - (0 if each.unbroken else self._setback(each.candidate))
            if reach >= self._settings.identity_margin and (
                held is None or (reach > self._margin(held) and not _continues(held, each.candidate))
            ):
                self._suspect = each

    def _examine(self, suspect: Suspect) -> bool:
        """One pass on the suspect, if the frame affords it."""
        scene, searcher = self._scene, self._searcher
        if suspect.seen_at < scene.time:
            if affords := scene.affords(searcher.narrow_cost):
                self._look_closely(suspect)
        elif suspect.check is None:
            if affords := scene.affords(searcher.embed_cost):
                # Before a loss, the latest trusted frame may already show the target half covered.
                trusted = self._target.trusted[-1 if suspect.unbroken else 0]
                age = max(scene.time - trusted.time, self._target.unseen)  # only the second counts an outage
                seconds = None if self._is_near(suspect.candidate) else age
                suspect.check = BackwardCheck(searcher, scene, trusted, suspect.candidate, seconds)
        elif affords := scene.affords(1):
            suspect.check.step()
        return affords

    def _look_closely(self, suspect: Suspect) -> None:
        last = suspect.candidate
        for each in self._searcher.look(last.centre + suspect.step, last.size, suspect.kernel, narrow=True):
            if each.score >= self._least_score(each) and _continues(suspect, each):
                suspect.step = each.centre - last.centre if suspect.looks else ZERO
                if not suspect.looks:  # a sighting at a tile's rim says too little of it
                    suspect.scores, suspect.supports = [], []
                suspect.looks, suspect.seen_at = suspect.looks + 1, self._scene.time
                return self._sight(suspect, each)
        if suspect.looks:
            self._suspect = None  # it slipped out of the crop, which says nothing against it
        else:
            self._refuse(suspect)

    def _suspect_of(self, candidate: Candidate, kernel: np.ndarray, unbroken: bool) -> Suspect:
        suspect = Suspect(candidate, kernel, unbroken)
        self._sight(suspect, candidate)
        return suspect

    def _sight(self, suspect: Suspect, candidate: Candidate) -> None:
        frame, appearances = self._scene.frame, self._target.appearances
        suspect.candidate = candidate
        suspect.scores.append(candidate.score)
        suspect.supports.append(sum(each.support(frame, candidate, self._settings) for each in appearances))

    def _is_near(self, candidate: Candidate) -> bool:
        away = separation(candidate.centre, self._expected, self._target.size)
        return self._target.unseen <= NEARBY_SECONDS and away < NEARBY_SIZES and not self._scene.cuts.elsewhere

    def _least_score(self, candidate: Candidate) -> float:
        return self._settings.resume_score if self._is_near(candidate) else self._settings.redetect_score

    def _refuse(self, suspect: Suspect) -> None:
        scene, refused, self._suspect = self._scene, suspect.candidate, None
        if not suspect.unbroken:
            setback = suspect.promise - min(self._margin(suspect), self._settings.identity_margin) + RETRY_GAIN
            self._refusals.append(Refusal(refused.centre - scene.drift, refused.size, setback, scene.time))

    def _setback(self, candidate: Candidate) -> float:
        scene = self._scene
        place = candidate.centre - scene.drift
        there = (
            each
            for each in self._refusals
            if separation(place, each.place, candidate.size) + separation(candidate.size, each.size, each.size) / 2
            < RETRY_SIZES
        )
        return max((each.setback * (1 - ((scene.time - each.time) / RETRY_SECONDS) ** 2) for each in there), default=0)


def _continues(suspect: Suspect, candidate: Candidate) -> bool:
    last = suspect.candidate
    return separation(candidate.centre, last.centre + suspect.step, last.size) < LARGEST_MOVE
