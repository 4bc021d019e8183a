"""A gimbal with a real one's lag and limits, and what its camera sees of a moving vehicle."""

import functools
import math
from dataclasses import dataclass

import cv2
import numpy as np

from siamfcpp_ros import synthetic
from siamfcpp_ros.camera.lens import Lens, ideal_lens, lens_from_view
from siamfcpp_ros.control.pointing import lagged
from siamfcpp_ros.estimate import Box
from siamfcpp_ros.geometry.attitude import STILL, Attitude, Rates, bearing, direction
from siamfcpp_ros.settings import angle, setting
from siamfcpp_ros.simulation.paths import PATHS, TargetPath

HOME = Attitude(0, math.radians(-40))
HOME_MATRIX = HOME.matrix()
DISTANCE = 700  # to the ground along `HOME`, in the units of `synthetic`
GROUND_FROM_WORLD = np.array([[0, -DISTANCE, 0], [0, 0, -DISTANCE], [1, 0, 0]]) @ HOME_MATRIX.T
WORLD_FROM_GROUND = np.linalg.inv(GROUND_FROM_WORLD)
CLEAR_OF_TREES = math.radians(5)
MAX_RATE, MAX_ACCELERATION = math.radians(120), math.radians(600)
SHAKE_HZ = np.array([2.3, 5.1, 8.7])


@dataclass(frozen=True)
class Scenario:
    size: tuple[int, int] = (640, 480)
    fps: float = 30
    fov: float = math.radians(60)  # as it is stated
    latency: float = setting(0.12, "Seconds from exposure to delivery.", 0, 2)
    speed: float = angle(20.0, "The vehicle's highest, degrees a second.", 0, 40)
    shake: float = angle(0.15, "RMS on each axis, degrees. The gimbal does not report it.", 0, 5)
    lag: float = setting(0.08, "Seconds to reach 63% of a commanded rate.", 0, 2)
    stops: tuple[Attitude, Attitude] = (Attitude(-2.8, -math.pi / 2), Attitude(2.8, 0.5))
    hidden_at: float | None = None  # when the vehicle passes under trees
    seed: int = 0
    path: str = setting("weave", "The vehicle's.", choices=PATHS)
    # How a real rig differs from what the follower is told.
    stamp_on_arrival: bool = setting(False, "Stamp frames at delivery, not at exposure.")
    jitter: float = 0.0  # the most by which a frame is later still
    clock_offset: float = setting(0.0, "Seconds by which the camera's clock is ahead.", -1, 1)
    attitude_delay: float = setting(0.0, "Seconds by which the gimbal's reports, and their stamps, are late.", 0, 1)
    zoom: float = setting(1.0, "The true focal length over the stated one.", 0.5, 10)
    zoom_at: float = -math.inf
    frozen_at: float = setting(0.0, "Seconds until the picture freezes. 0 is never.", 0, 3600)
    stuck_at: float = math.inf  # when the gimbal's reports start to repeat one attitude
    crosshair: bool = False  # is burnt into the middle of the picture
    turn_rate: float = angle(0.0, "The aircraft's, degrees a second, right positive.", -90, 90)
    turn_at: float = setting(5.0, "Seconds until the aircraft turns.", 0, 3600)
    turn_seconds: float = setting(4.0, "For how long it turns.", 0, 3600)
    yaw_lock: bool = setting(False, "Yaw rates count against the earth, not the nose.")
    step_rate: float = setting(0.0, "Angle commands a second, as over MAVLink. 0 obeys rates directly.", 0, 100)

    def heading(self, time: float) -> float:
        return self.turn_rate * min(max(time - self.turn_at, 0), self.turn_seconds)


DEMO = Scenario(seed=3, hidden_at=9.1)  # a path that crosses the trees at speed, and not before


