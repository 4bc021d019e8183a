"""Makes the click network's samples: a crop centred on a click, at a scale that may or may not suit the object."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from siamfcpp_ros.datasets.indexed import Sighting, Track
from siamfcpp_ros.datasets.objects import Dataset
from siamfcpp_ros.model.click_model import CLICK, CROP, OUTSIDE
from siamfcpp_ros.network.click import IDEAL_SIDE, OCTAVES
from siamfcpp_ros.training import photometry, warping
from siamfcpp_ros.training.markers import Marker
from siamfcpp_ros.training.sampler import Composer, can_be_cut_out, pick

CLICKED = CLICK + 0.5  # the clicked pixel's centre, in warping's continuous coordinates
SIDES_IN_FLIGHT = (14, 260)  # an object's longer side in the camera's pixels, which sets how coarse it looks
LARGEST_PASTED = 150
MISSED = 0.36  # the share of clicks that land outside the box
FARTHEST_MISS = 0.5  # of the object's longer side
MARKED = 0.08

PEOPLE = "person", "pedestrian"
WALKER_HEIGHT = 2.1  # in widths
SMALLEST_HEAD = 15
# In head widths.
WIDEST_NECK = 0.88
NARROWEST_SHOULDERS = 1.6
NECK_DEPTHS = 0.9, 1.6
JAW = 1.05  # the chin hangs a little below the outline's narrowest row


class ClickSampleMaker(Composer):
    def make(self) -> tuple[np.ndarray, np.ndarray]:
        """The crop, and the object's left, top, right and bottom from the click."""
        rng = self._rng
        octave = rng.uniform(-1.2, 0.6) if self._chance(0.55) else rng.uniform(OCTAVES[0], OCTAVES[-1])
        side = IDEAL_SIDE * 2**octave
        track, sighting, pasted = self._subject(side)
        turn = 0.06 if sighting.outline is None else 1.5 if self._chance(0.15) else 0.15
        stretch = rng.lognormal(-0.08, 0.28 if pasted else 0.15)
        linear = warping.linear_map(rng.normal(0, turn), stretch, flip=self._chance(0.5))
        linear *= side / warping.extent(sighting, linear).max()
        rivals = [] if pasted else self._sampler.others(track)
        centre = CLICKED - self._aim(sighting, linear, rivals)
        if pasted:
            crop, box = self._pasted(track, sighting, linear, centre)
        else:
            crop, box = self._in_place(sighting, linear, centre)
        crop = photometry.relight(cv2.transform(crop, photometry.palette(rng)), rng)
        if self._chance(MARKED):
            marker = Marker.random(rng)
            crop = marker.burnt_into(crop, centre + rng.normal(0, 15, 2), min(side / IDEAL_SIDE, 1))
        coarseness = max(side / np.exp(rng.uniform(*np.log(SIDES_IN_FLIGHT))), rng.uniform(0.6, 1.6))
        crop = photometry.degrade(crop, min(coarseness, 6), rng)
        self._add_frame_edges(crop, box)
        return crop, (box - CLICKED).astype(np.float32)

    def _aim(self, target: Sighting, linear: np.ndarray, rivals: list[Sighting]) -> np.ndarray:
        """Where the click lands, from the target's centre. It may miss, but is never nearer to one of the `rivals`."""
        rng, size = self._rng, warping.extent(target, linear)
        aim = size * rng.uniform(-1, 1, 2) * pick([0.17, 0.28, 0.45], rng)
        if not self._chance(MISSED):
            return aim
        miss, axis = size * rng.uniform(-0.4, 0.4, 2), rng.integers(2)
        miss[axis] = pick([-1, 1], rng) * (size[axis] / 2 + FARTHEST_MISS * size.max() * rng.random() ** 1.7)
        boxes = np.array([each.box for each in (target, *rivals)])
        centres = boxes[:, :2] + boxes[:, 2:] / 2
        gaps = np.abs(centres[0] + np.linalg.solve(linear, miss) - centres) - boxes[:, 2:] / 2
        return aim if gaps.max(axis=1).argmin() else miss

    def _subject(self, side: float) -> tuple[Track, Sighting, bool]:
        """An object, and whether to paste it. Its image should fill the crop, or the padding tells the scale."""
        for _ in range(20):
            track = self._sampler.track(self._rng)
            sighting = pick(track, self._rng)
            if can_be_cut_out(sighting) and side < LARGEST_PASTED and self._chance(0.4):
                return track, sighting, True
            centre, reach = sighting.centre, CROP / 2 * max(sighting.box[2:]) / side
            room = np.minimum(centre, reach) + np.minimum(self._sampler.image(sighting).shape[1::-1] - centre, reach)
            if room.prod() >= 0.7 * (2 * reach) ** 2:
                break
        return track, sighting, False

    def _in_place(self, sighting: Sighting, linear: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        box = warping.bounds(warping.offsets(sighting) @ linear.T)
        shift = centre - (box[:2] + box[2:]) / 2
        return _warped(self._sampler.image(sighting), linear, sighting.centre, shift), box + np.tile(shift, 2)

    def _pasted(
        self, track: Track, sighting: Sighting, linear: np.ndarray, centre: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        rng, sampler = self._rng, self._sampler
        background = sampler.image(pick(sampler.track(rng), rng))
        zoom = np.exp(rng.uniform(-0.3, 1.3)) * np.eye(2)
        crop = _warped(background, zoom, rng.uniform(0.15, 0.85, 2) * background.shape[1::-1], centre)
        size = warping.extent(sighting, linear)
        target = warping.cut_out(sampler.image(sighting), sighting, linear, 0, rng)
        cast = [(target, centre)]
        for _ in range(rng.integers(1, 4) if self._chance(0.55) else 0):
            other = sighting if self._chance(0.15) else sampler.sprite(track, True, rng)
            direction = rng.normal(0, (1, 0.35))
            place = centre + direction / np.abs(direction).max() * (0.55 + 1.4 * rng.random() ** 2) * size
            # Neighbours touch and overlap the target, but the click is plainly nearer to it than to them.
            if other and np.abs((place - CLICKED) / size).max() > np.abs((centre - CLICKED) / size).max() + 0.15:
                scale = (size / warping.extent(other, np.eye(2))) * rng.lognormal(0, 0.12)
                cast.append((warping.cut_out(sampler.image(other), other, np.diag(scale), 0, rng), place))
        warping.paste(crop, cast, warping.Shadow.random(rng) if self._chance(0.35) else None)
        return crop, target.box + np.tile(target.corner_for(centre), 2)

    def _add_frame_edges(self, crop: np.ndarray, box: np.ndarray) -> None:
        """The frame ends at random, beyond the object: a real image's edges would give the object's size away."""
        if not self._chance(0.25):
            return
        edges = CLICKED + self._rng.uniform(5, 110, 4) * (-1, -1, 1, 1)
        left, top = np.minimum(edges, box)[:2].clip(0).astype(int)
        right, bottom = np.maximum(edges, box)[2:].astype(int)
        crop[:top] = crop[bottom:] = crop[:, :left] = crop[:, right:] = OUTSIDE


def _warped(image: np.ndarray, linear: np.ndarray, origin: np.ndarray, place: np.ndarray) -> np.ndarray:
    """The crop in which the image's `origin` lands on `place`."""
    to_crop = np.column_stack([linear, place - 0.5 - linear @ (origin - 0.5)])
    return cv2.warpAffine(image, to_crop, (CROP, CROP), borderMode=cv2.BORDER_REFLECT)


def with_derived(datasets: Sequence[Dataset]) -> list[Dataset]:
    """Adds the data sets `heads`, since a click on a face means the face, and `walkers`, if the outlines show any."""
    firsts = [track[0] for dataset in datasets for track in dataset.tracks]
    heads = [[head] for each in firsts if (head := head_of(each))]
    walkers = [[replace(each, category="walker")] for each in firsts if _is_walker(each)]
    return [*datasets, *(Dataset(name, tracks) for name, tracks in (("heads", heads), ("walkers", walkers)) if tracks)]


def _is_walker(whole: Sighting) -> bool:
    """Most people in photographs sit, or are cut off. From the air they are seen whole."""
    return whole.outline is not None and whole.category in PEOPLE and whole.box[3] > WALKER_HEIGHT * whole.box[2]


def head_of(whole: Sighting) -> Sighting | None:
    """The bulge at the top of the outline, if a neck and then shoulders lie under it."""
    if whole.outline is None:
        return None
    corner = whole.outline.min(axis=0)
    points = np.round(whole.outline - corner).astype(np.int32)
    mask = np.zeros(points.max(axis=0)[::-1] + 1, np.uint8)
    cv2.fillPoly(mask, [points], (1,))
    lefts, rights = mask.argmax(axis=1), mask.shape[1] - mask[:, ::-1].argmax(axis=1)
    widths = rights - lefts
    above, rows = np.maximum.accumulate(widths), np.arange(len(widths))
    shoulders = widths[np.minimum(rows + above * 2 // 3, len(rows) - 1)]
    necks = np.flatnonzero(
        (above >= SMALLEST_HEAD)
        & (widths <= WIDEST_NECK * above)
        & (shoulders >= NARROWEST_SHOULDERS * above)
        & (rows >= NECK_DEPTHS[0] * above)
        & (rows <= NECK_DEPTHS[1] * above)
    )
    if not len(necks):
        return None
    neck = necks[widths[necks].argmin()]
    left, right = lefts[:neck].min(), rights[:neck].max()
    return replace(whole, box=(corner[0] + left, corner[1], float(right - left), JAW * neck), outline=None)
