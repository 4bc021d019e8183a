"""How far the gimbal may turn while the video's delay and the lens are not yet known."""

import math
from collections import deque

from siamfcpp_ros.camera.fitting import Certainty
from siamfcpp_ros.camera.learning import CameraLearner

VIEWS_A_SECOND = {Certainty.UNKNOWN: 0.04, Certainty.ROUGH: 0.4}
# A lens may be zoomed in this far from what is stated, but seldom to a narrower view than this.
MOST_ZOOM, NARROW_VIEW = 4.0, math.radians(15)
CHASE = 1.3  # times the speed at which the target was seen to run
LATE = 0.15  # seconds of delay from which a blind chase does more harm than good
SPEED_SECONDS, SPEED_MEMORY = 0.15, 1.5  # over which that speed is taken, and for which it is remembered
SPENDING_SECONDS = 0.1  # the time constant with which it may be used up
DOUBLING = 2.5  # seconds of use; a camera that nothing can be learnt about is followed in full in the end


class TurnBudget:
    """The gimbal moves a little at full pace, which shows clearly in the picture, and then waits to see it there.

    The budget is an angle that refills in a second. It is small enough that the target stays in view if the picture
    is late and zoomed in, and it grows with the target's speed in the picture, so that a narrow view does not lose it.
    """

    def __init__(self, camera: CameraLearner) -> None:
        self._camera = camera
        self._left, self._growth, self._speed = math.inf, 1.0, 0.0
        self._granted = 0.0
        self._bearings: deque[tuple[float, tuple[float, float]]] = deque()

    def grant(self, rate: float, seconds: float, now: float, bearing: tuple[float, float]) -> float:
        """The share of `rate` that may be commanded, `seconds` after the last. `bearing` is the newest seen."""
        camera = self._camera
        as_told = (
            camera.belief.certainty
            and camera.has_stated_lens
            and camera.belief.zoom == 1
            and abs(camera.belief.delay) < LATE / 3
        )
        if camera.belief.certainty is Certainty.KNOWN or as_told:
            self._growth = 1.0
            return 1.0
        while self._bearings and not 0 <= now - self._bearings[0][0] <= SPEED_SECONDS:
            self._bearings.popleft()
        self._bearings.append((now, bearing))
        speed = math.dist(bearing, self._bearings[0][1]) / SPEED_SECONDS
        self._speed = max(speed, self._speed * math.exp(-seconds / SPEED_MEMORY))

        waiting = not camera.belief.certainty and camera.belief.delay > LATE
        most = VIEWS_A_SECOND[camera.belief.certainty] * camera.view * self._growth
        most += (0 if waiting else CHASE) * self._speed / min(max(camera.view / NARROW_VIEW, 1), MOST_ZOOM) ** 2
        self._left = min(max(self._left + (most - self._granted) * seconds, 0), most)
        self._granted = min(rate, most + self._left / SPENDING_SECONDS)
        if self._granted == rate:
            return 1.0
        self._growth *= 2 ** (seconds / DOUBLING)
        return self._granted / rate
