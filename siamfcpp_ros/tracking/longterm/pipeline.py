"""Follows a target through occlusions and losses, and says when it is not seen."""

import functools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from siamfcpp_ros.estimate import Box, Estimate, State
from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.tracking.longterm.appeal import Appeal
from siamfcpp_ros.tracking.longterm.camera_motion import CameraMotion
from siamfcpp_ros.tracking.longterm.candidates import Candidate, find_candidates
from siamfcpp_ros.tracking.longterm.choice import NEAR, Choice, choose
from siamfcpp_ros.tracking.longterm.lookalikes import Lookalikes, separation
from siamfcpp_ros.tracking.longterm.memory import Memory
from siamfcpp_ros.tracking.longterm.motion import Motion, blend_rate
from siamfcpp_ros.tracking.longterm.redetection import Redetection
from siamfcpp_ros.tracking.longterm.scene import Scene
from siamfcpp_ros.tracking.matcher import Matcher
from siamfcpp_ros.tracking.settings import Settings

SMALLEST_SIDE = 8
MOST_PASSES = 3
# A match too weak to report still steers the prediction if it is near, and this plausible.
GLIMPSE_SCORE = 0.15
# Over a longer step the camera is measured before the search, since it may have moved far.
LONGEST_CALM_SECONDS = 0.07
# After this fall in score, or this change in the crop's mean colour, a jerk or a cut may have put a stranger in the
# target's place.
SUSPECT_FALL = 0.08
SUSPECT_TINT = 8
# How much of the difference between the first box and the network's idea of it is kept as the operator's style.
STYLE_SHARE = 0.7
STYLE_LIMITS = 0.7, 1.3
ZOOM = 0.96
ELSEWHERE_TRUST = 0.75
SURE_STRENGTH = 0.6
# A box that swells gets a wider crop and template, and so swells again. A pull towards the first size breaks that loop,
# and takes no notice of a change beyond this ratio, so that real growth goes through.
PULLED_RATIO = 1.35
EVIDENCE_SECONDS = 0.3
# A swap shows as a spell of poor evidence, and the stranger then scores well. So doubt must outlast the spell.
RECORD_SECONDS = 2


class Glance(NamedTuple):
    """A search made before the camera's motion was measured."""

    centre: Vector
    candidates: list[Candidate]
    passes: int = 1  # spent so far


