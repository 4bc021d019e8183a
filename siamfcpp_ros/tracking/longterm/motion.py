"""Where the target should be next, from its own motion together with the camera's.

A gimbal follows the target, so the background streams past while the target stays put. Steady camera motion is
therefore already in the target's image velocity, and only the camera's departure from it, a jolt, is added.
"""

import math

from siamfcpp_ros.geometry.vector import ZERO, Vector
from siamfcpp_ros.tracking.settings import Settings

VELOCITY_SECONDS = 0.12
# An unseen target's own motion is trusted for about this long.
MOMENTUM_SECONDS = 1.0
LONGEST_STEP_SECONDS = 0.5


def blend_rate(elapsed: float, time_constant: float) -> float:
    """The share of a new value in a running mean that forgets over `time_constant`, at any frame rate."""
    return 1 - math.exp(-elapsed / time_constant)


class Motion:
    def __init__(self, shift_error: float) -> None:
        """`shift_error` is how far off a measured shift may be, in pixels."""
        self._shift_error = shift_error
        self._own = ZERO  # against the background, pixels a second
        self._camera = ZERO  # of the background, pixels a second
        self.camera_step = ZERO  # the background's latest move, measured or assumed

    @property
    def velocity(self) -> Vector:
        return self._own + self._camera

    def expected_step(self, shift: Vector | None, elapsed: float, settings: Settings) -> Vector:
        """Take in the picture's `shift`, and return how far the target should have moved."""
        elapsed = min(elapsed, LONGEST_STEP_SECONDS)
        steady = self._camera * elapsed
        jolt = ZERO if shift is None else (shift - steady) * settings.camera_motion
        # A jolt within the measurement's error would only shake the prediction of a small target.
        power = math.hypot(*jolt) ** 2
        step = self.steady_step(elapsed, settings) + jolt * power / (power + self._shift_error**2)
        self.camera_step = steady + jolt
        self._camera = self._camera + jolt * blend_rate(elapsed, VELOCITY_SECONDS) / elapsed
        return step

    def steady_step(self, elapsed: float, settings: Settings) -> Vector:
        """How far the target moves if the camera does not jolt."""
        return self.velocity * (settings.target_motion * elapsed)

    def infer_camera(self, step: Vector, elapsed: float) -> None:
        """In place of `expected_step` and `seen`. A camera changes pace far more abruptly than a target does."""
        self.camera_step = step - self._own * elapsed
        self._camera = self._camera.towards(self.camera_step / elapsed, blend_rate(elapsed, VELOCITY_SECONDS))

    def correct_camera(self, missed: Vector) -> None:
        """Move a velocity from the target's share to the camera's."""
        self._own, self._camera = self._own - missed, self._camera + missed

    def seen(self, step: Vector, elapsed: float) -> None:
        own = (step - self.camera_step) / elapsed
        self._own = self._own.towards(own, blend_rate(elapsed, VELOCITY_SECONDS))

    def unseen(self, elapsed: float, measured_camera: bool) -> None:
        fade = math.exp(-elapsed / MOMENTUM_SECONDS)
        self._own = self._own * fade
        if not measured_camera:
            self._camera = self._camera * fade

    def restart(self) -> None:
        """The target was found somewhere else: assume that it holds its place in the image."""
        self._own = ZERO - self._camera
