"""What every source of frames offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from siamfcpp_ros.imaging.frame import Frame

DEFAULT_FPS = 30.0
OUTAGE_SECONDS, OUTAGE_FRAMES = 0.5, 3


def is_outage(step: float, fps: float) -> bool:
    """Whether so many seconds between two frames mean that the camera was away, and the target must be verified."""
    return step > max(OUTAGE_SECONDS, OUTAGE_FRAMES / fps)


def has_begun(stamp: float, start: float) -> bool:
    return stamp > start - 0.0005  # times are shown to the millisecond


class Source(ABC):
    """Yields (stamp in seconds, frame). Each iteration starts from the beginning."""

    fps: float
    length: int | None  # None if unknown; a video's is what its header says
    live = False

    @abstractmethod
    def __iter__(self) -> Iterator[tuple[float, Frame]]: ...

    def rows(self, start: float = 0) -> Iterator[tuple[float, Frame | None]]:
        """As iterating, with None for each frame that is missing or before `start`, so that all keep their numbers."""
        return ((stamp, frame if has_begun(stamp, start) else None) for stamp, frame in self)
