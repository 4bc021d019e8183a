"""Chooses objects and backgrounds from the data sets, and decodes their images."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from siamfcpp_ros.datasets.indexed import Sighting, Track
from siamfcpp_ros.datasets.objects import Dataset
from siamfcpp_ros.errors import UserError

Item = TypeVar("Item")
Weights = Mapping[str, float]
SMALLEST_SPRITE = 20
SMALLEST_COMPANION = 14
# An object of this size and more shows all the detail that a template can hold.
FULL_DETAIL_SIZE = 48


def pick(items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def size_of(sighting: Sighting) -> float:
    return float(np.sqrt(sighting.box[2] * sighting.box[3]))


def can_be_cut_out(sighting: Sighting) -> bool:
    return sighting.outline is not None and size_of(sighting) >= SMALLEST_SPRITE


def decoded(source: Path | bytes) -> np.ndarray:
    content = np.frombuffer(source if isinstance(source, bytes) else source.read_bytes(), np.uint8)
    image = cv2.imdecode(content, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION) if content.size else None
    if image is None:
        raise UserError(f"cannot decode {source if isinstance(source, Path) else 'an image in an archive'}")
    return image


class Sampler:
    def __init__(
        self, datasets: Sequence[Dataset], shares: Weights, category_weights: Weights, cache_bytes: int = 0
    ) -> None:
        """`shares` weighs data sets by name and `category_weights` the objects within one; both default to 1."""
        self._tracks: list[Track] = []
        chances = []
        for dataset in datasets:
            firsts = [track[0] for track in dataset.tracks]
            detail = np.minimum([size_of(each) / FULL_DETAIL_SIZE for each in firsts], 1) ** 2
            weights = detail * [category_weights.get(each.category, 1) for each in firsts]
            chances.append(weights / weights.sum() * shares.get(dataset.name, 1))
            self._tracks += dataset.tracks
        self._cumulative = np.cumsum(np.concatenate(chances))
        self._by_category: dict[str, list[Track]] = defaultdict(list)
        self._sprites: dict[str, list[Track]] = defaultdict(list)
        self._by_scene: dict[tuple[Path | bytes, str], list[Track]] = defaultdict(list)
        for track in self._tracks:
            if size_of(track[0]) >= SMALLEST_COMPANION:
                self._by_scene[track[0].image, track[0].category].append(track)
            self._by_category[track[0].category].append(track)
            if can_be_cut_out(track[0]):
                self._sprites[track[0].category].append(track)
        self._all_sprites = [track for tracks in self._sprites.values() for track in tracks] or self._tracks
        self._images: dict[Path | bytes, np.ndarray] = {}
        self._cache_room = cache_bytes

    def track(self, rng: np.random.Generator) -> Track:
        return self._tracks[int(np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1]))]

    def distractor(self, to: Track, rng: np.random.Generator) -> Sighting | None:
        """An object of the same category in another image."""
        return _unless_same(pick(self._by_category[to[0].category], rng), to, rng)

    def companion(self, of: Track, rng: np.random.Generator) -> Sighting | None:
        """Another object of the same category in the same image, which shares the light and the camera."""
        own = of[0]
        others = self._by_scene.get((own.image, own.category), [of])
        other = pick(others, rng)[0]
        apart = np.abs(other.centre - own.centre) > 0.4 * np.add(other.box[2:], own.box[2:])
        return other if apart.any() else None

    def others(self, beside: Track) -> list[Sighting]:
        """The other objects of the same category in the same image."""
        return [each[0] for each in self._by_scene.get((beside[0].image, beside[0].category), []) if each is not beside]

    def sprite(self, unlike: Track, same_category: bool, rng: np.random.Generator) -> Sighting | None:
        """Another object to paste, outlined if the data has outlines."""
        similar = self._sprites.get(unlike[0].category, []) if same_category else []
        return _unless_same(pick(similar if len(similar) > 5 else self._all_sprites, rng), unlike, rng)

    def background(self, unlike: Track, rng: np.random.Generator) -> np.ndarray:
        other = _unless_same(pick(self._tracks, rng), unlike, rng)
        return self.image(other) if other else np.full((64, 64, 3), 110, np.uint8)

    def image(self, sighting: Sighting) -> np.ndarray:
        source = sighting.image
        if source in self._images:
            return self._images[source]
        image = decoded(source)
        if image.nbytes <= self._cache_room:
            self._images[source] = image
            self._cache_room -= image.nbytes
        return image


class Composer:
    """Makes samples, which depend only on the data and the `seed`."""

    def __init__(self, sampler: Sampler, seed: list[int]) -> None:
        self._sampler, self._rng = sampler, np.random.default_rng(seed)

    def _chance(self, probability: float) -> bool:
        return self._rng.random() < probability


def _unless_same(track: Track, other: Track, rng: np.random.Generator) -> Sighting | None:
    return None if track[0].image == other[0].image else pick(track, rng)
