"""Where the target should be next, from its own motion together with the camera's.

A gimbal follows the target, so the background streams past while the target stays put. Steady camera motion is
therefore already in the target's image velocity, and only the camera's departure from it, a jerk, is added.
"""

import math

import numpy as np

from siamfcpp_ros.tracking.settings import Settings

VELOCITY_SECONDS = 0.15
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
        self._own = np.zeros(2)  # against the background, pixels a second
        self._camera = np.zeros(2)  # of the background, pixels a second
        self.camera_step = np.zeros(2)  # the background's latest move, measured or assumed

    @property
    def velocity(self) -> np.ndarray:
        return self._own + self._camera

    def expected_step(self, shift: np.ndarray | None, elapsed: float, settings: Settings) -> np.ndarray:
        """Take in the picture's `shift`, and return how far the target should have moved."""
        elapsed = min(elapsed, LONGEST_STEP_SECONDS)
        steady = self._camera * elapsed
        jerk = np.zeros(2) if shift is None else settings.camera_motion * (shift - steady)
        # A jerk within the measurement's error would only shake the prediction of a small target.
        power = math.hypot(*jerk.tolist()) ** 2
        step = self.steady_step(elapsed, settings) + jerk * power / (power + self._shift_error**2)
        self.camera_step = steady + jerk
        self._camera = self._camera + blend_rate(elapsed, VELOCITY_SECONDS) * jerk / elapsed
        return step

    def steady_step(self, elapsed: float, settings: Settings) -> np.ndarray:
        """How far the target moves if the camera does not jerk."""
        return settings.target_motion * elapsed * self.velocity

    def infer_camera(self, step: np.ndarray, elapsed: float) -> None:
        """In place of `expected_step` and `seen`. A camera changes pace far more abruptly than a target does."""
        self.camera_step = step - self._own * elapsed
        camera = self.camera_step / elapsed
        self._camera = self._camera + blend_rate(elapsed, VELOCITY_SECONDS) * (camera - self._camera)

    def correct_camera(self, missed: np.ndarray) -> None:
        """Move a velocity from the target's share to the camera's."""
        self._own, self._camera = self._own - missed, self._camera + missed

    def seen(self, step: np.ndarray, elapsed: float) -> None:
        own = (step - self.camera_step) / elapsed
        self._own = self._own + blend_rate(elapsed, VELOCITY_SECONDS) * (own - self._own)

    def unseen(self, elapsed: float, measured_camera: bool) -> None:
        fade = math.exp(-elapsed / MOMENTUM_SECONDS)
        self._own = self._own * fade
        if not measured_camera:
            self._camera = self._camera * fade

    def restart(self) -> None:
        """The target was found somewhere else: assume that it holds its place in the image."""
        self._own = -self._camera
