"""One frame of long-term tracking: predict, search, associate, verify, update."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from siamfcpp_ros.estimate import NO_BOX, Box, Estimate, State
from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.tracking.longterm.association import Match, associate
from siamfcpp_ros.tracking.longterm.candidates import NEAR, Candidate, separation
from siamfcpp_ros.tracking.longterm.confidence import Confidence
from siamfcpp_ros.tracking.longterm.distractors import STRONG_SCORE
from siamfcpp_ros.tracking.longterm.patch import Patch
from siamfcpp_ros.tracking.longterm.scene import Scene
from siamfcpp_ros.tracking.longterm.searcher import Searcher
from siamfcpp_ros.tracking.longterm.target import Target
from siamfcpp_ros.tracking.longterm.verify.id_switch import IdSwitchCheck
from siamfcpp_ros.tracking.longterm.verify.recovery import Recovery
from siamfcpp_ros.tracking.matcher import Matcher
from siamfcpp_ros.tracking.settings import Settings
from siamfcpp_ros.tracking.step import Step

# Falls of the score below its running level: one that ends the fast path, and one that needs a backward check.
SLIGHT_FALL, DOUBTFUL_FALL = 0.17, 0.2
# Distances from the prediction, in target sizes: one that ends the fast path, and one that needs a backward check.
FAST_REACH, JUMP = 0.45, 0.85
# A match too weak to report still steers the prediction if it is no jump, and this plausible.
GLIMPSE_SCORE = 0.15
# A fall of the score is no cause for doubt if the identity vector adds this much to it.
VOUCHING = 0.065
WIDE_SECONDS = 0.85  # the longest time between two wide searches, which keep the distractors known
LONGEST_FAST_SECONDS = 0.25  # between two frames; over a longer step the camera is measured first
SWEEP_SECONDS = 0.22
JUDGING_SECONDS = 0.65  # between two checks for an ID switch, while a distractor is in sight
# A step between two stamps that is longer than the first is an outage or a step of the clock. The second caps it.
SHORTEST_GAP_SECONDS, LONGEST_GAP_SECONDS = 1.0, 60
# A step of up to this many times the last one is regular, unless that one was longer than any camera's period.
REGULAR_PERIODS, SLOWEST_PERIOD = 1.5, 2.5
MOST_PATCH_FRAMES = 3


@dataclass
class Search:
    expected: Vector
    candidates: list[Candidate]
    match: Match | None
    wide: bool = False
    fast: bool = False  # the camera's motion was inferred from the target's
    lined_up: bool = False  # the camera's motion was measured


class LongTermTracking:
    """Its confidence and quality are raw: `calibration` turns them into a probability and an expected IoU."""

    def __init__(self, matcher: Matcher, frame: Frame, box: Box, settings: Settings) -> None:
        self._scene, self._settings = Scene(frame, box), settings
        self._searcher = Searcher(matcher, self._scene)
        self.target = Target(self._searcher, self._scene, box, matcher.box_channels)
        self._confidence = Confidence()
        self._recovery: Recovery | None = None  # from the first doubt until the target is verified
        self._patch: tuple[Patch, Match, float] | None = None  # with the match that it was cut from, and its time
        self._switch = IdSwitchCheck()
        self._wide_at = self._judged_at = -math.inf
        self._last_step = 0.0

    def follow(self, frame: Frame, step: Step, settings: Settings) -> Estimate:
        scene, target, self._settings = self._scene, self.target, settings
        regular = step.elapsed <= REGULAR_PERIODS * self._last_step  # as in slow footage, or a bag that was paused
        self._last_step = step.elapsed if step.elapsed < SLOWEST_PERIOD else 0
        gap = step.after_gap or (step.elapsed > SHORTEST_GAP_SECONDS and not regular)
        # Stamps far apart may be a step of the clock, so the motion is then predicted over the usual period.
        scene.begin(frame, scene.elapsed if gap and not regular else step.elapsed, step.zoom)
        if step.after_gap and not regular:
            self._break_track(step)
        if step.zoom != 1:
            target.zoom(step.zoom, scene)
            self._recovery = self._recovery and Recovery(self._searcher, scene, target, settings)
        steady = not (self._recovery or gap) and step.zoom == 1 and scene.elapsed <= LONGEST_FAST_SECONDS
        search = self._fast_search() if steady else None
        if not (search and search.fast):
            search = self._search(search)
        scene.drift = scene.drift + target.motion.camera_step
        if gap and not (regular or step.after_gap or self._is_plain(search.match)):
            self._break_track(step)  # only the picture can tell an outage from a step of the clock
        seen = self._verify(search, step, gap)
        return self._update(search, seen) if seen else self._coast(search)

    def _break_track(self, step: Step) -> None:
        """The camera was away, so whatever is at the target's place now must be verified as after a loss."""
        self._recovery = self._recovery or Recovery(self._searcher, self._scene, self.target, self._settings)
        self._recovery.drop_suspect()
        self.target.in_sight = False
        self.target.unseen += min(max(step.elapsed - self._scene.elapsed, 0), LONGEST_GAP_SECONDS)

    def _fast_search(self) -> Search:
        """A target found just where its velocity put it shows that there was no jolt, which saves measuring one."""
        scene, target = self._scene, self.target
        expected = scene.inside(target.centre + target.motion.steady_step(scene.elapsed, self._settings))
        search = self._find_patch(expected) or self._look(expected, scene.time - self._wide_at > WIDE_SECONDS)
        if (match := search.match) and self._is_sure(match):
            target.motion.infer_camera(match.candidate.centre - target.centre, scene.elapsed)
            target.motion.correct_camera(scene.assume_shift(target.motion.camera_step, target.box))
            search.fast = True
        return search

    def _find_patch(self, expected: Vector) -> Search | None:
        if self._patch:
            scene, (patch, match, cut_at) = self._scene, self._patch
            longest = min(self._settings.patch_seconds, (MOST_PATCH_FRAMES + 0.5) * scene.elapsed)
            if scene.time - cut_at <= longest and (centre := patch.find(scene.frame, expected)):
                found = replace(match.candidate, centre=centre)
                return Search(expected, [found], Match(found, match.plausibility, match.runner_up, 0))
        return None

    def _search(self, earlier: Search | None) -> Search:
        """Predicts with the camera's measured motion, and searches there unless `earlier` has."""
        scene, target, settings = self._scene, self.target, self._settings
        shift, lined_up = scene.measure_shift(target.box)
        step = target.motion.expected_step(shift if lined_up else None, scene.elapsed, settings)
        expected = scene.inside(target.centre + step)
        if target.unseen > settings.coast_seconds:
            search = Search(expected, [], None)
        elif earlier and earlier.wide and separation(earlier.expected, expected, target.size) < NEAR:
            search = Search(expected, earlier.candidates, associate(earlier.candidates, expected, target, settings))
        else:
            # Once the sweep is under way, it covers the surroundings.
            swept = lined_up and target.unseen > SWEEP_SECONDS
            search = self._look(expected, wide=not swept, earlier=earlier.candidates[:1] if earlier else [])
        search.lined_up = lined_up
        if settings.camera_motion and not (lined_up or self._recovery or self._is_plain(search.match)):
            return self._try_jolt(shift, expected) or search
        return search

    def _try_jolt(self, shift: Vector, steady: Vector) -> Search | None:
        """Frames line up poorly after a large jolt, so their best guess is believed only if the target is there."""
        scene, target = self._scene, self.target
        expected = scene.inside(steady + shift - target.motion.camera_step)
        if separation(expected, steady, target.size) < NEAR or not scene.affords(self._searcher.narrow_cost):
            return None
        search = self._look(expected, wide=False)
        if not self._is_plain(search.match):
            return None
        target.motion.expected_step(shift, scene.elapsed, self._settings)
        return search

    def _look(self, expected: Vector, wide: bool, earlier: Sequence[Candidate] = ()) -> Search:
        target, self._patch = self.target, None
        candidates = self._searcher.look(expected, target.size, target.memory.kernel, narrow=not wide)
        for each in earlier:
            # A wide crop may score the target lower beside a strong distractor, so the better sighting counts.
            same = [other for other in candidates if separation(other.centre, each.centre, target.size) < FAST_REACH]
            if all(other.score < each.score for other in same):
                candidates = [each, *(other for other in candidates if other not in same)]
        if wide:
            self._wide_at = self._scene.time
        wide = wide or self._searcher.narrow_cost == 1
        return Search(expected, candidates, associate(candidates, expected, target, self._settings), wide)

    def _is_sure(self, match: Match) -> bool:
        least = max(self.target.level - SLIGHT_FALL, self._settings.keep_score)
        return match.candidate.score >= least and match.away < FAST_REACH and match.runner_up < match.plausibility / 2

    def _is_plain(self, match: Match | None) -> bool:
        return match is not None and not (self._recovery or self._is_doubtful(match))

    def _is_doubtful(self, match: Match) -> bool:
        target, found = self.target, match.candidate
        fell = found.score < target.level - DOUBTFUL_FALL
        fell = fell and target.strength(found, self._settings) < found.score + VOUCHING
        return fell or match.plausibility < self._settings.keep_score or match.away > JUMP or self._scene.cuts.elsewhere

    def _verify(self, search: Search, step: Step, gap: bool) -> Match | None:
        """The target, if it is seen: a match that is beyond doubt, or a suspect that has passed its check."""
        scene, target, match = self._scene, self.target, search.match
        target.distractors.advance(target.motion.camera_step, scene.elapsed)
        if match and not gap and self._is_plain(match):
            return self._undo_switch(search, match) or match
        self._recovery = self._recovery or Recovery(self._searcher, scene, target, self._settings)
        near = [each for each in search.candidates if separation(each.centre, search.expected, target.size) < JUMP]
        search.match = match = associate(near, search.expected, target, self._settings)
        unbroken = target.in_sight and not scene.cuts.elsewhere
        glimpse = match.candidate if match and unbroken and match.plausibility >= GLIMPSE_SCORE else None
        target.in_sight = glimpse is not None
        found = self._recovery.step(search.expected, glimpse, search.candidates, step.detections, self._settings)
        if found is None:
            return None
        self._confidence.verified(self._recovery.margin)
        if glimpse and separation(found.centre, glimpse.centre, target.size) < NEAR:
            return match
        target.in_sight = False
        return Match(found, found.score, 0, 0)

    def _undo_switch(self, search: Search, match: Match) -> Match | None:
        scene, target = self._scene, self.target
        rivalled = any(each.score >= STRONG_SCORE for each in search.candidates if each is not match.candidate)
        due = self._switch.pending or (rivalled and scene.time - self._judged_at > JUDGING_SECONDS)
        if not (due and self._settings.appeal_lead < 2 and scene.affords(1)):
            return None
        self._judged_at = scene.time
        found = self._searcher.look(match.candidate.centre, target.size, target.memory.first)
        merits = [(each, each.score + target.appearances[-1].first_likeness(scene.frame, each)) for each in found]
        if not (winner := self._switch.judge(match.candidate, merits, self._settings.appeal_lead)):
            return None
        target.memory.forget()
        target.in_sight, search.fast, self._patch = False, False, None
        return Match(winner, winner.score, match.plausibility, 0)

    def _update(self, search: Search, seen: Match) -> Estimate:
        scene, target, settings, found = self._scene, self.target, self._settings, seen.candidate
        if not target.in_sight:
            target.restart_at(found)
        elif not search.fast:
            target.motion.seen(found.centre - target.centre, scene.elapsed)
        target.seen_among(found, [each for each in search.candidates if each is not found], scene.elapsed)
        target.move_to(found, scene, settings, verified=self._recovery is not None)
        # A patch's score is that of the last pass, and so vouches for nothing new.
        if not (self._recovery or self._switch.pending or self._patch) and found.score >= settings.trust_score:
            target.learn(found, scene, settings)
        if search.fast and not self._patch and scene.elapsed <= settings.patch_seconds:
            self._patch = Patch(scene.frame, found.centre, target.size), seen, scene.time
        self._recovery = None
        scene.cuts.settle()
        return self._estimate(State.TRACKING, self._confidence.seen(seen, scene.elapsed), found.quality)

    def _coast(self, search: Search) -> Estimate:
        scene, target, match = self._scene, self.target, search.match
        others = [each for each in search.candidates if not match or each is not match.candidate]
        target.distractors.observe(others, None, target.size, scene.elapsed)
        glimpse = match if target.in_sight else None
        if glimpse:
            target.motion.seen(glimpse.candidate.centre - target.centre, scene.elapsed)
        target.centre = glimpse.candidate.centre if glimpse else search.expected
        target.motion.unseen(scene.elapsed, measured_camera=search.lined_up)
        target.unseen += scene.elapsed
        confidence = self._confidence.unseen(glimpse.plausibility if glimpse else 0, scene.elapsed)
        if target.unseen <= self._settings.coast_seconds:
            return self._estimate(State.COASTING, confidence, math.nan)
        target.in_sight = False
        return Estimate(State.LOST, NO_BOX, 0.0, background=scene.background)

    def _estimate(self, state: State, confidence: float, quality: float) -> Estimate:
        scene, (right, down) = self._scene, self.target.motion.velocity
        return Estimate(state, self.target.box, confidence, quality, (right, down), scene.background)
