"""Stages on labelled footage what happens in flight, since plain footage holds too few losses to fit or to score."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from siamfcpp_ros.datasets.sequence import Clip
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.evaluation.metrics import present

# cover: something hides the target. leave: the camera pans off it, and comes back at another zoom. cut: another scene
# is shown for a while. outage: the frames stop for a while. look: the picture changes as a whole.
KINDS = "plain", "cover", "leave", "cut", "outage", "look"
ROUND = *KINDS, "plain", "cover"  # these two are the commonest in flight
STRETCH_FRAMES, MOST_STRETCHES, WIDEST = 240, 4, 1280  # these bound the memory and the time that a sequence takes
FEWEST_FRAMES = 40
ABSENT = np.full(4, np.nan)

Change = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Stretch:
    """Consecutive frames of one sequence, in memory."""

    name: str
    pictures: Sequence[np.ndarray]
    truth: np.ndarray
    labelled: np.ndarray  # whether each row of the truth is known
    period: float


class StagedFrame(NamedTuple):
    stamp: float
    picture: np.ndarray
    truth: np.ndarray | None  # NaN while the target cannot be seen, and None where there is no label
    after_gap: bool


Trial = Iterator[StagedFrame]


def trials(clips: Sequence[Clip], rounds: int, rng: np.random.Generator) -> Iterator[tuple[int, str, Trial]]:
    """Each trial with the number of its clip and its kind. One must be run before the next is asked for."""
    glimpses: list[Stretch] = []  # of each clip, for cuts to it and for its target as a distractor
    for clip in clips:
        if clip.withheld:
            raise UserError(f"{clip.name} is from a test set, whose truth is not public")
        glimpses += itertools.islice(_stretches(clip, [np.arange(1)]), 1)
    for number, clip in enumerate(clips):
        length = min(len(clip.truth), STRETCH_FRAMES * MOST_STRETCHES)
        parts = np.array_split(np.arange(length), -(-length // STRETCH_FRAMES))
        kinds = [(index % len(parts), kind) for index, kind in enumerate(rng.permutation(ROUND * rounds).tolist())]
        others = [each for each in glimpses if each.name != clip.name]
        for part, stretch in enumerate(_stretches(clip, parts) if length >= FEWEST_FRAMES else ()):
            for kind in (kind for index, kind in kinds if index == part and (others or kind != "cut")):
                yield number, kind, stage(stretch, kind, others[rng.integers(len(others))] if others else stretch, rng)


def _stretches(clip: Clip, parts: list[np.ndarray]) -> Iterator[Stretch]:
    source, labelled = clip.open(), np.isin(np.arange(len(clip.truth)), clip.scored_rows)
    frames = (frame for _, frame in source)
    for rows in parts:
        pictures, scale = [], 1.0
        for frame in itertools.islice(frames, len(rows)):
            scale = min(WIDEST / frame.width, 1)
            pictures.append(cv2.resize(frame.bgr(), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
        if len(pictures) < len(rows):
            clip.check_length(rows[0] + len(pictures))
        if (present(clip.truth[rows]) & labelled[rows]).any():
            yield Stretch(clip.name, pictures, clip.truth[rows] * scale, labelled[rows], 1 / source.fps)


def stage(stretch: Stretch, kind: str, other: Stretch, rng: np.random.Generator) -> Trial:
    """A random trial, whose first frame shows the target. `other` is of another place and object."""
    kind = kind if stretch.labelled.all() else "plain"
    lead, event, tail = rng.integers((8, 4, 22), (25, 36, 36)).tolist()
    tail *= 3 if kind == "plain" else 1
    rows, times = _rows(stretch, kind, lead, event, tail, rng)
    camera = _Camera(stretch, rows, kind, rng)
    arrival = rng.choice([0, lead + rng.integers(event)])
    models = rng.choice(2, rng.choice([0, 0, 1, 2]) * (kind != "plain"))
    size = stretch.truth[rows[0], 2:]
    distractors = [_distractor([stretch, other][each], size, not each, rng.uniform(1.3, 4), rng) for each in models]
    stand_ins = [_distractor(stretch, size, True, 0, rng) for _ in range(rng.integers(2))]  # in the scene of a cut
    change = _change(rng, camera.size) if kind == "look" or rng.random() < 0.1 else None
    changed_at = lead + (0 if kind == "look" else rng.integers(event))
    cover, slide, side = (_smear, _scenery)[rng.integers(2)], rng.choice([1, 1, 3, 6]), int(rng.integers(4))
    hides = kind == "cover" or (kind == "outage" and rng.random() < 0.5)
    elsewhere = cv2.resize(other.pictures[int(rng.integers(len(other.pictures)))], tuple(2 * camera.size))
    for number, (row, stamp) in enumerate(zip(rows, times, strict=True)):
        during, known = lead <= number < lead + event, stretch.labelled[row]
        picture, box = camera.view(stretch.pictures[row], stretch.truth[row], number - lead, event)
        for paste in distractors if number >= arrival else ():
            paste(picture, box)
        if during and hides and present(box[None])[0]:
            share = min((number - lead + 1) / slide, (lead + event - number) / slide, 1)
            _hide(picture, box, cover, share, side)
            box, known = ABSENT if share == 1 else box, known and not 0.5 < share < 1
        if during and kind == "cut":
            left, top = (camera.size * (number - lead) // 100).tolist()
            picture = elsewhere[top : top + len(picture), left : left + picture.shape[1]].copy()
            for paste in stand_ins:
                paste(picture, box * (1, 1, 0, 0))
            box = ABSENT
        if change and number >= changed_at:
            picture = change(picture)
        yield StagedFrame(stamp, picture, box if known else None, kind == "outage" and number == lead)


def _rows(
    stretch: Stretch, kind: str, lead: int, event: int, tail: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Which frames are shown, and when. Footage that is too short is played to and fro."""
    pace = rng.choice([1, 1, 2, 3]) if stretch.period < 0.05 else 1
    steps = np.full(lead + event + tail, pace)
    if kind == "outage":
        steps[lead] = rng.uniform(0.6, 4) / stretch.period
    elif kind != "plain" and kind != "look" and rng.random() < 0.5:
        steps[lead + 3 : lead + event - 1] *= 3  # a long absence, at the cost of a short one
    elapsed, last = np.cumsum(steps) - pace, len(stretch.truth) - 1
    starts = np.flatnonzero(present(stretch.truth) & stretch.labelled)
    places = (rng.choice(starts) + rng.choice([-1, 1]) * elapsed) % (2 * last)
    return np.minimum(places, 2 * last - places), elapsed * stretch.period


