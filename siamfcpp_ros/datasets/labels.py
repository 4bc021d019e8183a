"""One object's labels, whatever kind of file they came from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from siamfcpp_ros.errors import UserError

MOST_FRAMES = 1_000_000  # nine hours at 30 a second
MOST_BOXES = 10_000_000  # over all objects, from each one's first frame to its last


@dataclass(frozen=True)
class Labels:
    frames: np.ndarray  # the labelled frames, rising and counted from 0; nothing is known of the others
    boxed: np.ndarray  # some of those frames, in any order; the object is absent from the rest
    given: np.ndarray  # the boxes on these, which may be NaN too
    length: int | None = None  # how many frames the footage must have, where rows are matched with them by place
    size: tuple[int, int] | None = None  # of the picture that was labelled
    category: str = ""

    @property
    def shown(self) -> np.ndarray:
        return self.boxed[~np.isnan(self.given[:, 0])]

    @property
    def boxes(self) -> np.ndarray:
        return self.boxes_on(self.frames)

    def boxes_on(self, frames: np.ndarray) -> np.ndarray:
        """NaN where there is none. `frames` must rise."""
        boxes, among = np.full((len(frames), 4), np.nan), np.isin(self.boxed, frames)
        boxes[np.searchsorted(frames, self.boxed[among])] = self.given[among]
        return boxes


def only_object(path: Path, objects: Mapping[str, Labels], chosen: int | None) -> Labels:
    if chosen is None and len(objects) == 1:
        return next(iter(objects.values()))
    if str(chosen) in objects:
        return objects[str(chosen)]
    names = [f"{key} ({each.category})" if each.category else key for key, each in objects.items()]
    if chosen is None:
        raise UserError(f"{path} labels several objects. Choose with --object: {listed(names, 12)}")
    raise UserError(f"{path} has no such track or object as {chosen} (it has: {listed(names, 12)})")


def label_scale(path: Path, labelled: tuple[int, int] | None, actual: tuple[int, int]) -> np.ndarray:
    """The factors for a box's four numbers. The video that was labelled may be a smaller copy."""
    if labelled is None:
        return np.ones(4)
    across, down = np.divide(actual, labelled)
    if abs(across / down - 1) > 0.02:
        raise UserError("{} labels a {}x{} video, but the frames are {}x{}".format(path, *labelled, *actual))
    return np.array([across, down] * 2)


def check_frame_range(path: Path, first: float, last: float) -> None:
    if first < 0 or last > MOST_FRAMES:
        raise UserError(f"{path} runs to frame {last:.0f} from {first:.0f}: only 0 to {MOST_FRAMES:,} can be read")


def check_spans(path: Path, objects: Iterable[Sequence[int] | np.ndarray]) -> None:
    """From each object's frames. A few lines can claim more than any memory holds."""
    if (total := sum(np.ptp(frames) for frames in objects if len(frames))) > MOST_BOXES:
        raise UserError(f"{path}: its objects span {total:,} frames in all, and only {MOST_BOXES:,} can be read")


def listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
