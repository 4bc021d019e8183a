"""What speaks for and against each hypothesis, as numbers for the scorer. Nothing here weighs them."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.tracking.candidates import NEAR, Candidate, separation
from siamfcpp_ros.tracking.colours import box_signature
from siamfcpp_ros.tracking.hypotheses import (
    MOST_HYPOTHESES,
    RECENT_SECONDS,
    RING,
    UNSEEN,
    Check,
    Hypothesis,
    Looks,
    Motion,
)
from siamfcpp_ros.tracking.matcher import context_side
from siamfcpp_ros.tracking.scene import Landmark, Scene, blend_rate
from siamfcpp_ros.tracking.state import SURE
from siamfcpp_ros.tracking.templates import NEW_VIEW, Bank, TrustedFrame

# What scores this much more than a hypothesis did is another object in its place, such as the target as it reappears.
SCORE_JUMP = 0.25
USUAL_COLOURS = 0.85


class Evidence(NamedTuple):
    """A cue that has not been measured is 0. Likenesses are cosines."""

    seen: float
    # How it looks: in this frame if it continues the target's track, and otherwise as a mean over its own.
    score: float
    tightness: float  # the network's quality
    identity: float  # to the nearest trusted view
    distractor_identity: float  # by which a known distractor is nearer than that
    mean_tightness: float
    colours: float  # beyond the usual, and nearer 0 where the whole picture's have changed
    persistence: float  # of a suspect
    distance: float  # of where it was first seen, from where the target should have been, over the time since
    resizing: float  # of its width and height, against the target's
    beside: float  # the score that it had while the target was seen elsewhere
    pace: float  # against the background, since most false alarms are scenery
    # The backward check: how much of it is done, and the best score of anything but the target.
    searched: float
    elsewhere: float
    # The target before the doubt began, and the scene since.
    level: float
    identity_level: float
    relit: float  # how far the whole picture's colours have changed, while the frames lined up
    cut: float  # likewise, where they did not
    bias: float
    fresh: float  # not a cue: 1 just after the target was seen, and 0 long after


CUES = Evidence._fields[:-1]


class Knowledge:
    """What is known of the target from the frames in which it was TRACKING. Hypotheses are measured against it."""

    def __init__(self, scene: Scene, chosen: Candidate) -> None:
        self._scene, self.size, self.trusted_size = scene, chosen.size, chosen.size
        self.motion = Motion(chosen.centre, scene.time, scene.drift)
        self.unseen = 0.0  # seconds, up to the present frame
        self.doubt = 0.0  # that the target was taken up rightly, which the frames since cannot tell
        self._sure_at = scene.time
        self.level, self._identity_level = chosen.score, 1.0  # the running score and identity of the target
        self._identities: Bank | None = None
        self._distractors: deque[np.ndarray] = deque(maxlen=2 * MOST_HYPOTHESES)
        self._distractor_rows: np.ndarray | None = None
        self.colours = Bank(box_signature(scene.frame, chosen.box))
        self.trusted: deque[TrustedFrame] = deque(maxlen=2)
        self._change: tuple[Landmark, float] | None = None

    @property
    def box(self) -> Box:
        return Box.around(*self.motion.centre, *self.size)

    def sight(self, each: Hypothesis) -> None:
        """Measures a hypothesis's sighting in this frame."""
        found, identity, distractor = each.candidate, 0.0, 0.0
        if found.identity is not None:
            self._identities = self._identities or Bank(found.identity)
            identity = self._identities.likeness(found.identity)
            if each.check.view is not None and each.check.view @ found.identity < NEW_VIEW:
                each.check = Check()
            if self._distractor_rows is not None:
                distractor = max(*(self._distractor_rows @ found.identity).tolist(), identity) - identity
        each.looks, each.colours = Looks(found.score, found.quality, identity, distractor), None
        if found.score > each.earlier_looks.score + SCORE_JUMP > SCORE_JUMP and not each.unbroken:
            each.frames, each.earlier_looks, each.check = 0, UNSEEN, Check()
        if found.score > each.beside + SCORE_JUMP:
            each.beside = 0
        if not each.frames or each.motion.time <= self.motion.time:
            each.arrival = self._arrival(found)
            if self._scene.possible_jolt and self.unseen <= self._scene.elapsed and each.arrival < NEAR / 2:
                each.continuity = 1  # the camera did jolt

    def note_distractor(self, other: Candidate) -> None:
        """`other` was seen in one frame with the target, and so is not the target, wherever it turns up."""
        if other.identity is not None and other.score > self.level / 3:
            self._distractors.append(other.identity)
            self._distractor_rows = np.array(self._distractors)

    def of(self, scored: list[Hypothesis], in_doubt: bool) -> list[Evidence]:
        """In doubt, the dearer cues are measured too."""
        scene = self._scene
        change = self._change_of_scene() if in_doubt or scene.departure else 0
        rows = []
        for each in scored:
            if in_doubt and each.seen and each.colours is None and each.looks.score > self.level / 3:
                each.colours = self.colours.likeness(box_signature(scene.frame, each.candidate.box)) - USUAL_COLOURS
            mean, size = each.mean_looks(scene.elapsed) if each.seen else UNSEEN, each.candidate.size
            # For a rival of a doubted target, the target may not have been seen since it was sure.
            lapse = self.unseen + (0 if each.unbroken else self.doubt * (scene.time - self._sure_at))
            lasted = 0 if each.unbroken else blend_rate(each.frames * scene.elapsed, RECENT_SECONDS) * each.seen
            rows.append(
                Evidence(
                    each.seen,
                    *(each.looks if each.seen and each.unbroken else mean),
                    mean_tightness=mean.tightness,
                    colours=(each.colours or 0) * max(1 - 2 * change**2, 0),
                    persistence=lasted,
                    distance=math.log1p(each.arrival / (RECENT_SECONDS + lapse)),
                    resizing=math.hypot(math.log(size.x / self.size.x), math.log(size.y / self.size.y)),
                    beside=each.beside,
                    pace=math.log1p(each.motion.pace(size)) * each.seen,
                    searched=each.check.searches / len(RING),
                    elsewhere=each.check.elsewhere**2,  # since faint matches are everywhere
                    level=self.level,
                    identity_level=self._identity_level if self._identities else 0,
                    relit=0 if scene.departure else change,
                    cut=change if scene.departure else 0,
                    bias=1,
                    fresh=math.exp(-lapse / RECENT_SECONDS),
                )
            )
        return rows

    def see_target(self, target: Hypothesis, hypotheses: list[Hypothesis], confidence: float) -> None:
        """Takes in a frame in which `target` is TRACKING. Call before the hypotheses are advanced."""
        if confidence >= SURE:
            self._sure_at, self._scene.departure = self._scene.time, None
        for each in hypotheses:
            each.continuity, other = 0, each.candidate
            if confidence >= SURE and each.seen and separation(other.centre, target.candidate.centre, self.size) > 1:
                each.beside = other.score
                if not each.frames:
                    self.note_distractor(other)
        # A doubtful view says little of how the target looks when it is plainly seen.
        rate = blend_rate(self._scene.elapsed, RECENT_SECONDS) * confidence**8
        self.level += rate * (target.looks.score - self.level)
        self._identity_level += rate * (target.looks.identity - self._identity_level)
        self.unseen = 0

    def learn(self, seen: Candidate, chosen: bool = False) -> None:
        """From a trusted view, or one that the operator has `chosen`."""
        scene = self._scene
        if scene.holds(self.box):
            self.trusted_size = self.size if chosen else (self.trusted_size + self.size) / 2
        if self._identities and seen.identity is not None:
            self._identities.learn(seen.identity)
        if chosen:
            self.trusted.clear()
            self._distractors.clear()  # the target may have been taken for one
            self._distractor_rows = None
        if chosen or scene.time - self.trusted[-1].time >= RECENT_SECONDS:
            self.colours.learn(box_signature(scene.frame, seen.box))
            frame = TrustedFrame(scene.keep_frame(), seen.centre, self.size, scene.time, scene.drift, scene.landmark)
            self.trusted.append(frame)
            self._change = None

    def _arrival(self, found: Candidate) -> float:
        """In template sides."""
        scene = self._scene
        places = [self.motion.in_picture(scene), self.motion.expected(scene)]
        if scene.possible_jolt:
            places.append(places[1] + scene.possible_jolt)
        return min(math.dist(place, found.centre) for place in places) / context_side(*self.size)

    def _change_of_scene(self) -> float:
        """How far the colours of the whole picture are from those of the last trusted frame, from 0 to 1."""
        now = self._scene.landmark
        if self._change is None or self._change[0] is not now:
            self._change = now, math.sqrt(max(1 - float(self.trusted[-1].landmark.colours @ now.colours), 0))
        return self._change[1]