class _Camera:
    """Shows the whole picture, or a part that follows the target."""

    def __init__(self, stretch: Stretch, rows: np.ndarray, kind: str, rng: np.random.Generator) -> None:
        self._whole = np.array(stretch.pictures[0].shape[1::-1])
        roomy = (np.nanmax(stretch.truth[rows, 2:], axis=0) < self._whole / 4).all()
        part = roomy and (kind in ("leave", "look") or rng.random() < 0.3)
        self.size = (self._whole * (rng.uniform(0.45, 0.65) if part else 1)).astype(int)
        self._leaves, self._aim = kind == "leave", stretch.truth[rows[0], :2] + stretch.truth[rows[0], 2:] / 2
        moves = kind in ("leave", "cut", "outage") or rng.random() < 0.25
        self._zoom = math.exp(rng.uniform(-0.6, 0.6)) if moves and rng.random() < 0.6 else 1.0
        self._offset = rng.uniform(-0.3, 0.3, 2) * moves
        self._turn, self._jolt = int(rng.integers(3, 9)), kind == "plain" and moves

    def view(self, picture: np.ndarray, box: np.ndarray, number: int, event: int) -> tuple[np.ndarray, np.ndarray]:
        """`number` counts from the event's first frame."""
        if np.isfinite(box[0]):
            self._aim = self._aim + 0.4 * (box[:2] + box[2:] / 2 - self._aim)
        back = float(number >= 0) if self._jolt else np.clip((number - event) / self._turn + 1, 0, 1) * (number > 0)
        zoom = 1 if self._jolt else self._zoom**back
        room = np.maximum(self._whole - self.size / zoom, 0) / 2
        aim = (self._aim - self._whole / 2).clip(-room, room) + back * self._offset * self.size / zoom
        if self._leaves:
            far = np.where(self._aim < self._whole / 2, 1, -1) * np.maximum(room, self._whole / 5)
            aim += (far - aim) * np.clip(min(number, event + self._turn - number) / self._turn, 0, 1)
        shift = np.round(self.size / 2 - zoom * (aim + self._whole / 2))
        if zoom == 1 and not shift.any() and (self.size == self._whole).all():
            return picture.copy(), box
        shown = cv2.warpAffine(picture, np.c_[zoom * np.eye(2), shift], self.size, borderMode=cv2.BORDER_REPLICATE)
        box = np.r_[zoom * box[:2] + shift, zoom * box[2:]]
        inside = (np.minimum(box[:2] + box[2:], self.size) - np.maximum(box[:2], 0)).clip(0).prod()
        return shown, box if inside > 0.2 * box[2:].prod() else ABSENT