class Gimbal:
    """Its yaw is from the nose."""

    def __init__(self, scenario: Scenario, attitude: Attitude = HOME) -> None:
        self._scenario = scenario
        self.command: Rates = STILL
        self._angles, self._rate = np.array(attitude[:2], float), np.zeros(2)
        self._stops = np.array(scenario.stops)[:, :2]
        self._summed, self._sent, self._waited = self._angles, self._angles, 0.0  # of angle commands

    @property
    def attitude(self) -> Attitude:
        return Attitude(*self._angles.tolist())

    def advance(self, seconds: float, turn: float = 0.0) -> None:
        """`turn` is the aircraft's in that time."""
        scenario = self._scenario
        steps = max(math.ceil(seconds / 0.0101), 1)
        step, most = seconds / steps, MAX_ACCELERATION * seconds / steps
        held = np.array([-turn / steps if scenario.yaw_lock else 0, 0])
        for _ in range(steps):
            rate = self._chase(step, held) if scenario.step_rate else self._obey(step)
            change = (rate.clip(-MAX_RATE, MAX_RATE) - self._rate).clip(-most, most)
            free = self._angles + held + (self._rate + change / 2) * step
            self._angles = free.clip(*self._stops)
            self._rate = np.where(free == self._angles, self._rate + change, 0)

    def _obey(self, seconds: float) -> np.ndarray:
        return lagged(self._rate, np.clip(self.command, -MAX_RATE, MAX_RATE), self._scenario.lag, seconds)[1]

    def _chase(self, seconds: float, held: np.ndarray) -> np.ndarray:
        """The rate of a servo that is sent the sum of the commands now and then, half a period ahead."""
        period, command = 1 / self._scenario.step_rate, np.array(self.command)
        self._summed, self._sent = (self._summed + held + command * seconds).clip(*self._stops), self._sent + held
        self._waited += seconds
        if self._waited >= period:
            self._sent, self._waited = self._summed + command * period / 2, self._waited - period
        return (self._sent - self._angles - held) / max(self._scenario.lag, 2 * seconds)


class World:
    """The camera only turns, so the ground can be a plane that faces it.

    Times count from the vehicle's start, and attitudes are against the earth. `lens` is the lens as it is stated.
    """

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.lens = lens_from_view(scenario.size, scenario.fov)
        random = np.random.default_rng(scenario.seed)
        self._path = TargetPath(scenario.path, scenario.speed, random)
        self._shake_phases = random.uniform(0, math.tau, (2, len(SHAKE_HZ)))
        # A slow vehicle would start under the trees.
        at = scenario.hidden_at
        self._trees_at = at if at is not None and math.hypot(*self._path.at(at)) > CLEAR_OF_TREES else None

    def true_lens(self, time: float) -> Lens:
        zoom = self.scenario.zoom if time >= self.scenario.zoom_at else 1
        return ideal_lens(self.lens.size, self.lens.focal[0] * zoom)

    def target(self, time: float) -> np.ndarray:
        """Its unit vector in the world."""
        return HOME_MATRIX @ direction(*self._path.at(time))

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
        if self._trees_at is not None:
            synthetic.paste(picture, canopy, self._placed(self._trees_at, view) @ np.diag([0.75, 0.55, 1]))
        if self.scenario.crosshair:
            middle = self.lens.size[0] // 2, self.lens.size[1] // 2
            for colour, thickness in ((0, 0, 0), 4), ((255, 255, 255), 2):
                cv2.drawMarker(picture, middle, colour, cv2.MARKER_CROSS, 48, thickness)
        return picture

    @functools.cached_property
    def _scenery(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        seed = self.scenario.seed
        return synthetic.ground(seed), synthetic.vehicle(seed), synthetic.canopy(seed)

    def _view(self, time: float, attitude: Attitude) -> np.ndarray:
        """The homography from the ground to the picture."""
        lens = self.true_lens(time)
        (focal, _), (x, y) = lens.focal, lens.centre
        pixels_from_camera = np.array([[x, -focal, 0], [y, 0, -focal], [1, 0, 0]])
        return pixels_from_camera @ self.shaken(time, attitude).matrix().T @ WORLD_FROM_GROUND

    def _placed(self, time: float, view: np.ndarray) -> np.ndarray:
        """The affine map to the picture from the ground about the vehicle's place at `time`."""
        place = GROUND_FROM_WORLD @ self.target(time)
        x, y, depth = view @ (place / place[2])
        if depth <= 0:  # behind the camera
            return np.array([[1, 0, -1e4], [0, 1, -1e4], [0, 0, 1]])
        centre = np.array([x, y]) / depth
        return np.vstack([np.column_stack([(view[:2, :2] - np.outer(centre, view[2, :2])) / depth, centre]), [0, 0, 1]])
