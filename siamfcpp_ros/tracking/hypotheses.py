"""A short track for each object in sight that resembles the target. Any one of them may be the target, or none."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from siamfcpp_ros.geometry.vector import ZERO, Vector
from siamfcpp_ros.tracking.candidates import NEAR, Candidate, separation
from siamfcpp_ros.tracking.matcher import context_side
from siamfcpp_ros.tracking.scene import MOMENTUM_SECONDS, VELOCITY_SECONDS, Scene, blend_rate
from siamfcpp_ros.tracking.step import Step

# The time constants of what is remembered for a moment, and of what lingers.
RECENT_SECONDS, LINGERING_SECONDS = 0.4, 4
LARGEST_MOVE = 1.2  # in sizes, between a prediction and the sighting that continues it
MOST_HYPOTHESES = 12


class Motion(NamedTuple):
    """An object's last sighting, and how it moved then."""

    centre: Vector
    time: float
    drift: Vector
    velocity: Vector = ZERO  # in the picture
    own_velocity: Vector = ZERO  # against the background
    course: Vector = ZERO  # likewise, and steadier

    def seen(self, centre: Vector, scene: Scene) -> "Motion":
        age = scene.time - self.time
        velocity = self.velocity.towards((centre - self.centre) / age, blend_rate(age, VELOCITY_SECONDS))
        course = self.course.towards((centre - self.if_still(scene)) / age, blend_rate(age, RECENT_SECONDS))
        return Motion(centre, scene.time, scene.drift, velocity, velocity - scene.velocity, course)

    def pace(self, size: Vector) -> float:
        """In template sides a second."""
        return math.hypot(self.course.x, self.course.y) / context_side(size.x, size.y)

    def if_still(self, scene: Scene) -> Vector:
        return self.centre + scene.drift - self.drift

    def in_picture(self, scene: Scene) -> Vector:
        """Where it is if the camera keeps up with it, as a gimbal does."""
        return self.centre + self.velocity * (0.9 * scene.elapsed)

    def on_ground(self, scene: Scene) -> Vector:
        """Where it is if it keeps its course over the background."""
        (centre, time, drift, _, own, _), now = self, scene.drift
        seconds = MOMENTUM_SECONDS * blend_rate(scene.time - time, MOMENTUM_SECONDS)
        return Vector(centre.x + now.x - drift.x + own.x * seconds, centre.y + now.y - drift.y + own.y * seconds)

    def expected(self, scene: Scene) -> Vector:
        """A jolt within the error of its measurement would only shake the prediction of a small object."""
        steady, jolted = self.in_picture(scene), self.on_ground(scene)
        power = (jolted.x - steady.x) ** 2 + (jolted.y - steady.y) ** 2
        return steady.towards(jolted, power / (power + scene.error**2))

    def zoomed(self, ratio: float, scene: Scene) -> "Motion":
        middle = scene.size / 2
        return self._replace(centre=scene.inside(middle + (self.centre - middle) * ratio))


class Looks(NamedTuple):
    score: float = 0
    tightness: float = 0
    identity: float = 0
    distractor_identity: float = 0


UNSEEN = Looks()
# The backward check looks for a hypothesis where it was if it stood still, and then around there.
RING = (0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)


class Check(NamedTuple):
    """The backward check so far."""

    kernel: np.ndarray | None = None  # the hypothesis's own template
    view: np.ndarray | None = None  # and its identity vector then
    searches: int = 0
    elsewhere: float = 0


