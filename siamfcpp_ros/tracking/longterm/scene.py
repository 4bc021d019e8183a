"""What belongs to the frame rather than to a target: the camera's motion, a cut, and the budget of network passes."""

from siamfcpp_ros.estimate import BackgroundMotion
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
        self._since, self._probe = 0.0, b""
        self.begin(frame, 0)

    def begin(self, frame: Frame, elapsed: float) -> None:
        self.frame, self.elapsed, self.passes = frame, elapsed, MOST_PASSES
        self._since += elapsed
        self.background: BackgroundMotion | None = None
        probe = frame.sample(frame.width / 2 - 24, frame.height / 2 - 24, 3, (16, 16), self.fill).tobytes()
        self.repeated, self._probe = probe == self._probe, probe

    def _note(self, lined_up: bool) -> None:
        self.background = BackgroundMotion(self.camera.moved.x, self.camera.moved.y, self._since) if lined_up else None
        self._since = 0

    def measure_shift(self) -> Vector | None:
        shift = self.camera.shift(self.frame)
        self.cuts.observe(self.camera.thumbnail, lined_up=shift is not None)
        self._note(shift is not None)
        return shift

    def assume_shift(self, shift: Vector) -> Vector | None:
        """Now and then the camera is measured after all. Returns the velocity that the assumed shifts missed."""
        before = self.camera.thumbnail
        missed = self.camera.rest(self.frame, shift, self.elapsed)
        if self.camera.thumbnail is not before:
            self._note(missed is not None)
        self.cuts.observe(self.camera.thumbnail, lined_up=True)
        return missed

    def inside(self, point: Vector) -> Vector:
        return point.clipped(0, Vector(self.size[0] - 1, self.size[1] - 1))
