"""What belongs to the frame rather than to a target: the camera's motion, a cut, and the budget of network passes."""

import numpy as np

from siamfcpp_ros.estimate import BackgroundMotion, Box
from siamfcpp_ros.geometry.vector import ZERO, Vector
from siamfcpp_ros.imaging.frame import Colour, Frame
from siamfcpp_ros.tracking.longterm.camera_motion import BLANK_CONTRAST, CameraMotion
from siamfcpp_ros.tracking.longterm.cuts import Cuts

MOST_PASSES = 3.0  # wide ones, or as many pixels in smaller ones
LONGEST_REST_SECONDS = 0.17  # between measurements of the camera
BLANK_SAMPLES = 32


class Scene:
    def __init__(self, frame: Frame, target: Box) -> None:
        self.size = Vector(frame.width, frame.height)
        self.camera = CameraMotion(frame, target)
        self.cuts = Cuts(self.camera.thumbnail)
        blue, green, red = self.camera.thumbnail.mean(axis=(0, 1)).astype(int).tolist()
        self.fill: Colour = blue, green, red
        self.time = 0.0
        self.drift = ZERO  # how far the background has moved since the first frame
        self._assumed, self._measured_at = ZERO, 0.0
        self.begin(frame, 0, 1)
        self.elapsed = 1 / 30  # for a gap that comes before any step

    def begin(self, frame: Frame, elapsed: float, zoom: float) -> None:
        self.frame, self.elapsed, self.spent = frame, elapsed, 0.0
        self.time += elapsed
        self.background: BackgroundMotion | None = None
        self._zoomed = zoom != 1

    def affords(self, passes: float, budget: float = MOST_PASSES) -> bool:
        return self.spent + passes <= min(budget, MOST_PASSES)

    def is_blank(self, centre: Vector, side: float) -> bool:
        """Whether a square shows nothing at all. The thumbnail alone would miss a small target in an empty sky."""
        if not self.camera.blank:
            return False
        blue, green, red = self.camera.thumbnail[0, 0].tolist()
        size, step = (BLANK_SAMPLES, BLANK_SAMPLES), side / BLANK_SAMPLES
        pixels = self.frame.sample(centre.x - side / 2, centre.y - side / 2, step, size, (blue, green, red))
        return bool(np.ptp(pixels, axis=(0, 1)).max() < BLANK_CONTRAST)

    def measure_shift(self, target: Box) -> tuple[Vector, bool]:
        """The background's likeliest shift since the last frame, and whether the frames lined up."""
        shift, lined_up = self.camera.shift(self.frame, target)
        self.cuts.observe(self.camera.thumbnail, lined_up or self._zoomed)
        lined_up = lined_up and not self._zoomed
        if lined_up:
            self.background = BackgroundMotion(shift.x, shift.y, self.time - self._measured_at)
        assumed, self._assumed, self._measured_at = self._assumed, ZERO, self.time
        return shift - assumed, lined_up

    def assume_shift(self, shift: Vector, target: Box) -> Vector:
        """Now and then the camera is measured after all. Returns the velocity that the assumed shifts missed."""
        self._assumed, seconds = self._assumed + shift, self.time - self._measured_at
        if seconds < LONGEST_REST_SECONDS:
            return ZERO
        missed, lined_up = self.measure_shift(target)
        if not lined_up:
            return ZERO
        self.drift = self.drift + missed
        return missed / seconds

    def holds(self, box: Box) -> bool:
        return min(box.x, box.y, self.size.x - box.x - box.width, self.size.y - box.y - box.height) > 1

    def inside(self, point: Vector) -> Vector:
        return point.clipped(0, self.size - Vector(1, 1))
