"""From the first doubt until the target is verified again: finds suspects, and checks one at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.geometry.vector import ZERO, Vector
from siamfcpp_ros.tracking.longterm.candidates import Candidate, separation
from siamfcpp_ros.tracking.longterm.scene import Scene
from siamfcpp_ros.tracking.longterm.searcher import Searcher
from siamfcpp_ros.tracking.longterm.sweep import Sweep
from siamfcpp_ros.tracking.longterm.target import Target
from siamfcpp_ros.tracking.longterm.verification import BackwardCheck
from siamfcpp_ros.tracking.matcher import context_side
from siamfcpp_ros.tracking.settings import Settings

# The margin is the forward score, the appearance's support, and these shares of the backward scores.
AT_TARGET_WEIGHT, ELSEWHERE_WEIGHT = 0.5, -1.0
# What is not measured yet may turn out this much better than the forward score so far.
CLOSER_LOOK_GAIN, BACKWARD_GAIN = 0.15, 0.25
DISTANCE_WEIGHT, SPREADING = 0.45, 0.8
CONTINUITY = 0.35
EASING, EASING_SECONDS, LEVEL_GAIN, USUAL_LEVEL = 0.35, 3, 1.2, 0.8
# A suspect within this many target sizes of the prediction, this soon, is believed in one frame and not in several.
NEARBY, NEARBY_SECONDS, FEWEST_FRAMES = 1.0, 0.45, 2
LARGEST_MOVE = 1.2  # target sizes between two frames
# A refused candidate is tried again after this long, or when it scores this much more.
RETRY_SECONDS, RETRY_GAIN = 0.75, 0.12
SLACK = 0.01
FIRST_TEMPLATE_TURN = 3


@dataclass
class Suspect:
    candidate: Candidate
    kernel: np.ndarray  # the template that found it
    support: float  # from its appearance
    continuous: bool = False  # the track leads up to it with no gap
    merits: list[float] = field(default_factory=list)  # score and support, for each frame with a close look
    seen_at: float = -math.inf
    step: Vector = ZERO  # in the image, over the last frame
    check: BackwardCheck | None = None

    @property
    def margin(self) -> float:
        """The most that it can still reach."""
        score = self.candidate.score
        forward = sum(self.merits) / len(self.merits) if self.merits else score + self.support + CLOSER_LOOK_GAIN
        if self.check is None or math.isnan(self.check.at_target):
            backward = AT_TARGET_WEIGHT * min(score + BACKWARD_GAIN, 1)
        else:
            backward = AT_TARGET_WEIGHT * self.check.at_target + ELSEWHERE_WEIGHT * self.check.elsewhere**2
        return forward + backward + CONTINUITY * self.continuous


@dataclass(frozen=True)
class Refusal:
    candidate: Candidate
    drift: Vector
    time: float


class Recovery:
    def __init__(self, searcher: Searcher, scene: Scene, target: Target, settings: Settings) -> None:
        self._searcher, self._scene, self._target, self._settings = searcher, scene, target, settings
        self._last_seen = self._expected = target.centre
        self._sweep: Sweep | None = None
        self._suspect: Suspect | None = None
        self._refusals: list[Refusal] = []
        self._tiles = self._hints = 0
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
        scene, kernel, self._settings = self._scene, self._target.memory.kernel, settings
        self._expected = expected
        self._refusals = [each for each in self._refusals if scene.time - each.time < RETRY_SECONDS]
        if glimpse and glimpse.score + max(self._target.vouching(glimpse, settings), 0) / 2 >= settings.keep_score:
            held = Suspect(glimpse, kernel, self._support(glimpse), continuous=True)
            self._sight(held, glimpse)
            self._take_best([held])
        self._offer([each for each in nearby if each is not glimpse], kernel)
        # The boxes take turns, as a frame's passes may not reach to all of them.
        turn = self._hints % max(len(detections), 1)
        hints = [*detections[turn:], *detections[:turn]]
        while True:
            if (suspect := self._suspect) is None:
                if not (self._try_detection(hints) or self._search_tile()):
                    return None
            elif suspect.margin < self._least_margin():
                self._refuse(suspect)
            elif suspect.check and suspect.check.done and suspect.seen_at == scene.time:
                self.margin = suspect.margin
                return (
                    suspect.candidate
                    if len(suspect.merits) >= FEWEST_FRAMES or self._is_near(suspect.candidate)
                    else None
                )
            elif not self._examine(suspect):
                return None

    def _least_margin(self) -> float:
        target = self._target
        # A target that scored high still does a moment later, but may look different after seconds.
        strictness = (EASING + LEVEL_GAIN * (target.level - USUAL_LEVEL)) * math.exp(-target.unseen / EASING_SECONDS)
        return self._settings.identity_margin + strictness

    def _try_detection(self, boxes: list[Box]) -> bool:
        if not (boxes and self._scene.affords(self._searcher.narrow_cost)):
            return False
        box, kernel = boxes.pop(0), self._target.memory.kernel
        self._hints += 1
        self._offer(
            self._searcher.look(Vector(*box.centre), Vector(box.width, box.height), kernel, narrow=True), kernel
        )
        return True

    def _search_tile(self) -> bool:
        scene, target, memory = self._scene, self._target, self._target.memory
        if target.unseen > self._settings.redetect_seconds or scene.spent + 1 > self._settings.search_budget + SLACK:
            return False
        self._sweep = self._sweep or Sweep(self._last_seen, memory.size, self._searcher.wide_ratio, scene.size)
        self._tiles += 1
        # The last moments before a loss may have spoilt the running template, so the first has its turns.
        kernel = memory.first if self._tiles % FIRST_TEMPLATE_TURN == 0 else memory.kernel
        found = self._searcher.look(*self._sweep.next_tile(self._expected, target.unseen), kernel)
        self._offer(found, kernel)
        return True

    def _offer(self, candidates: list[Candidate], kernel: np.ndarray) -> None:
        fresh = (
            each
            for each in candidates
            if each.score + CLOSER_LOOK_GAIN >= self._least_score(each)
            and not (self._was_refused(each) or self._target.distractors.explains(each, self._expected, each.size))
        )
        self._take_best([Suspect(each, kernel, self._support(each)) for each in fresh])

    def _take_best(self, suspects: list[Suspect]) -> None:
        held = self._suspect
        for each in suspects:
            again = (
                held
                and separation(each.candidate.centre, held.candidate.centre + held.step, held.candidate.size)
                < LARGEST_MOVE
            )
            if each.margin >= self._least_margin() and (held is None or (each.margin > held.margin and not again)):
                self._suspect = held = each

    def _examine(self, suspect: Suspect) -> bool:
        """One pass on the suspect, if the frame affords it."""
        scene, searcher = self._scene, self._searcher
        if suspect.seen_at < scene.time:
            if affords := scene.affords(searcher.narrow_cost):
                self._look_closely(suspect)
        elif suspect.check is None:
            if affords := scene.affords(searcher.embed_cost):
                far = not self._is_near(suspect.candidate)
                suspect.check = BackwardCheck(
                    searcher, scene, self._target.trusted[-1 if suspect.continuous else 0], suspect.candidate, far
                )
        elif affords := scene.affords(1):
            suspect.check.step()
        return affords

    def _look_closely(self, suspect: Suspect) -> None:
        last = suspect.candidate
        expected = last.centre + suspect.step
        for each in self._searcher.look(expected, last.size, suspect.kernel, narrow=True):
            if each.score >= self._least_score(each) and separation(each.centre, expected, last.size) < LARGEST_MOVE:
                suspect.step = each.centre - last.centre if suspect.merits else ZERO
                suspect.support = self._support(each)
                return self._sight(suspect, each)
        self._refuse(suspect)

    def _sight(self, suspect: Suspect, candidate: Candidate) -> None:
        suspect.candidate, suspect.seen_at = candidate, self._scene.time
        suspect.merits.append(candidate.score + suspect.support)

    def _support(self, candidate: Candidate) -> float:
        """What its look and its distance say for a candidate, or against it."""
        target = self._target
        distance = min(math.dist(candidate.centre, place) for place in (self._last_seen, self._expected))
        reach = context_side(*target.memory.size) * (1 + SPREADING * target.unseen)
        look = sum(each.support(self._scene.frame, candidate, self._settings) for each in target.appearances)
        return look - DISTANCE_WEIGHT * math.log1p(distance / reach)

    def _is_near(self, candidate: Candidate) -> bool:
        target = self._target
        return target.unseen <= NEARBY_SECONDS and separation(candidate.centre, self._expected, target.size) < NEARBY

    def _least_score(self, candidate: Candidate) -> float:
        return self._settings.resume_score if self._is_near(candidate) else self._settings.redetect_score

    def _refuse(self, suspect: Suspect) -> None:
        self._suspect = None
        if not suspect.continuous:
            self._refusals.append(Refusal(suspect.candidate, self._scene.drift, self._scene.time))

    def _was_refused(self, candidate: Candidate) -> bool:
        return any(
            candidate.score < each.candidate.score + RETRY_GAIN
            and separation(candidate.centre - self._scene.drift, each.candidate.centre - each.drift, candidate.size)
            < 0.7
            for each in self._refusals
        )
