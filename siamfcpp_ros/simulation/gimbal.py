"""A gimbal camera that hovers over a weaving vehicle, with a real one's faults: lag, limits, latency and shake."""

import functools
import math
from dataclasses import dataclass

import cv2
import numpy as np

from siamfcpp_ros import synthetic
from siamfcpp_ros.control.pointing import lagged
from siamfcpp_ros.estimate import Box
from siamfcpp_ros.geometry.attitude import STILL, Attitude, Rates, bearing, direction
from siamfcpp_ros.geometry.lens import lens_from_view

HOME = Attitude(0, math.radians(-40))
DISTANCE = 700  # to the ground along `HOME`, in the units of `synthetic`
GROUND_FROM_WORLD = np.array([[0, -DISTANCE, 0], [0, 0, -DISTANCE], [1, 0, 0]]) @ HOME.matrix().T
WEAVE_HZ = np.array([[0.17, 0.41], [0.23, 0.53]])  # two waves across, and two up and down
WEAVE_SHARES = np.array([[1.0, 0.45], [0.45, 0.2]])  # of the speed
SHAKE_HZ = np.array([2.3, 5.1, 8.7])
SPEED_UP_TIME = 1.0  # seconds in which the vehicle gets going


@dataclass(frozen=True)
class Scenario:
    size: tuple[int, int] = (640, 480)
    fps: float = 30
    fov: float = math.radians(60)
    latency: float = 0.12  # from exposure to delivery
    speed: float = math.radians(20)  # the target's highest
    shake: float = math.radians(0.15)  # RMS on each axis; the gimbal does not report it
    lag: float = 0.08
    max_rate: float = math.radians(120)
    max_acceleration: float = math.radians(600)
    stops: tuple[Attitude, Attitude] = (Attitude(-2.8, -math.pi / 2), Attitude(2.8, 0.5))
    hidden_at: float | None = None  # when the vehicle passes under trees
    seed: int = 0


class Gimbal:
    def __init__(self, scenario: Scenario, attitude: Attitude = HOME) -> None:
        self._scenario = scenario
        self.command: Rates = STILL
        self._angles, self._rate = np.array(attitude[:2], float), np.zeros(2)

    @property
    def attitude(self) -> Attitude:
        return Attitude(*self._angles.tolist())

    def advance(self, seconds: float) -> None:
        scenario = self._scenario
        command = np.clip(self.command, -scenario.max_rate, scenario.max_rate)
        steps = max(math.ceil(seconds / 0.01), 1)
        step, most = seconds / steps, scenario.max_acceleration * seconds / steps
        for _ in range(steps):
            change = (lagged(self._rate, command, scenario.lag, step)[1] - self._rate).clip(-most, most)
            free = self._angles + (self._rate + change / 2) * step
            self._angles = free.clip(scenario.stops[0][:2], scenario.stops[1][:2])
            self._rate = np.where(free == self._angles, self._rate + change, 0)


class World:
    """The camera only turns, so the ground can be a plane that faces it. Times count from the vehicle's start."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.lens = lens_from_view(scenario.size, scenario.fov)
        (focal, _), (x, y) = self.lens.focal, self.lens.centre
        self._pixels_from_camera = np.array([[x, -focal, 0], [y, 0, -focal], [1, 0, 0]])
        random = np.random.default_rng(scenario.seed)
        self._phases = random.uniform(0, math.tau, WEAVE_HZ.shape)
        self._shake_phases = random.uniform(0, math.tau, (2, len(SHAKE_HZ)))
        self._amplitudes = WEAVE_SHARES / WEAVE_HZ
        # The waves repeat every 100 s. The highest speed is set in the first twenty, which every run sees.
        times = np.arange(0, 20, 0.01)
        self._amplitudes *= scenario.speed * 0.01 / np.hypot(*np.diff(self._weave(times), axis=0).T).max()

    def target(self, time: float) -> np.ndarray:
        """Its unit vector in the world."""
        return HOME.matrix() @ direction(*self._weave(np.array(time)).tolist())

    def shaken(self, time: float, attitude: Attitude) -> Attitude:
        waves = np.sin(math.tau * SHAKE_HZ * time + self._shake_phases).sum(axis=1)
        return Attitude(*(attitude[:2] + waves * self.scenario.shake * math.sqrt(2 / len(SHAKE_HZ))).tolist())

    def bearing(self, time: float, attitude: Attitude) -> np.ndarray:
        """The target's true azimuth and elevation from the optical axis."""
        return bearing(self.shaken(time, attitude).matrix().T @ self.target(time))

    def box(self, time: float, attitude: Attitude) -> Box:
        low, high = synthetic.extent(self._placed(time, self._view(time, attitude)), *synthetic.VEHICLE)
        return Box.around(*((low + high) / 2).tolist(), *(high - low).tolist())

    def picture(self, time: float, attitude: Attitude) -> np.ndarray:
        ground, vehicle, canopy = self._scenery
        view = self._view(time, attitude)
        from_tile = view @ np.array([[1, 0, -synthetic.TILE / 2], [0, 1, -synthetic.TILE / 2], [0, 0, 1]])
        picture = cv2.warpPerspective(ground, from_tile, self.scenario.size, borderMode=cv2.BORDER_WRAP)
        synthetic.paste(picture, vehicle, self._placed(time, view))
        if self.scenario.hidden_at is not None:
            synthetic.paste(picture, canopy, self._placed(self.scenario.hidden_at, view) @ np.diag([0.75, 0.55, 1]))
        return picture

    @functools.cached_property
    def _scenery(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        seed = self.scenario.seed
        return synthetic.ground(seed), synthetic.vehicle(seed), synthetic.canopy(seed)

    def _weave(self, times: np.ndarray) -> np.ndarray:
        times = np.maximum(times, 0)[..., None, None]
        driven = times + SPEED_UP_TIME * np.expm1(-times / SPEED_UP_TIME)
        return (self._amplitudes * (np.sin(math.tau * WEAVE_HZ * driven + self._phases) - np.sin(self._phases))).sum(-1)

    def _view(self, time: float, attitude: Attitude) -> np.ndarray:
        """The homography from the ground to the picture."""
        return self._pixels_from_camera @ self.shaken(time, attitude).matrix().T @ np.linalg.inv(GROUND_FROM_WORLD)

    def _placed(self, time: float, view: np.ndarray) -> np.ndarray:
        """The affine map to the picture from the ground about the vehicle's place at `time`."""
        place = GROUND_FROM_WORLD @ self.target(time)
        x, y, depth = view @ (place / place[2])
        if depth <= 0:  # behind the camera
            return np.array([[1, 0, -1e4], [0, 1, -1e4], [0, 0, 1]])
        centre = np.array([x, y]) / depth
        return np.vstack([np.column_stack([(view[:2, :2] - np.outer(centre, view[2, :2])) / depth, centre]), [0, 0, 1]])
