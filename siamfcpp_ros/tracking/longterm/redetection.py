"""Looks for a target that is not where it was expected: outward over the whole frame, a few tiles a frame."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.tracking.longterm.candidates import Candidate
from siamfcpp_ros.tracking.longterm.distractors import separation
from siamfcpp_ros.tracking.longterm.memory import Memory
from siamfcpp_ros.tracking.matcher import context_side
from siamfcpp_ros.tracking.settings import Settings

# The network still finds a target shown this much too small, and a tile then covers twice the area.
ZOOM_OUT = 1.4
TILE_STEP = 0.75  # of a tile's side
MOST_TILES_A_SIDE = 40
FARTHER = 0.5  # the size of a target that flew on while it was out of sight
VERIFYING_FRAMES = 3
# A zoomed-out tile understates a score, so a little less than the threshold earns a closer look.
SUSPICION = 0.8
LARGEST_MOVE = 1.5

Look = Callable[[Box, np.ndarray], list[Candidate]]


@dataclass
class Suspect:
    candidate: Candidate
    kernel: np.ndarray  # the template that found it
    frames: int = 0


def tile_centres(start: Vector, spacing: float, width: int, height: int) -> np.ndarray:
    """Centres (N, 2) of a grid that covers the image, nearest to `start` first."""
    counts = [min(int(np.ceil(side / spacing)), MOST_TILES_A_SIDE) for side in (width, height)]
    axes = [(np.arange(count) + 0.5) * side / count for count, side in zip(counts, (width, height), strict=True)]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    return grid[np.argsort(np.linalg.norm(grid - (start.x, start.y), axis=1), kind="stable")]


class Redetection:
    """One search, from a loss until the target is found."""

    def __init__(self, memory: Memory, search_ratio: float, last_seen: Vector, image: tuple[int, int]) -> None:
        """`search_ratio` is the search crop's side over the template's."""
        self._memory = memory
        self._last_seen = last_seen
        self._frames = 0
        self._suspect: Suspect | None = None
        # The last moments before a loss may have spoilt the running template and size, so sweeps take turns.
        turns = [
            (memory.size, memory.kernel),
            ((memory.size * memory.first_size) ** 0.5, memory.first),
            (memory.size * FARTHER, memory.kernel),
        ]
        self._sweep = itertools.cycle(
            (Box.around(*centre, *size * ZOOM_OUT), kernel)
            for size, kernel in turns
            for centre in tile_centres(last_seen, context_side(*size) * ZOOM_OUT * search_ratio * TILE_STEP, *image)
        )

    def suggest(self, candidates: list[Candidate], kernel: np.ndarray, settings: Settings) -> None:
        for each in candidates:
            rival = self._suspect
            free = rival is None or (rival.frames == 0 and each.score > rival.candidate.score)
            if free and each.score >= SUSPICION * settings.redetect_score:
                self._suspect = Suspect(each, kernel)

    def step(
        self, look: Look, predicted: Vector, camera_step: Vector, passes: int, settings: Settings
    ) -> Candidate | None:
        """Spend this frame's passes. Returns the target once it has been verified."""
        if self._suspect:
            passes -= 1
            if found := self._verify(self._suspect, look, camera_step, settings):
                return found
        self._frames += 1
        # The target most often returns where it vanished: in the image if the gimbal held on, or on the ground.
        places = [[self._last_seen], [], [predicted], []][self._frames % 4]
        tiles = [(Box.around(*place, *self._memory.size * ZOOM_OUT), self._memory.kernel) for place in places]
        for around, kernel in [*tiles, *itertools.islice(self._sweep, passes - len(tiles))]:
            self.suggest(look(around, kernel), kernel, settings)
        return None

    def _verify(self, suspect: Suspect, look: Look, camera_step: Vector, settings: Settings) -> Candidate | None:
        last = suspect.candidate
        expected = last.centre + camera_step
        # The running template may have drifted to whatever caused the loss, so the first has a veto.
        kernel, least = suspect.kernel, settings.redetect_score
        if suspect.frames == 1:
            kernel, least = self._memory.first, settings.keep_score
        for each in look(Box.around(*expected, *last.size), kernel):
            if each.score >= least and separation(each.centre, expected, last.size) < LARGEST_MOVE:
                suspect.candidate, suspect.frames = each, suspect.frames + 1
                return each if suspect.frames >= VERIFYING_FRAMES else None
        self._suspect = None
        return None
