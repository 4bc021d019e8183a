"""The picture around a target: how the camera moves, a cut to another place, and a change of thermal polarity."""

import functools
import math
from dataclasses import dataclass

import cv2
import numpy as np

from siamfcpp_ros.estimate import BackgroundMotion, Box
from siamfcpp_ros.geometry.vector import ZERO, Vector
from siamfcpp_ros.imaging.frame import Colour, Frame
from siamfcpp_ros.imaging.warps import Size
from siamfcpp_ros.tracking.camera_motion import BLANK_CONTRAST, Mask, Thumbnail, layout_for
from siamfcpp_ros.tracking.colours import colour_bins, signature
from siamfcpp_ros.tracking.step import ASSUMED_PERIOD

# Of a perfect match's 1. Unrelated thumbnails seldom give a peak this high.
LEAST_PEAK = 0.25
VELOCITY_SECONDS = 0.13
MOMENTUM_SECONDS = 1.0  # for which a motion that is not seen is trusted to go on


def blend_rate(elapsed: float, time_constant: float) -> float:
    """The share of a new value in a running mean that forgets over `time_constant`, at any frame rate."""
    return 1 - math.exp(-elapsed / time_constant)


class SharedFrame:
    """A frame, and the work on it that is done once for all targets."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self._thumbnails: dict[Mask, Thumbnail] = {}

    def thumbnail(self, target: Box) -> Thumbnail:
        mask = layout_for(self.frame.width, self.frame.height).mask(target)
        if mask not in self._thumbnails:
            self._thumbnails[mask] = Thumbnail(self.frame, mask)
        return self._thumbnails[mask]

    @functools.cached_property
    def kept(self) -> Frame:
        """A copy, since a camera may use the frame's buffer again."""
        return self.frame.copy()


class Negative(Frame):
    def __init__(self, frame: Frame) -> None:
        self._frame, self.width, self.height = frame, frame.width, frame.height

    def sample(self, left: float, top: float, step: float, size: Size, fill: Colour) -> np.ndarray:
        return cv2.bitwise_not(self._frame.sample(left, top, step, size, (255 - fill[0], 255 - fill[1], 255 - fill[2])))

    def bgr(self) -> np.ndarray:
        return cv2.bitwise_not(self._frame.bgr())


@dataclass(frozen=True)
class Landmark:
    """A frame in which the camera was measured."""

    thumbnail: Thumbnail
    drift: Vector
    inverted: bool

    @functools.cached_property
    def colours(self) -> np.ndarray:
        pixels = self.thumbnail.pixels
        return signature(colour_bins(cv2.bitwise_not(pixels) if self.inverted else pixels))


class Scene:
    """Between measurements, the camera is taken to keep its pace."""

    def __init__(self, shared: SharedFrame, target: Box) -> None:
        self.size = Vector(shared.frame.width, shared.frame.height)
        self.error = layout_for(shared.frame.width, shared.frame.height).step / 2  # of a measured shift, in pixels
        self.landmark = Landmark(shared.thumbnail(target), ZERO, False)
        self.departure: Landmark | None = None  # the last frame before the frames ceased to line up
        blue, green, red = self.landmark.thumbnail.pixels.mean(axis=(0, 1)).astype(int).tolist()
        self.fill: Colour = blue, green, red
        self.time = 0.0
        self.drift = self.velocity = ZERO  # of the background: since the first frame, and in pixels a second
        self.begin(shared, ASSUMED_PERIOD)
        self.measured_at = self.time

    def begin(self, shared: SharedFrame, elapsed: float) -> None:
        self._shared, self.frame, self.elapsed = shared, self._upright(shared.frame), elapsed
        self.time += elapsed
        self.drift = self.drift + self.velocity * elapsed
        self.background: BackgroundMotion | None = None
        self.possible_jolt: Vector | None = None  # a large one leaves too little overlap to be sure of

    def measure(self, target: Box, zoomed: bool = False) -> None:
        last, seconds, thumbnail = self.landmark, self.time - self.measured_at, self._shared.thumbnail(target)
        shift, peak = thumbnail.aligned_with(last.thumbnail)
        inverted, rate = last.inverted, blend_rate(seconds, VELOCITY_SECONDS)
        if abs(peak) >= LEAST_PEAK and not zoomed:
            self.background, inverted = BackgroundMotion(shift.x, shift.y, seconds), inverted != (peak < 0)
            self.drift, self.velocity = last.drift + shift, self.velocity.towards(shift / seconds, rate)
        elif not zoomed:
            self.departure, self.possible_jolt = self.departure or last, last.drift + shift - self.drift
            self.velocity = self.velocity * math.exp(-seconds / MOMENTUM_SECONDS)
        if self.departure and self.departure is not last:
            shift, peak = thumbnail.aligned_with(self.departure.thumbnail)
            if abs(peak) >= 1.2 * LEAST_PEAK:  # stricter, as it is tried in frame after frame
                self.drift, inverted = self.departure.drift + shift, self.departure.inverted != (peak < 0)
                self.departure = self.possible_jolt = None
        self.landmark, self.measured_at = Landmark(thumbnail, self.drift, inverted), self.time
        self.frame = self._upright(self._shared.frame)

    def keep_frame(self) -> Frame:
        return self._upright(self._shared.kept)

    def is_blank(self, centre: Vector, side: float) -> bool:
        """Whether a square shows nothing at all. The thumbnail alone would miss a small target in an empty sky."""
        if not self.landmark.thumbnail.blank:
            return False
        blue, green, red = self.landmark.thumbnail.pixels[0, 0].tolist()
        left, top = centre.x - side / 2, centre.y - side / 2
        pixels = self._shared.frame.sample(left, top, side / 32, (32, 32), (blue, green, red))
        return bool(np.ptp(pixels, axis=(0, 1)).max() < BLANK_CONTRAST)

    def holds(self, box: Box) -> bool:
        return min(box.x, box.y, self.size.x - box.x - box.width, self.size.y - box.y - box.height) > 1

    def inside(self, point: Vector) -> Vector:
        return point.clipped(0, self.size - Vector(1, 1))

    def _upright(self, frame: Frame) -> Frame:
        """With the polarity of the first frame, which the templates have."""
        return Negative(frame) if self.landmark.inverted else frame
