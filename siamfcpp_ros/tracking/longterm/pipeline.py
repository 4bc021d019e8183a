"""One frame of long-term tracking: predict, search, associate, verify, update."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.tracking.longterm.association import NEAR, Match, associate
from siamfcpp_ros.tracking.longterm.candidates import Candidate, find_candidates
from siamfcpp_ros.tracking.longterm.distractors import Distractors, separation
from siamfcpp_ros.tracking.longterm.id_switch import IdSwitchCheck
from siamfcpp_ros.tracking.longterm.motion import blend_rate
from siamfcpp_ros.tracking.longterm.redetection import Redetection
from siamfcpp_ros.tracking.longterm.scene import Scene
from siamfcpp_ros.tracking.longterm.target import Target
from siamfcpp_ros.tracking.matcher import Matcher
from siamfcpp_ros.tracking.settings import Settings
from siamfcpp_ros.tracking.step import Step

# A match too weak to report still steers the prediction if it is near, and this plausible.
GLIMPSE_SCORE = 0.15
# Over a longer step the camera is measured before the search, since it may have moved far.
LONGEST_FAST_SECONDS = 0.07
# After this fall in score, or this change in the crop's mean colour, a jolt or a cut may have put a distractor there.
SUSPECT_FALL = 0.08
SUSPECT_TINT = 8
# How much of the difference between the first box and the network's idea of it is kept as the operator's style.
STYLE_SHARE = 0.7
STYLE_LIMITS = 0.7, 1.3
ZOOM = 0.96
ELSEWHERE_TRUST = 0.75
EVIDENCE_SECONDS = 0.3
# An ID switch shows as a spell of poor evidence, and the distractor then scores well. So doubt must outlast the spell.
RECORD_SECONDS = 2


@dataclass
class Search:
    expected: Vector
    candidates: list[Candidate]
    unbroken: bool = True  # the track leads up to this frame with no gap
    fast: bool = False  # the camera's motion was inferred from the target's
    lined_up: bool = False  # the camera's motion was measured


class LongTermTracking:
    """Its confidence and quality are raw: `calibration` turns them into a probability and an expected IoU."""

    def __init__(self, matcher: Matcher, frame: Frame, box: Box) -> None:
        self._matcher, self._scene = matcher, Scene(frame)
        self.target = target = Target(matcher, self._scene, box)
        self._switch = IdSwitchCheck()
        self._redetection: Redetection | None = None
        self._sure = False  # the last frame showed the target clearly, and no strong distractor is known
        self._evidence = self._record = 1.0
        self._tint: tuple[float, ...] = ()  # of the latest search
        self._style = Vector(1, 1)
        response = matcher.search(frame, target.box, target.memory.first, self._scene.fill)
        for each in find_candidates(response, *self._scene.size):
            if separation(each.centre, target.centre, target.size) < NEAR:
                self._style = (target.size / each.size).clipped(*STYLE_LIMITS) ** STYLE_SHARE
                break

    def follow(self, frame: Frame, step: Step, settings: Settings) -> Estimate:
        elapsed, target = step.elapsed, self.target
        self._scene.begin(frame, elapsed)
        if step.zoom != 1:
            middle = Vector(*self._scene.size) / 2
            target.centre, target.size = middle + (target.centre - middle) * step.zoom, target.size * step.zoom
        self._settings = settings
        search = self._fast_search() if self._sure and elapsed <= LONGEST_FAST_SECONDS else None
        if not (search and search.fast):
            search = self._search(search)
        match = self._associate(search)
        seen = self._verify(search, match)
        estimate = self._update(seen) if seen else self._coast()
        background = self._scene.background if step.zoom == 1 else None
        return replace(estimate, background=background, repeated=self._scene.repeated)

    def _fast_search(self) -> Search:
        """A target found just where its velocity put it shows that there was no jolt, which saves measuring one."""
        scene, target, tint = self._scene, self.target, self._tint
        expected = scene.inside(target.centre + target.motion.steady_step(scene.elapsed, self._settings))
        search = Search(expected, self._look(self._around(expected), target.memory.kernel, continuing=True))
        if (match := self._undoubted(search)) and math.dist(tint, self._tint) < SUSPECT_TINT:
            target.motion.infer_camera(match.candidate.centre - target.centre, scene.elapsed)
            if (missed := scene.assume_shift(target.motion.camera_step)) is not None:
                target.motion.correct_camera(missed)
            search.fast = True
        return search

    def _search(self, earlier: Search | None) -> Search:
        """Predicts with the camera's measured motion, and searches there unless `earlier` has."""
        scene, target, settings = self._scene, self.target, self._settings
        shift = scene.measure_shift()
        if earlier and shift is None and not scene.cuts.elsewhere and (there := self._try_jolt(earlier)):
            shift, earlier = scene.camera.guess, there
        expected = scene.inside(target.centre + target.motion.expected_step(shift, scene.elapsed, settings))
        lost = target.unseen > settings.coast_seconds
        unbroken = target.in_sight and not (lost or scene.cuts.elsewhere) and scene.elapsed <= settings.coast_seconds
        if lost or scene.camera.blank:
            candidates = []
        elif earlier and unbroken and separation(earlier.expected, expected, target.size) < NEAR:
            candidates = earlier.candidates
        else:
            candidates = self._look(self._around(expected), target.memory.kernel, unbroken)
        return Search(expected, candidates, unbroken, lined_up=shift is not None)

    def _try_jolt(self, earlier: Search) -> Search | None:
        """After fast frames the last thumbnail is old, and lines up poorly. The target itself can confirm a jolt."""
        scene, target = self._scene, self.target
        jolt = (scene.camera.guess - target.motion.camera_step) * self._settings.camera_motion
        there = scene.inside(earlier.expected + jolt)
        if separation(there, earlier.expected, target.size) < NEAR:
            return None
        search = Search(there, self._look(self._around(there), target.memory.kernel))
        match = self._undoubted(search)
        here = (each for each in earlier.candidates if separation(each.centre, earlier.expected, target.size) < NEAR)
        return search if match and all(each.score < match.candidate.score - SUSPECT_FALL for each in here) else None

    def _undoubted(self, search: Search) -> Match | None:
        match = associate(search.candidates, search.expected, self.target, self._settings)
        return match if match and match.clear and match.candidate.score >= self.target.score - SUSPECT_FALL else None

    def _associate(self, search: Search) -> Match | None:
        target = self.target
        if not search.fast:
            target.distractors.advance(target.motion.camera_step, self._scene.elapsed)
        match = associate(search.candidates, search.expected, target, self._settings)
        if search.fast:
            target.distractors.advance(target.motion.camera_step, self._scene.elapsed)
        return match

    def _verify(self, search: Search, match: Match | None) -> Match | None:
        """The target, if it is seen: the match, a distractor that turns out to be it, or a re-detection."""
        target, settings, elapsed = self.target, self._settings, self._scene.elapsed
        least = settings.keep_score if search.unbroken else settings.resume_score
        seen = match if match and match.plausibility >= least else None
        others = [each for each in search.candidates if not match or each is not match.candidate]
        target.distractors.observe(others, seen.candidate if seen else None, target.size, elapsed)
        continues = seen is not None and search.unbroken and seen.near
        self._sure = bool(continues and seen and seen.clear and not (target.distractors.strong or self._switch.pending))
        if not continues:
            self._switch.note_break()
        if not seen:
            return self._redetect(search, match)
        if search.unbroken and not search.fast:
            target.motion.seen(seen.candidate.centre - target.centre, elapsed)
        self._switch.advance(elapsed)
        return self._undo_switch(seen) if self._scene.passes and self._switch.is_due(others) else seen

    def _undo_switch(self, seen: Match) -> Match:
        target = self.target
        held = replace(seen.candidate, size=target.size)
        found = self._look(held.box, target.memory.first, continuing=True)
        likeness = functools.partial(target.memory.first_likeness, self._scene.frame)
        if not (winner := self._switch.judge(held, found, likeness, self._settings.appeal_lead)):
            return seen
        target.memory.forget()
        target.motion.restart()
        target.size, target.distractors, self._switch = winner.size, Distractors(), IdSwitchCheck()
        return Match(winner, winner.score, seen.plausibility)

    def _redetect(self, search: Search, match: Match | None) -> Match | None:
        scene, target, settings = self._scene, self.target, self._settings
        last, target.centre, self._glimpse = target.centre, search.expected, 0.0
        target.in_sight = bool(search.unbroken and match and match.near and match.plausibility >= GLIMPSE_SCORE)
        if match and target.in_sight:
            target.centre, self._glimpse = match.candidate.centre, match.plausibility
            target.motion.seen(target.centre - last, scene.elapsed)
        target.motion.unseen(scene.elapsed, measured_camera=search.lined_up)
        target.unseen += scene.elapsed
        if target.unseen > settings.redetect_seconds:
            return None
        sweep = self._redetection or Redetection(target.memory, self._matcher.search_ratio, last, scene.size)
        self._redetection = sweep
        found = sweep.step(self._look, target.centre, target.motion.camera_step, scene.passes, settings)
        unknown = [e for e in search.candidates if not target.distractors.explains(e, search.expected, target.size)]
        sweep.suggest(unknown, target.memory.kernel, settings)
        if found:
            target.size = found.size
            target.motion.restart()
        return Match(found, found.score, 0) if found else None

    def _update(self, seen: Match) -> Estimate:
        scene, target, settings = self._scene, self.target, self._settings
        target.move_to(seen.candidate, scene, settings)
        if not (target.unseen or self._switch.pending) and target.score >= settings.trust_score:
            target.memory.learn(scene.frame, target.box, scene.elapsed, settings.recent_template)
        target.unseen, target.in_sight, self._redetection = 0, True, None
        scene.cuts.settle()
        evidence = seen.plausibility - seen.runner_up / 2
        self._evidence += blend_rate(scene.elapsed, EVIDENCE_SECONDS) * (evidence - self._evidence)
        self._record += blend_rate(scene.elapsed, RECORD_SECONDS) * (evidence - self._record)
        confidence = (evidence + self._evidence) / 4 + self._record / 2
        return self._estimate(State.TRACKING, confidence, seen.candidate.quality)

    def _coast(self) -> Estimate:
        self._evidence += blend_rate(self._scene.elapsed, EVIDENCE_SECONDS) * (self._glimpse - self._evidence)
        if self.target.unseen > self._settings.coast_seconds:
            return Estimate(State.LOST, confidence=0.0)
        return self._estimate(State.COASTING, (self._glimpse + self._evidence) / 2, math.nan)

    def _look(self, around: Box, kernel: np.ndarray, continuing: bool = False) -> list[Candidate]:
        """One network pass."""
        scene, weight = self._scene, self._settings.colour_weight
        scene.passes -= 1
        if scene.camera.blank:
            return []
        response = self._matcher.search(scene.frame, around, kernel, scene.fill)
        found, self._tint = find_candidates(response, *scene.size), response.tint
        trust = ELSEWHERE_TRUST if scene.cuts.elsewhere else 1
        found = [Candidate(each.centre, each.size * self._style, each.score * trust, each.quality) for each in found]
        # In sight, the target's colours change with the light. After a gap, they help to tell it from a distractor.
        if continuing or not weight:
            return found
        likeness = [self.target.memory.likeness(scene.frame, each.box) ** weight for each in found]
        return [replace(each, score=each.score * alike) for each, alike in zip(found, likeness, strict=True)]

    def _around(self, centre: Vector) -> Box:
        return Box.around(*centre, *self.target.size * ZOOM)

    def _estimate(self, state: State, confidence: float, quality: float) -> Estimate:
        right, down = self.target.motion.velocity
        return Estimate(state, self.target.box, confidence, quality, (right, down))
