"""One target through one frame: predict, search, score, decide, learn."""

import math
from collections.abc import Sequence
from dataclasses import replace

from siamfcpp_ros.estimate import NO_BOX, Box, Estimate, LastSeen, State, Suspect
from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.tracking.candidates import NEAR, Candidate, is_same_object, separation
from siamfcpp_ros.tracking.evidence import Knowledge
from siamfcpp_ros.tracking.hypotheses import LINGERING_SECONDS, RECENT_SECONDS, Hypothesis, Motion, associate, survivors
from siamfcpp_ros.tracking.matcher import Matcher
from siamfcpp_ros.tracking.patch import Patch
from siamfcpp_ros.tracking.scene import MOMENTUM_SECONDS, Scene, SharedFrame, blend_rate
from siamfcpp_ros.tracking.scorer import Scorer
from siamfcpp_ros.tracking.search import WORTH_A_PASS, Search
from siamfcpp_ros.tracking.settings import Settings
from siamfcpp_ros.tracking.sizing import Sizing
from siamfcpp_ros.tracking.state import LIKELY, SURE, is_checked, may_learn, next_state
from siamfcpp_ros.tracking.step import Step

SMALLEST_SIDE = 8
CAMERA_SECONDS = 0.17  # the longest between two measurements of the camera
FITTING_SCORE = 0.82  # a template that still scores this much has little to learn, and learns less often
MOST_SUSPECTS = 5


