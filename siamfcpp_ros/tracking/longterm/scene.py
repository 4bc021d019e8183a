"""What belongs to the frame rather than to a target: the camera's motion, a cut, and the budget of network passes."""

from siamfcpp_ros.geometry.vector import Vector
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.tracking.longterm.camera_motion import CameraMotion
from siamfcpp_ros.tracking.longterm.cuts import Cuts

MOST_PASSES = 3


class Scene:
    def __init__(self, frame: Frame) -> None:
        self.size = frame.width, frame.height
        self.camera = CameraMotion(frame)
        self.cuts = Cuts(self.camera.thumbnail)
        self.fill = self.camera.mean_colour
        self.begin(frame, 0)

    def begin(self, frame: Frame, elapsed: float) -> None:
        self.frame, self.elapsed, self.passes = frame, elapsed, MOST_PASSES

    def measure_shift(self) -> Vector | None:
        shift = self.camera.shift(self.frame)
        self.cuts.observe(self.camera.thumbnail, lined_up=shift is not None)
        return shift

    def assume_shift(self, shift: Vector) -> Vector | None:
        """Now and then the camera is measured after all. Returns the velocity that the assumed shifts missed."""
        missed = self.camera.rest(self.frame, shift, self.elapsed)
        self.cuts.observe(self.camera.thumbnail, lined_up=True)
        return missed

    def inside(self, point: Vector) -> Vector:
        return point.clipped(0, Vector(self.size[0] - 1, self.size[1] - 1))