def _distractor(
    model: Stretch, size: np.ndarray, twin: bool, away: float, rng: np.random.Generator
) -> Callable[[np.ndarray, np.ndarray], None]:
    """Pastes a sequence's target, which walks on from `away` sizes off. A `twin` of the trial's gets other colours."""
    row = rng.choice(np.flatnonzero(present(model.truth)))
    box = model.truth[row]
    centre, rim = box[:2] + box[2:] / 2, np.maximum(1.3 * box[2:], 4)
    pixels = cv2.getRectSubPix(model.pictures[row], rim.astype(int).tolist(), centre.tolist())
    width, height = sides = np.maximum(rim * np.sqrt(size.prod() / box[2:].prod()), 4).astype(int)
    pixels = cv2.resize(pixels.astype(np.float32), sides.tolist(), interpolation=cv2.INTER_AREA)
    pixels = pixels[:, :: rng.choice([-1, 1])]
    weights = np.minimum(3 * np.outer(np.hanning(height), np.hanning(width)), 1)[..., None]
    ground = np.median(pixels[[0, -1]], axis=(0, 1))
    if twin:
        own = np.minimum(np.abs(pixels - ground).sum(axis=2, keepdims=True) / 80, 1) * weights
        pixels += own * (pixels[..., rng.permutation(3)] * rng.uniform(0.5, 1.2) + rng.normal(10, 35, 3) - pixels)
    angle, pace, place = rng.uniform(0, math.tau), rng.normal(0, 0.03, 2) * sides, np.full(2, np.nan)
    offset = np.array([math.cos(angle), math.sin(angle)]) * away * sides

    def paste(picture: np.ndarray, target: np.ndarray) -> None:
        room = np.subtract(picture.shape[1::-1], sides)
        start = np.where(np.isnan(target[:2]), room / 2, target[:2]) + offset
        place[:] = np.where(np.isnan(place), start, place + pace).clip(0, room)
        if room.min() > 0 and not (np.abs(place + sides / 2 - target[:2] - target[2:] / 2) < target[2:] * 0.7).all():
            left, top = place.astype(int)
            under = picture[top : top + height, left : left + width]
            # The rim takes the colour of the ground that it lies on.
            blended = pixels + (1 - weights**2) * (np.median(under[[0, -1]], axis=(0, 1)) - ground)
            under[:] = (under + weights * (blended - under)).clip(0, 255)

    return paste


def _hide(picture: np.ndarray, box: np.ndarray, cover: Callable[..., np.ndarray], share: float, side: int) -> None:
    margin = max(0.15 * box[2:].max(), 3)  # a label is seldom exact
    edges = np.r_[box[:2] - margin, box[:2] + box[2:] + margin]
    edges[side] += (1 - share) * (edges[side - 2] - edges[side])
    left, top, right, bottom = edges.clip(0, np.tile(picture.shape[1::-1], 2)).astype(int).tolist()
    if right > left and bottom > top:
        picture[top:bottom, left:right] = cv2.resize(
            cover(picture, left, top, right, bottom), (right - left, bottom - top)
        )


def _smear(picture: np.ndarray, left: int, top: int, right: int, bottom: int) -> np.ndarray:
    """The surroundings, drawn inward."""
    rim = max((right - left + bottom - top) // 40, 1)
    around = picture[max(top - rim, 0) : bottom + rim, max(left - rim, 0) : right + rim]
    small = cv2.resize(around, (22, 22), interpolation=cv2.INTER_NEAREST)
    return cv2.inpaint(small, np.pad(np.ones((18, 18), np.uint8), 2), 2, cv2.INPAINT_TELEA)


def _scenery(picture: np.ndarray, left: int, top: int, right: int, bottom: int) -> np.ndarray:
    """A piece of the largest part of the picture that lies beside it."""
    beside = max(picture[:top], picture[bottom:], picture[:, :left], picture[:, right:], key=np.size)
    return beside[: bottom - top, : right - left] if beside.size else np.full((1, 1, 3), 128, np.uint8)


def _change(rng: np.random.Generator, size: np.ndarray) -> Change:
    """What a switch of palette, a camera's gain or a weak link does to the whole picture."""
    width, height = size.tolist()
    noise = (rng.standard_normal((height + 32, width, rng.choice([1, 3]))) * rng.uniform(8, 28)).astype(np.int16)
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(4, 16))]
    gain, blur = rng.choice([rng.uniform(0.2, 0.5), rng.uniform(1.6, 2.5)]), rng.uniform(1, 2.5)
    tint = np.diag(rng.uniform(0.6, 1.3, 3))
    changes: list[Change] = [
        lambda picture: (picture + noise[rng.integers(32) :][:height]).clip(0, 255).astype(np.uint8),
        lambda picture: np.asarray(cv2.imdecode(cv2.imencode(".jpg", picture, quality)[1], cv2.IMREAD_COLOR)),
        lambda picture: cv2.convertScaleAbs(picture, alpha=gain),
        lambda picture: cv2.GaussianBlur(picture, (0, 0), blur),
        lambda picture: cv2.transform(picture, np.full((3, 3), 1 / 3)),
        lambda picture: cv2.transform(picture, tint),
        cv2.bitwise_not,
    ]
    return changes[rng.choice(len(changes), p=np.array([3, 3, 2, 1, 1, 1, 1]) / 12)]