class Target:
    def __init__(self, matcher: Matcher, scorer: Scorer, shared: SharedFrame, box: Box) -> None:
        box = _enlarged(box)
        self._scorer, self._scene = scorer, Scene(shared, box)
        self._search = Search(matcher, self._scene, box)
        chosen = self._search.read(box, self._search.templates.kernel)
        self._known = Knowledge(self._scene, chosen)
        self._hold(chosen)

    def resume(self, shared: SharedFrame, box: Box, settings: Settings) -> None:
        """The operator says that the target is here. It keeps what it knows, and learns this look as well."""
        box, search = _enlarged(box), self._search
        self._scene.begin(shared, self._scene.elapsed)
        self._scene.measure(box)
        kernel = search.embed(box)
        chosen = search.read(box, kernel)
        search.templates.adopt(kernel, settings.recent_template)
        self._hold(chosen)

    def _hold(self, chosen: Candidate) -> None:
        scene, known = self._scene, self._known
        known.motion, known.size, known.doubt = Motion(chosen.centre, scene.time, scene.drift), chosen.size, 0
        self._held = Hypothesis(chosen, known.motion, probability=1)  # the one that was last the target
        self._hypotheses = [self._held]
        self._best: Hypothesis | None = self._held  # the likeliest that is seen in this frame
        known.learn(chosen, chosen=True)
        known.sight(self._held)
        self._advance(self._held)
        self._state, self._learnt_at, self._wide_at = State.TRACKING, scene.time, -math.inf
        self._patch: Patch | None = None
        self._sizing, self._unanswered = Sizing(), False

    @property
    def claim(self) -> float:
        """How strongly it claims the object that it has found in this frame."""
        return self._best.probability + self._best.continuity + self._best.looks.identity if self._best else 0

    def search(self, shared: SharedFrame, step: Step, settings: Settings) -> None:
        """The first half of a frame, which ends with a probability for each hypothesis."""
        # An outage is still to be answered for if the engine failed in the frame after it.
        self._step = step = step._replace(doubtful=True) if self._unanswered else step
        self._settings, self._unanswered = settings, step.doubtful
        self._predict(shared)
        scene, known, search = self._scene, self._known, self._search
        found: list[Candidate] = []
        if self._state is State.TRACKING and not step.doubtful and scene.elapsed <= RECENT_SECONDS:
            # The fast path: a target that is sure just where its velocity put it shows that there was no jolt.
            if not self._follow_patch():
                # A wide search now and then keeps the distractors known.
                wide = scene.time - self._wide_at > LINGERING_SECONDS / 2
                found = self._look(known.motion.in_picture(scene), wide)
                self._score(found, in_doubt=False)
            if self._is_sure() and (scene.time - scene.measured_at >= CAMERA_SECONDS or step.zoom != 1):
                scene.measure(known.box, step.zoom != 1)
                if scene.departure:  # there may have been a cut
                    self._score([])
            if self._is_sure():
                return
            self._forget_sightings()
        self._patch = None
        if scene.measured_at < scene.time:
            scene.measure(known.box, step.zoom != 1)
        self._score(found)
        # A likely suspect comes before the predicted place, which would otherwise starve its check.
        suspected = any(each.probability > LIKELY for each in self._hypotheses if each is not self._held)
        if known.unseen <= settings.coast_seconds and self._probability < SURE and not suspected:
            expected, tracking = known.motion.expected(scene), self._state is State.TRACKING
            moved = separation(expected, known.motion.in_picture(scene), known.size) > NEAR
            if moved or self._wide_at < scene.time:
                self._score(self._look(expected, wide=tracking and not step.doubtful and search.affords(1)))
        exploration = search.explore(known, step, settings)
        while not (self._best and self._confidence >= SURE and is_checked(self._best, step.doubtful)):
            if not search.examine(self._hypotheses, known, step.doubtful, self._score):
                # While it is in doubt that the target was taken up rightly, the search for a better one goes on.
                content = self._next_state() is State.TRACKING and known.doubt <= 1 - SURE
                if content or (look := next(exploration, None)) is None:
                    break
                self._score(look[0], rough=look[1])

    def decide(self, taken: Sequence[Box] = ()) -> Estimate:
        """The second half of a frame. `taken` are the objects that other targets have claimed more strongly."""
        known, best = self._known, self._best
        if best and any(is_same_object(best.candidate.box, box) for box in taken):
            best.probability, best.continuity, best.beside = 0, 0, best.candidate.score
            known.note_distractor(best.candidate)
        if self._probability < self._settings.least_confidence:
            known.unseen += self._step.maybe_missed
        self._state, self._unanswered = self._next_state(), False
        return self._take(best) if best and self._state is State.TRACKING else self._miss()

    @property
    def _probability(self) -> float:
        return self._best.probability if self._best else 0

    @property
    def _confidence(self) -> float:
        return self._probability * (1 - self._known.doubt)

    def _is_sure(self) -> bool:
        return self._best is self._held and self._confidence >= SURE

    def _next_state(self) -> State:
        return next_state(self._state, self._best, self._step.doubtful, self._known.unseen, self._settings)

    def _predict(self, shared: SharedFrame) -> None:
        scene, known, step = self._scene, self._known, self._step
        scene.begin(shared, step.elapsed)
        self._search.begin(self._settings.search_budget)
        if step.doubtful:  # enough for a backward check
            self._search.grant(self._search.embed_cost + self._search.narrow_cost)
        self._best = None
        known.doubt *= 1 - blend_rate(step.elapsed, LINGERING_SECONDS / 2)
        known.unseen += step.elapsed + step.missed
        for each in self._hypotheses:
            each.begin(step, scene)
        if step.zoom != 1:
            known.motion, known.size = known.motion.zoomed(step.zoom, scene), self._fitted(known.size * step.zoom)
            known.trusted_size, self._search.sweep = self._fitted(known.trusted_size * step.zoom), None
            for each in self._hypotheses:
                each.motion = each.motion.zoomed(step.zoom, scene)
                each.candidate = replace(each.candidate, size=self._fitted(each.candidate.size * step.zoom))

    def _follow_patch(self) -> bool:
        scene, held, patch = self._scene, self._held, self._patch
        fresh = patch and scene.time - patch.time <= min(self._settings.patch_seconds, 3.5 * scene.elapsed)
        if patch and fresh and (centre := patch.find(scene.frame, self._known.motion.in_picture(scene))):
            held.candidate, held.seen, self._best = replace(held.candidate, centre=centre), True, held
        else:
            self._patch = None
        return self._patch is not None

    def _look(self, centre: Vector, wide: bool) -> list[Candidate]:
        if wide or self._search.narrow_cost == 1:
            self._wide_at = self._scene.time
        return self._search.look(centre, self._known.size, narrow=not wide)

    def _forget_sightings(self) -> None:
        """The camera may have jolted, so what was seen must be given to the hypotheses anew."""
        self._hypotheses = [each for each in self._hypotheses if each.motion.time < self._scene.time]
        for each in self._hypotheses:
            each.seen = False

    def _score(self, found: list[Candidate], in_doubt: bool = True, rough: bool = False) -> None:
        known, held = self._known, self._held
        for each in associate(self._hypotheses, found, self._scene):
            each.rough = rough and not each.frames
            known.sight(each)
        scored = [each for each in self._hypotheses if each.seen]
        if not held.seen and known.unseen <= self._settings.coast_seconds:
            # The target may be where it is expected, though nothing is seen there.
            held.candidate, held.probability = replace(held.candidate, centre=held.motion.expected(self._scene)), 0
            if not any(each.is_at(held.candidate) for each in scored):
                scored.append(held)
        self._scorer.judge(scored, known.of(scored, in_doubt))
        self._best = max((each for each in scored if each.seen), key=lambda each: each.probability, default=None)

    def _take(self, best: Hypothesis) -> Estimate:
        scene, known, search, settings, found = self._scene, self._known, self._search, self._settings, best.candidate
        confidence = max(self._confidence, 0.5)
        if known.unseen <= RECENT_SECONDS or best.unbroken:
            trust = min(found.score / known.level, 1) ** 2
            size = self._sizing.follow(known.size, found.size, scene.elapsed, trust, settings.resize_rate)
            known.size = self._fitted(size)
            if best.probability < SURE:
                known.doubt += (
                    (1 - known.doubt) * (1 - best.probability) * blend_rate(scene.elapsed, 2 * RECENT_SECONDS)
                )
            if not best.frames:  # it moved too fast for its own track to hold
                best.motion = known.motion
        else:
            known.size, known.doubt = self._fitted(found.size), 1 - confidence
        # A patch's score is that of the last pass, and so vouches for nothing new.
        learns = may_learn(self._state, confidence) and not self._patch and found.score > 0.85 * known.level
        self._advance(best, confidence)
        wait = settings.template_seconds * (2.5 if found.score > FITTING_SCORE else 1)
        if learns and scene.time - self._learnt_at >= wait and search.affords(search.embed_cost):
            self._learnt_at = scene.time
            known.learn(found)
            if settings.recent_template:
                search.templates.learn(search.embed(known.box), settings.recent_template)
        if learns and scene.elapsed <= settings.patch_seconds:
            self._patch = Patch(scene.frame, known.box, scene.time)
        velocity, quality = known.motion.velocity, self._scorer.quality(found.quality)
        return Estimate(State.TRACKING, known.box, confidence, quality, (velocity.x, velocity.y), scene.background)

    def _miss(self) -> Estimate:
        scene, known, held, self._patch = self._scene, self._known, self._held, None
        # A likely sighting steers the prediction, though it is not enough to report.
        likeliest = max(self._best or held, held, key=lambda each: each.probability)
        pull = min(max(4 * likeliest.probability - 1, 0), 1)
        centre = known.motion.expected(scene).towards(likeliest.candidate.centre, pull)
        box = Box.around(*scene.inside(centre), *known.size)
        there = (
            each
            for each in self._hypotheses
            if (each.seen or each is held) and each.is_at(Candidate(centre, known.size, 0, 0))
        )
        confidence = min(sum(each.probability for each in there), 1)
        self._advance(None)
        ranked = sorted(self._hypotheses, key=lambda each: -each.probability)
        suspects = tuple(
            Suspect(Box.around(*each.motion.if_still(scene), *each.candidate.size), each.probability)
            for each in ranked[:MOST_SUSPECTS]
            if each.probability >= WORTH_A_PASS / 3 and each.motion.time > known.motion.time
        )
        last = LastSeen(Box.around(*known.motion.if_still(scene), *known.size), known.unseen)
        lost = Estimate(State.LOST, NO_BOX, 0.0, background=scene.background, last_seen=last, suspects=suspects)
        if self._state is State.LOST:
            self._search.templates.settle(self._settings.recent_template)
            return lost
        velocity = scene.velocity + known.motion.own_velocity * math.exp(-known.unseen / MOMENTUM_SECONDS)
        return replace(lost, state=State.COASTING, box=box, confidence=confidence, velocity=(velocity.x, velocity.y))

    def _advance(self, target: Hypothesis | None, confidence: float = 1) -> None:
        """Ends the frame, in which `target` was TRACKING."""
        scene, known = self._scene, self._known
        if target:
            known.see_target(target, self._hypotheses, confidence)
        for each in self._hypotheses:
            each.advance(scene, known.level)
        if target:
            target.continuity, target.beside = 1, 0
            known.motion, self._held = target.motion, target
            if confidence >= SURE:
                self._search.sweep = None
        self._hypotheses = survivors(self._hypotheses, self._held, scene)

    def _fitted(self, size: Vector) -> Vector:
        return size.clipped(SMALLEST_SIDE, self._scene.size)


def _enlarged(box: Box) -> Box:
    return Box.around(*box.centre, max(box.width, SMALLEST_SIDE), max(box.height, SMALLEST_SIDE))