class LongTermFollower:
    """Its confidence and quality are raw: `calibration` turns them into a probability and an expected IoU."""

    def __init__(self, matcher: Matcher, frame: Frame, box: Box) -> None:
        self._matcher = matcher
        self._image = frame.width, frame.height
        self._last_pixel = Vector(frame.width - 1, frame.height - 1)
        self._centre, self._size = Vector(*box.centre), Vector(box.width, box.height).clipped(SMALLEST_SIDE, math.inf)
        self._camera = CameraMotion(frame)
        self._fill = self._camera.mean_colour
        self.memory = Memory(matcher, frame, self._box(), self._fill)
        self._scene = Scene(self._camera.thumbnail)
        self._motion = Motion(self._camera.error)
        self._lookalikes = Lookalikes()
        self._appeal = Appeal()
        self._redetection: Redetection | None = None
        self._unseen = 0.0
        self._in_sight = True  # seen or glimpsed in every frame since it was last seen
        self._calm = False  # the last frame showed the target clearly, and no rival is known
        self._score = self._evidence = self._record = 1.0
        self._tint: tuple[float, ...] = ()  # of the latest search
        self._style = Vector(1, 1)
        for each in find_candidates(matcher.search(frame, self._box(), self.memory.first, self._fill), *self._image):
            if separation(each.centre, self._centre, self._size) < NEAR:
                self._style = (self._size / each.size).clipped(*STYLE_LIMITS) ** STYLE_SHARE
                break

    def follow(self, frame: Frame, elapsed: float, settings: Settings) -> Estimate:
        if not (self._calm and elapsed <= LONGEST_CALM_SECONDS):
            return self._follow_with_camera(frame, elapsed, settings)
        # A target found just where its velocity put it shows that the camera did not jerk, which saves measuring it.
        expected = (self._centre + self._motion.steady_step(elapsed, settings)).clipped(0, self._last_pixel)
        tint = self._tint
        candidates = self._look(frame, settings, self._around(expected), self.memory.kernel, continuing=True)
        choice = self._undoubted(candidates, expected, settings)
        if not (choice and math.dist(tint, self._tint) < SUSPECT_TINT):
            return self._follow_with_camera(frame, elapsed, settings, Glance(expected, candidates))
        self._motion.infer_camera(choice.candidate.centre - self._centre, elapsed)
        if (missed := self._camera.rest(frame, self._motion.camera_step, elapsed)) is not None:
            self._motion.correct_camera(missed)
        self._scene.observe(self._camera.thumbnail, lined_up=True)
        self._lookalikes.advance(self._motion.camera_step, elapsed)
        others = [each for each in candidates if each is not choice.candidate]
        self._lookalikes.observe(others, choice.candidate, self._size, elapsed)
        self._appeal.advance(elapsed)
        return self._accept(frame, choice, elapsed, settings)

    def _undoubted(self, candidates: list[Candidate], expected: Vector, settings: Settings) -> Choice | None:
        choice = choose(candidates, expected, self._size, self._lookalikes, settings)
        clear = choice and choice.is_clear(expected, self._size, settings)
        return choice if choice and clear and choice.candidate.score >= self._score - SUSPECT_FALL else None

    def _try_guess(self, frame: Frame, glance: Glance, settings: Settings) -> tuple[Vector | None, Glance]:
        """After calm frames the last thumbnail is old, and lines up poorly. The target itself can confirm a jerk."""
        guess = self._camera.guess
        jerk = (guess - self._motion.camera_step) * settings.camera_motion
        there = (glance.centre + jerk).clipped(0, self._last_pixel)
        if separation(there, glance.centre, self._size) < NEAR:
            return None, glance
        candidates = self._look(frame, settings, self._around(there), self.memory.kernel)
        choice = self._undoubted(candidates, there, settings)
        here = (each for each in glance.candidates if separation(each.centre, glance.centre, self._size) < NEAR)
        if choice and all(each.score < choice.candidate.score - SUSPECT_FALL for each in here):
            return guess, Glance(there, candidates, passes=2)
        return None, glance._replace(passes=2)

    def _follow_with_camera(
        self, frame: Frame, elapsed: float, settings: Settings, glance: Glance | None = None
    ) -> Estimate:
        shift = self._camera.shift(frame)
        self._scene.observe(self._camera.thumbnail, lined_up=shift is not None)
        if glance and shift is None and not self._scene.elsewhere:
            shift, glance = self._try_guess(frame, glance, settings)
        last = self._centre
        expected = (last + self._motion.expected_step(shift, elapsed, settings)).clipped(0, self._last_pixel)
        self._lookalikes.advance(self._motion.camera_step, elapsed)
        lost = self._unseen > settings.coast_seconds
        unbroken = self._in_sight and not (lost or self._scene.elsewhere) and elapsed <= settings.coast_seconds
        passes = MOST_PASSES - (glance.passes if glance else 0)
        if lost or self._camera.blank:
            candidates = []
        elif glance and unbroken and separation(glance.centre, expected, self._size) < NEAR:
            candidates = glance.candidates
        else:
            candidates = self._look(frame, settings, self._around(expected), self.memory.kernel, unbroken)
            passes -= 1
        choice = choose(candidates, expected, self._size, self._lookalikes, settings)
        seen = (
            choice
            if choice and choice.plausibility >= (settings.keep_score if unbroken else settings.resume_score)
            else None
        )
        others = [each for each in candidates if not choice or each is not choice.candidate]
        self._lookalikes.observe(others, seen.candidate if seen else None, self._size, elapsed)
        clear = seen is not None and unbroken and seen.is_clear(expected, self._size, settings)
        self._calm = clear and not (self._lookalikes.hold_a_rival or self._appeal.pending)
        if not (seen and unbroken and seen.is_near(expected, self._size)):
            self._appeal.note_break()
        if seen:
            if unbroken:
                self._motion.seen(seen.candidate.centre - last, elapsed)
            self._appeal.advance(elapsed)
            if passes and self._appeal.is_due(others):
                seen = self._hear_appeal(frame, seen, settings)
            return self._accept(frame, seen, elapsed, settings)

        self._centre, evidence = expected, 0.0
        glimpsed = choice is not None and choice.plausibility >= GLIMPSE_SCORE and choice.is_near(expected, self._size)
        self._in_sight = unbroken and glimpsed
        if choice and self._in_sight:
            self._centre, evidence = choice.candidate.centre, choice.plausibility
            self._motion.seen(self._centre - last, elapsed)
        self._motion.unseen(elapsed, measured_camera=shift is not None)
        self._unseen += elapsed
        unknown = [each for each in candidates if not self._lookalikes.explains(each, expected, self._size)]
        if found := self._redetect(frame, last, unknown, passes, settings):
            self._size = found.size
            self._motion.restart()
            return self._accept(frame, Choice(found, found.score, 0), elapsed, settings)
        self._evidence += blend_rate(elapsed, EVIDENCE_SECONDS) * (evidence - self._evidence)
        if self._unseen > settings.coast_seconds:
            return Estimate(State.LOST, confidence=0.0)
        return self._estimate(State.COASTING, (evidence + self._evidence) / 2, math.nan)

    def _look(
        self, frame: Frame, settings: Settings, around: Box, kernel: np.ndarray, continuing: bool = False
    ) -> list[Candidate]:
        """One network pass."""
        if self._camera.blank:
            return []
        response = self._matcher.search(frame, around, kernel, self._fill)
        found, self._tint = find_candidates(response, *self._image), response.tint
        trust = ELSEWHERE_TRUST if self._scene.elsewhere else 1
        found = [Candidate(each.centre, each.size * self._style, each.score * trust, each.quality) for each in found]
        # In sight, the target's colours change with the light. After a gap, they help to tell it from a stranger.
        if continuing or not settings.colour_weight:
            return found
        likeness = [self.memory.likeness(frame, each.box) ** settings.colour_weight for each in found]
        return [replace(each, score=each.score * alike) for each, alike in zip(found, likeness, strict=True)]

    def _hear_appeal(self, frame: Frame, seen: Choice, settings: Settings) -> Choice:
        target = replace(seen.candidate, size=self._size)
        found = self._look(frame, settings, target.box, self.memory.first, continuing=True)
        likeness = functools.partial(self.memory.first_likeness, frame)
        if not (winner := self._appeal.hear(target, found, likeness, settings.appeal_lead)):
            return seen
        self.memory.forget()
        self._motion.restart()
        self._size, self._lookalikes, self._appeal = winner.size, Lookalikes(), Appeal()
        return Choice(winner, winner.score, seen.plausibility)

    def _redetect(
        self, frame: Frame, last: Vector, nearby: list[Candidate], passes: int, settings: Settings
    ) -> Candidate | None:
        if self._unseen > settings.redetect_seconds:
            return None
        search = self._redetection or Redetection(self.memory, self._matcher.search_ratio, last, self._image)
        self._redetection = search
        look = functools.partial(self._look, frame, settings)
        found = search.step(look, self._centre, self._motion.camera_step, passes, settings)
        search.suggest(nearby, self.memory.kernel, settings)
        return found

    def _accept(self, frame: Frame, choice: Choice, elapsed: float, settings: Settings) -> Estimate:
        target = choice.candidate
        rate = settings.resize_rate * min(target.score * target.quality / SURE_STRENGTH, 1)
        pull = (self.memory.first_size / target.size).clipped(1 / PULLED_RATIO, PULLED_RATIO) ** settings.size_anchor
        self._size = self._size.towards(target.size * pull, rate).clipped(SMALLEST_SIDE, Vector(*self._image))
        self._centre, self._score = target.centre, target.score
        if not (self._unseen or self._appeal.pending) and target.score >= settings.trust_score:
            self.memory.learn(frame, self._box(), elapsed, settings.recent_template)
        self._unseen, self._in_sight, self._redetection = 0, True, None
        self._scene.settle()
        evidence = choice.plausibility - choice.rival / 2
        self._evidence += blend_rate(elapsed, EVIDENCE_SECONDS) * (evidence - self._evidence)
        self._record += blend_rate(elapsed, RECORD_SECONDS) * (evidence - self._record)
        return self._estimate(State.TRACKING, (evidence + self._evidence) / 4 + self._record / 2, target.quality)

    def _around(self, centre: Vector) -> Box:
        return Box.around(*centre, *self._size * ZOOM)

    def _box(self) -> Box:
        return Box.around(*self._centre, *self._size)

    def _estimate(self, state: State, confidence: float, quality: float) -> Estimate:
        right, down = self._motion.velocity
        return Estimate(state, self._box(), confidence, quality, (right, down))