@dataclass(eq=False)
class Hypothesis:
    candidate: Candidate  # its latest sighting
    motion: Motion  # up to the last frame
    seen: bool = True  # in this frame
    rough: bool = False  # seen only by the sweep, at any scale and anywhere in a crop
    frames: int = 0  # earlier ones, in which it was seen with no break
    probability: float = 0
    # The rest is gathered for `Evidence`, which explains it.
    looks: Looks = UNSEEN
    earlier_looks: Looks = UNSEEN
    colours: float | None = None
    arrival: float = 0
    continuity: float = 0  # 1 if its track leads up from the target's with no break and no fall of the score
    beside: float = 0
    check: Check = field(default_factory=Check)

    @property
    def unbroken(self) -> bool:
        return self.continuity > 0.5

    def mean_looks(self, elapsed: float) -> Looks:
        """Over its track, with the present sighting."""
        rate = max(1 / (self.frames + 1), blend_rate(elapsed, RECENT_SECONDS))
        return Looks(*(mean + rate * (now - mean) for mean, now in zip(self.earlier_looks, self.looks, strict=True)))

    def begin(self, step: Step, scene: Scene) -> None:
        self.seen, self.colours = False, None
        if step.doubtful or self.unbroken:
            self.check = Check()
        if step.missed or scene.time - scene.elapsed - self.motion.time > RECENT_SECONDS / 2:
            # What is next seen in its place may be another object, so only what spoke against it is kept.
            self.frames, self.check = 0, Check(elsewhere=self.check.elsewhere)
            self.continuity *= math.exp(-step.missed / RECENT_SECONDS)

    def advance(self, scene: Scene, usual_score: float) -> None:
        """Adds this frame to its track."""
        fading = math.exp(-scene.elapsed / LINGERING_SECONDS)
        self.continuity *= min(max(self.candidate.score * self.seen / usual_score, 0.2), 1) ** (
            2 * scene.elapsed / RECENT_SECONDS
        )
        if not self.seen:
            self.beside, self.probability = self.beside * fading, self.probability * fading
            return
        if self.motion.time < scene.time:
            self.motion = self.motion.seen(self.candidate.centre, scene)
        self.earlier_looks, self.frames = self.mean_looks(scene.elapsed), 0 if self.rough else self.frames + 1

    def is_at(self, other: Candidate) -> bool:
        """Whether the two are readings of one object, such as a part and the whole."""
        own, place = self.candidate, other.centre
        across, down = max(own.size.x, other.size.x), max(own.size.y, other.size.y)
        return math.hypot((own.centre.x - place.x) / across, (own.centre.y - place.y) / down) < NEAR


def associate(hypotheses: list[Hypothesis], candidates: list[Candidate], scene: Scene) -> list[Hypothesis]:
    """Gives each object to the nearest hypothesis, or to a new one. Returns those whose sighting has changed."""
    pairs = []
    for each in hypotheses if candidates else ():
        size, place = each.candidate.size, each.candidate.centre if each.seen else each.motion.expected(scene)
        # A track that is under way goes before one that was merely seen there once.
        lead = max(each.continuity, each.beside * bool(each.frames), each.seen) / 2
        for number, found in enumerate(candidates):
            cost = separation(found.centre, place, size)
            if not each.seen and each.frames < 2:  # its own motion is not known yet
                cost = min(cost, separation(found.centre, each.motion.centre, size))
            cost += abs(math.log(found.size.x * found.size.y / (size.x * size.y))) / 2
            if each.is_at(found) if each.seen else cost < LARGEST_MOVE:
                pairs.append((cost - 2 * found.score - lead, number, each))
    free, matched, changed = dict(enumerate(candidates)), set(), []
    for _, number, each in sorted(pairs, key=lambda pair: pair[0]):
        if number not in free or each in matched:
            continue
        found = free[number]
        if each.seen or not any(other.seen and other.is_at(found) for other in hypotheses):
            matched.add(each)
            del free[number]
            # A wide crop may score an object lower beside a strong neighbour, so the better sighting counts.
            if not each.seen or found.score > each.candidate.score:
                each.candidate, each.seen = found, True
                changed.append(each)
    for found in free.values():
        if not any(other.seen and other.is_at(found) for other in hypotheses):
            changed.append(Hypothesis(found, Motion(found.centre, scene.time, scene.drift)))
            hypotheses.append(changed[-1])
    return changed


def survivors(hypotheses: list[Hypothesis], held: Hypothesis, scene: Scene) -> list[Hypothesis]:
    """The one that was last the target, and the strongest of the others that were seen lately."""
    others = [each for each in hypotheses if each is not held and scene.time - each.motion.time < LINGERING_SECONDS]
    if len(others) > MOST_HYPOTHESES:
        others.sort(key=lambda each: (scene.time - each.motion.time) / LINGERING_SECONDS - each.candidate.score)
    return [held, *others[:MOST_HYPOTHESES]]
