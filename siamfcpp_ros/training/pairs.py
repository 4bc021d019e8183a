"""Makes training pairs: a template of an object, and a search crop that shows it again or does not.

Video is scarce, so stills are made to behave like it: the object changes pose, moves over another background,
casts a shadow, meets distractors and passes behind things.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from siamfcpp_ros.datasets.indexed import Sighting, Track
from siamfcpp_ros.network.siamfcpp import TEMPLATE_SIZE
from siamfcpp_ros.tracking.matcher import context_side
from siamfcpp_ros.training import photometry, warping
from siamfcpp_ros.training.markers import Marker
from siamfcpp_ros.training.recipe import PairSettings
from siamfcpp_ros.training.sampler import Composer, Sampler, can_be_cut_out, pick, size_of

SMALLEST_WHOLE = 70


class Pair(NamedTuple):
    template: np.ndarray  # BGR, and the box's mask as a fourth channel
    search: np.ndarray
    box: np.ndarray  # x0, y0, x1, y1 as inclusive pixels of `search`; NaN for a negative pair
    source: int  # equal for pairs whose objects share an image or a video


@dataclass(frozen=True)
class Neighbour:
    sighting: Sighting
    colours: np.ndarray | None
    relative_size: float
    offset: np.ndarray  # from the target, in target widths and heights


@dataclass(frozen=True)
class Staging:
    """What both views of a pair share."""

    track: Track
    pasted: bool
    base: np.ndarray  # a linear map applied before each view's own
    fit: np.ndarray  # the labelled box's width and height over the object's
    background: np.ndarray
    background_centre: np.ndarray
    background_zoom: float
    neighbours: list[Neighbour]
    shadow: warping.Shadow | None
    switched: bool  # the two views differ as a whole


def part_of(whole: Sighting, rng: np.random.Generator) -> Sighting:
    """A head, a cab, a wing: operators box such things, and the box must not swell to the whole object."""
    x, y, width, height = whole.box
    side = max(rng.uniform(0.22, 0.5) * size_of(whole), 20)
    size = np.minimum(side * np.exp(rng.normal(0, 0.25) * np.array([1, -1])), (width, height))
    corner = (x, y) + rng.random(2) * ((width, height) - size)
    if rng.random() < 0.6:
        summit = x + width / 2 if whole.outline is None else whole.outline[whole.outline[:, 1].argmin(), 0]
        corner = np.array([np.clip(summit - size[0] / 2, x, x + width - size[0]), y])
    return replace(whole, box=(*corner, *size), outline=None)


def with_cover(image: np.ndarray, covered: Sighting, other: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A copy of `image` in which an object lies under a piece of the `other` image, tinted like its surroundings."""
    x, y, width, height = covered.box
    left, top, right, bottom = np.array([x - 1, y - 1, x + width + 2, y + height + 2]).clip(0).astype(int)
    image = image.copy()
    under = image[top:bottom, left:right]
    if under.size:
        row, column, side = rng.integers((0, 0, 4), (len(other) // 2 + 1, other.shape[1] // 2 + 1, 64)).tolist()
        piece = cv2.resize(other[row : row + side, column : column + side], under.shape[1::-1])
        under[:] = (piece + rng.random() * (under[0].mean(axis=0) - cv2.mean(piece)[:3])).clip(0, 255)
    return image


class PairMaker(Composer):
    def __init__(self, sampler: Sampler, settings: PairSettings, search_size: int, seed: list[int]) -> None:
        super().__init__(sampler, seed)
        self._settings, self._search_size = settings, search_size

    def make(self) -> Pair:
        rng = self._rng
        track = self._sampler.track(rng)
        first = pick(track, rng)
        second = pick([each for each in track if abs(each.frame - first.frame) <= self._settings.max_gap], rng)
        if size_of(first) >= SMALLEST_WHOLE and self._chance(self._settings.parts):
            first = second = part_of(first, rng)
        scene = self._scene(track, first, second)
        template, template_box = self._template(scene, first)
        search, box = self._search(scene, second, still=second is first)
        template, search = self._filmed([template, search], box, size_of(first), scene.switched)
        mask = np.zeros((TEMPLATE_SIZE, TEMPLATE_SIZE), np.uint8)
        left, top, right, bottom = np.round(template_box).clip(0).astype(int)
        mask[top:bottom, left:right] = 255
        box = (box - (0, 0, 1, 1)).astype(np.float32)
        return Pair(np.dstack([template, mask]), search, box, hash(track[0].image))

    def _filmed(self, views: list[np.ndarray], box: np.ndarray, object_size: float, switched: bool) -> list[np.ndarray]:
        rng, pixel = self._rng, 1.0
        if self._settings.photometric:
            colours = photometry.palette(rng)
            views = [photometry.relight(cv2.transform(view, colours), rng) for view in views]
        if self._chance(self._settings.markers):
            marker = Marker.random(rng)
            views, pixel = self._marked(views, box, marker), marker.pixel * rng.uniform(0.1, 0.9)
        if self._settings.photometric:
            views = photometry.recorded(views, object_size, pixel, rng)
        return photometry.switched(views, rng) if switched else views

    def _marked(self, views: list[np.ndarray], box: np.ndarray, marker: Marker) -> list[np.ndarray]:
        """A target is mostly chosen under the marker. Later it is still there, just beside it, or far from it."""
        rng, (template, search) = self._rng, views
        if self._chance(0.9):
            template = marker.burnt_into(template, TEMPLATE_SIZE / 2 + rng.normal(0, pick([1, 3, 8, 25], rng), 2))
        # A marker that seldom hides the target, and often stands where one might, never passes for one.
        middles = list(self._search_size * rng.uniform(0.1, 0.9, (pick([0, *[1] * 5, *[2] * 6], rng), 2)))
        if middles and np.isfinite(box[0]) and self._chance(0.55):
            away = pick([rng.uniform(0, 20), rng.uniform(20, 50), rng.uniform(35, 75)], rng)
            middles[0] = (box[:2] + box[2:]) / 2 + warping.linear_map(rng.uniform(0, 2 * np.pi)) @ (away, 0)
        for middle in middles:
            search = marker.burnt_into(search, middle, rng.lognormal(0, 0.1))
        return [template, search]

    def _scene(self, track: Track, first: Sighting, second: Sighting) -> Staging:
        rng, settings = self._rng, self._settings
        pasted = can_be_cut_out(first) and can_be_cut_out(second) and self._chance(settings.pasted)
        base = np.eye(2)
        if settings.deformation:
            angle = rng.uniform(-np.pi, np.pi) if first.outline is not None and self._chance(0.15) else 0
            base = warping.linear_map(angle, rng.lognormal(-0.1, 0.3 if pasted else 0.15), flip=self._chance(0.5))
        background = self._sampler.background(track, rng)
        count = int(rng.integers(1, 4)) if self._chance(settings.neighbours * (1 if pasted else 0.5)) else 0
        neighbours = [each for _ in range(count) if (each := self._neighbour(track, second))]
        shadow = warping.Shadow.random(rng) if self._chance(settings.shadows) else None
        centre = rng.uniform(0.2, 0.8, 2) * background.shape[1::-1]
        # Some people box a walker's torso and some the limbs too: the answer should be in the template's style.
        fit = rng.lognormal((-0.15, -0.06), (0.17, 0.1)) if self._chance(settings.box_styles) else np.ones(2)
        zoom, switched = rng.uniform(0.8, 2.5), self._chance(settings.switched)
        return Staging(track, pasted, base, fit, background, centre, zoom, neighbours, shadow, switched)

    def _neighbour(self, track: Track, target: Sighting) -> Neighbour | None:
        rng = self._rng
        twin = can_be_cut_out(target) and self._chance(0.4)
        sighting = target if twin else None
        if not twin and self._chance(self._settings.same_scene):
            sighting = self._sampler.companion(track, rng)
        if sighting is None or not can_be_cut_out(sighting):
            sighting = self._sampler.sprite(track, self._chance(0.75), rng)
        if sighting is None:
            return None
        colours = photometry.recolouring(rng) if twin else None
        return Neighbour(sighting, colours, rng.lognormal(0, 0.18), self._offset(0.65, 2.2))

    def _offset(self, nearest: float, farthest: float) -> np.ndarray:
        direction = self._rng.normal(0, (1, 0.6))
        return direction / np.abs(direction).max() * (nearest + (farthest - nearest) * self._rng.random() ** 1.5)

    def _template(self, scene: Staging, sighting: Sighting) -> tuple[np.ndarray, np.ndarray]:
        linear = scene.base * TEMPLATE_SIZE / context_side(*warping.extent(sighting, scene.base) * scene.fit)
        # Neither an operator's box nor the tracker's own is exact.
        sloppiness = self._settings.template_jitter
        linear = linear * self._rng.lognormal(0, sloppiness)
        size = warping.extent(sighting, linear) * scene.fit
        centre = TEMPLATE_SIZE / 2 + self._rng.normal(0, sloppiness / 2, 2) * size
        scene = replace(scene, neighbours=[each for each in scene.neighbours if self._chance(0.5)])
        view, _ = self._view(scene, sighting, warping.Pose(linear, centre), TEMPLATE_SIZE)
        size = size * self._rng.lognormal(0, sloppiness, 2)
        return view, TEMPLATE_SIZE / 2 + np.concatenate([-size, size]) / 2

    def _search(self, scene: Staging, sighting: Sighting, still: bool) -> tuple[np.ndarray, np.ndarray]:
        rng, settings = self._rng, self._settings
        negative = self._chance(settings.negative)
        hidden, covered = False, None
        if not scene.pasted and len(scene.track) == 1 and self._chance(settings.same_scene):
            # Either the target or its companion is covered, so that the cover itself tells nothing.
            covered = self._sampler.companion(scene.track, rng)
            if negative:
                sighting, covered = covered or sighting, sighting
        elif negative and (not scene.pasted or self._chance(0.3)):
            other = self._sampler.sprite(scene.track, True, rng) if scene.pasted else None
            other = other or self._sampler.distractor(scene.track, rng)
            sighting, negative = other or sighting, other is not None
        else:
            hidden = negative
        scene = self._moments_later(scene)
        if hidden and scene.neighbours:
            # The worst distractor stands where the target was, in the same surroundings.
            stand_in = replace(scene.neighbours[0], offset=np.zeros(2))
            scene = replace(scene, neighbours=[stand_in, *scene.neighbours[1:]])
        pose = self._search_pose(scene, sighting, settings.deformation * (1 if still else 0.4))
        view, box = self._view(scene, sighting, pose, self._search_size, hidden, covered)
        if self._chance(settings.occluded):
            self._occlude(view, box, scene.track)
        slack = (scene.fit - 1) * (box[2:] - box[:2]) / 2
        box = (box + np.concatenate([-slack, slack])).clip(0, self._search_size)
        return view, np.full(4, np.nan) if negative or (box[2:] - box[:2]).min() < 3 else box

    def _moments_later(self, scene: Staging) -> Staging:
        rng = self._rng
        neighbours = [
            replace(each, offset=self._offset(0.55, 2.4)) if self._chance(0.7) else each for each in scene.neighbours
        ]
        drift = rng.normal(0, rng.choice([4, 30]), 2)
        scene = replace(scene, neighbours=neighbours, background_centre=scene.background_centre + drift)
        # Only the surroundings tell a switched camera from another object.
        if self._chance(0.4) and not scene.switched:
            scene = replace(scene, background=self._sampler.background(scene.track, rng))
        return scene

    def _search_pose(self, scene: Staging, sighting: Sighting, deformation: float) -> warping.Pose:
        rng, settings = self._rng, self._settings
        # Without an outline, the box of a much-turned object would be a guess.
        turn = 0.07 if sighting.outline is None else rng.choice([0.12, 0.6], p=[0.75, 0.25])
        squash, wobble = 0.22, rng.uniform(0.02, 0.09) * self._chance(0.7)
        if scene.pasted and self._chance(settings.contorted):
            # A bird's wingbeat or a car's turn leaves little but the colours and the texture.
            turn, squash, wobble = rng.choice([0.25, 1.5]), 0.45, rng.uniform(0.08, 0.2)
        angle, stretch, shear = deformation * rng.normal(0, (turn, squash, 0.07))
        linear = warping.linear_map(angle, np.exp(stretch), shear, self._chance(0.25 * deformation)) @ scene.base
        zoom = (1 + settings.scale_jitter) ** rng.triangular(-1, 0, 1)
        linear = linear * zoom * TEMPLATE_SIZE / context_side(*warping.extent(sighting, linear) * scene.fit)
        centre = self._search_size * (0.5 + settings.shift * rng.uniform(-1, 1, 2))
        narrowest = min(warping.extent(sighting, linear).min(), 50)
        return warping.Pose(linear, centre, deformation * wobble * narrowest)

    def _view(
        self,
        scene: Staging,
        sighting: Sighting,
        pose: warping.Pose,
        side: int,
        hidden: bool = False,
        covered: Sighting | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        rng, image = self._rng, self._sampler.image(sighting)
        if covered:
            image = with_cover(image, covered, self._sampler.background(scene.track, rng), rng)
        size = warping.extent(sighting, pose.linear)
        neighbours = [
            (self._sprite(each, scene.base, size), pose.centre + each.offset * size) for each in scene.neighbours
        ]
        if not scene.pasted:
            # The tracker pads with the mean colour; where it is most of the crop, that would make the task trivial.
            if self._chance(self._settings.pasted / 2):
                canvas = self._backdrop(scene, pose.centre, side)
            else:
                canvas = np.tile(image[::16, ::16].mean(axis=(0, 1)).astype(np.uint8), (side, side, 1))
            middle = warping.bounds(warping.offsets(sighting) @ pose.linear.T).reshape(2, 2).mean(axis=0)
            box = warping.bounds(warping.draw(image, sighting, replace(pose, centre=pose.centre - middle), canvas, rng))
            for each in neighbours:
                warping.paste(canvas, [each])
            return canvas, box
        canvas = self._backdrop(scene, pose.centre, side)
        target = warping.cut_out(image, sighting, pose.linear, pose.bend, rng)
        cast = neighbours if hidden else [*neighbours, (target, pose.centre)]
        warping.paste(canvas, cast, scene.shadow if scene.shadow and self._chance(0.85) else None)
        return canvas, target.box + np.tile(target.corner_for(pose.centre), 2)

    def _backdrop(self, scene: Staging, centre: np.ndarray, side: int) -> np.ndarray:
        zoom = scene.background_zoom
        place = np.column_stack([zoom * np.eye(2), centre - zoom * scene.background_centre])
        return cv2.warpAffine(scene.background, place, (side, side), borderMode=cv2.BORDER_REFLECT)

    def _sprite(self, neighbour: Neighbour, base: np.ndarray, target_size: np.ndarray) -> warping.Sprite:
        rng = self._rng
        linear = warping.linear_map(rng.normal(0, 0.12), flip=self._chance(0.3)) @ base
        # Most of the way to the target's shape, so that shape alone does not tell them apart.
        ratio = target_size / warping.extent(neighbour.sighting, linear)
        scale = ratio**0.6 * ratio.prod() ** 0.2 * neighbour.relative_size
        image = self._sampler.image(neighbour.sighting)
        bend = rng.uniform(0, 3) if self._chance(0.5) else 0
        sprite = warping.cut_out(image, neighbour.sighting, scale[:, None] * linear, bend, rng)
        if neighbour.colours is None:
            return sprite
        # People often differ in the shirt or the trousers alone.
        height = len(sprite.pixels)
        rows = pick([np.s_[:], np.s_[: height * 3 // 5], np.s_[height * 2 // 5 :]], rng)
        sprite.pixels[rows] = cv2.transform(sprite.pixels[rows], neighbour.colours)
        return sprite

    def _occlude(self, view: np.ndarray, box: np.ndarray, track: Track) -> None:
        """Hide up to about half of the target behind a pole, a roof or another object."""
        rng = self._rng
        size, centre = box[2:] - box[:2], (box[:2] + box[2:]) / 2
        other = self._sampler.sprite(track, False, rng)
        if other and self._chance(0.4):
            occluder = Neighbour(other, None, rng.uniform(0.5, 1), self._offset(0.35, 0.7))
            warping.paste(view, [(self._sprite(occluder, np.eye(2), size), centre + occluder.offset * size)])
            return
        across = int(rng.integers(2))
        shape, offset = size * rng.uniform(1.2, 3), np.zeros(2)
        if self._chance(0.5):
            shape[across], offset[across] = size[across] * rng.uniform(0.1, 0.35), rng.uniform(-0.4, 0.4)
        else:
            shape[across], offset[across] = size[across], rng.choice([-1, 1]) * rng.uniform(0.5, 0.85)
        width, height = np.maximum(shape, 2).astype(int)
        texture = self._sampler.background(track, rng)
        pixels = cv2.resize(texture[: texture.shape[0] // 3 + 1, : texture.shape[1] // 3 + 1], (width, height))
        slab = warping.Sprite(pixels, np.ones((height, width), np.float32), np.array([0, 0, width, height]))
        warping.paste(view, [(slab, centre + offset * size)])
