"""Looks for a target that is not where it was expected: outward over the whole frame, a few tiles a frame."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from siamfcpp_ros.tracking.candidates import Candidate
from siamfcpp_ros.tracking.estimate import Box
from siamfcpp_ros.tracking.lookalikes import separation
from siamfcpp_ros.tracking.matcher import context_side
from siamfcpp_ros.tracking.memory import Memory
from siamfcpp_ros.tracking.settings import Settings

# The network still finds a target shown this much too small, and a tile then covers twice the area.
ZOOM_OUT = 1.4
TILE_OVERLAP = 0.25
MOST_TILES_A_SIDE = 40
VERIFYING_FRAMES = 3
# A zoomed-out tile understates a score, so a little less than the threshold earns a closer look.
SUSPICION = 0.8
LARGEST_MOVE = 1.5

Look = Callable[[Box, np.ndarray], list[Candidate]]


@dataclass
class Suspect:
    candidate: Candidate
    frames: int = 0


def tile_centres(start: np.ndarray, spacing: float, width: int, height: int) -> np.ndarray:
    """Centres (N, 2) of a grid that covers the image, nearest to `start` first."""
    counts = [min(int(np.ceil(side / spacing)), MOST_TILES_A_SIDE) for side in (width, height)]
    axes = [(np.arange(count) + 0.5) * side / count for count, side in zip(counts, (width, height), strict=True)]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    return grid[np.argsort(np.linalg.norm(grid - start, axis=1), kind="stable")]


class Redetection:
    """One search, from a loss until the target is found."""

    def __init__(self, memory: Memory, search_ratio: float, last_seen: np.ndarray, image: tuple[int, int]) -> None:
        """`search_ratio` is the search crop's side over the template's."""
        self._memory = memory
        self._size = memory.size * ZOOM_OUT
        spacing = context_side(*self._size) * search_ratio * (1 - TILE_OVERLAP)
        self._sweep = itertools.cycle(tile_centres(last_seen, spacing, *image))
        self._last_seen = last_seen
        self._frames = 0
        self._suspect: Suspect | None = None

    def suggest(self, candidates: list[Candidate], settings: Settings) -> None:
        best = max(candidates, key=lambda each: each.score, default=None)
        if self._suspect is None and best and best.score >= SUSPICION * settings.redetect_score:
            self._suspect = Suspect(best)

    def step(
        self, look: Look, predicted: np.ndarray, camera_step: np.ndarray, passes: int, settings: Settings
    ) -> Candidate | None:
        """Spend this frame's passes. Returns the target once it has been verified."""
        if self._suspect:
            passes -= 1
            if found := self._verify(self._suspect, look, camera_step, settings):
                return found
        self._frames += 1
        # The target most often returns where it vanished: in the image if the gimbal held on, or on the ground.
        places = [[self._last_seen], [], [predicted], []][self._frames % 4]
        places += itertools.islice(self._sweep, passes - len(places))
        seen = [each for place in places for each in look(Box.around(*place, *self._size), self._memory.kernel)]
        self.suggest(seen, settings)
        return None

    def _verify(self, suspect: Suspect, look: Look, camera_step: np.ndarray, settings: Settings) -> Candidate | None:
        last = suspect.candidate
        expected = last.centre + camera_step
        # The running template may have drifted to whatever caused the loss, so the first has a veto.
        against_first = suspect.frames == 1
        kernel = self._memory.first if against_first else self._memory.kernel
        least = settings.keep_score if against_first else settings.redetect_score
        for each in look(Box.around(*expected, *last.size), kernel):
            if each.score >= least and separation(each.centre, expected, last.size) < LARGEST_MOVE:
                suspect.candidate, suspect.frames = each, suspect.frames + 1
                return each if suspect.frames >= VERIFYING_FRAMES else None
        self._suspect = None
        return None
