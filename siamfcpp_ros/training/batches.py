"""Batches of pairs. Each is a function of its number, so a resumed run sees what an unbroken one would."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils import data

from siamfcpp_ros.datasets.objects import Dataset
from siamfcpp_ros.training.pairs import PairMaker
from siamfcpp_ros.training.recipe import Recipe
from siamfcpp_ros.training.sampler import Sampler

# Decoding costs as much as composing a pair, so decoded images are kept up to this much for each training process.
IMAGE_CACHE_BYTES = 4 << 30


class Batches(data.Dataset[list[Tensor]]):
    def __init__(self, datasets: Sequence[Dataset], recipe: Recipe, workers: int) -> None:
        self._sampler = Sampler(datasets, recipe.shares, recipe.category_weights, IMAGE_CACHE_BYTES // max(workers, 1))
        self._recipe = recipe
        self._workers = workers

    def __getitem__(self, key: tuple[int, int]) -> list[Tensor]:
        number, search_size = key
        cv2.setNumThreads(1)
        maker = PairMaker(self._sampler, self._recipe.pairs, search_size, [self._recipe.seed, number])
        pairs = [maker.make() for _ in range(self._recipe.batch_size)]
        columns = zip(*((pair.template, pair.search, pair.box, pair.source) for pair in pairs), strict=True)
        return [torch.from_numpy(np.stack(column)) for column in columns]

    def stream(self, first: int, every: int, search_size: int) -> Iterator[list[Tensor]]:
        keys = ((number, search_size) for number in range(first, 1 << 48, every))
        return iter(data.DataLoader(self, batch_size=None, sampler=keys, num_workers=self._workers))
