"""An aircraft that circles a moving vehicle, and the errors of its sensors."""

import math
from dataclasses import dataclass

import numpy as np

from siamfcpp_ros.estimate import Box
from siamfcpp_ros.geometry.attitude import Attitude, Quaternion
from siamfcpp_ros.geometry.ground import BodyPose, Mount, rotation_quaternion
from siamfcpp_ros.simulation.gimbal import Scenario
from siamfcpp_ros.simulation.landscape import Landscape, Route

GRAVITY = 9.81
SMOOTHING = 2.0  # seconds either side over which the vehicle's path is averaged, as an aircraft cuts corners
CIRCLE_RATE, NOSE_SWING = math.radians(3), math.radians(25)
HEIGHT, NEAR, FAR = 40.0, 45.0, 100.0  # the last two are its least and greatest distance along the ground
MOUNT = Mount((0.15, 0.0, -0.2))
DRIFT_PERIODS = np.array([[37.0], [89.0]])  # seconds
# Standard deviations, for an autopilot with a plain GPS, a compass and a barometer, and a small gimbal: east, north,
# up, the heading, the gimbal's pitch and roll, and the frames' stamps.
BIASES = np.array([1.0, 1.0, 1.5, math.radians(4), math.radians(1), math.radians(1), 0.03])
ATTITUDE_NOISE = math.radians(0.1)  # anew in each report


@dataclass(frozen=True)
class Aircraft:
    """It draws away from the vehicle and closes in again, banks as it accelerates, and swings its nose."""

    route: Route
    period: float = 40.0  # seconds from one close pass to the next
    side: float = math.radians(-110)  # where it starts as seen from the vehicle, from east towards north

    def pose(self, time: float) -> BodyPose:
        before, position, after = (self._position(time + step) for step in (-0.5, 0, 0.5))
        thrust = (before - 2 * position + after) / 0.5**2 + (0, 0, GRAVITY)
        heading = self.side + math.pi + CIRCLE_RATE * time + NOSE_SWING * math.sin(time / 3)
        up = thrust / np.linalg.norm(thrust)
        cos, sin = math.cos(heading), math.sin(heading)
        forward = np.array([cos, sin, -(cos * up[0] + sin * up[1]) / up[2]])
        forward /= np.linalg.norm(forward)
        return BodyPose(position, np.column_stack([forward, np.cross(up, forward), up]))

    def _position(self, time: float) -> np.ndarray:
        centre = sum(self.route.at(time + step).position for step in (-SMOOTHING, 0, SMOOTHING)) / 3
        distance = NEAR + (FAR - NEAR) * math.sin(math.pi * time / self.period) ** 2
        side = self.side + CIRCLE_RATE * time
        return centre + np.array([distance * math.cos(side), distance * math.sin(side), HEIGHT + math.sin(time / 4)])


class Sensors:
    """Most of each error is fixed for a flight, and the rest drifts. `scale` 0 gives true readings."""

    def __init__(self, seed: int, scale: float = 1.0) -> None:
        self._random, self._scale = np.random.default_rng([seed, 1]), scale
        self._fixed, self._phases = self._random.normal(size=7), self._random.uniform(0, math.tau, (2, 7))

    def pose(self, time: float, true: BodyPose) -> tuple[list[float], Quaternion]:
        errors = self.biases(time)
        turn = Attitude(errors[3] + self.noise(ATTITUDE_NOISE), 0).matrix()
        return (true.position + errors[:3]).tolist(), rotation_quaternion(turn @ true.rotation)

    def tilt_bias(self, time: float) -> Attitude:
        return Attitude(0, *self.biases(time)[4:6].tolist())

    def biases(self, time: float) -> np.ndarray:
        drift = np.sin(math.tau * time / DRIFT_PERIODS + self._phases).sum(axis=0)  # its variance is 1
        return self._scale * BIASES * (math.sqrt(0.8) * self._fixed + math.sqrt(0.2) * drift)

    def noise(self, size: float) -> float:
        return self._random.normal(0, size * self._scale)


class AerialWorld:
    """The simulated gimbal's world, from the aircraft.

    Attitudes are as the gimbal reports them, and the camera is off by the sensors' errors.
    """

    def __init__(self, scenario: Scenario, speed: float = 10.0, realistic: bool = False) -> None:
        self.scenario, self.sensors = scenario, Sensors(scenario.seed, scale=float(realistic))
        self.aircraft = Aircraft(Route(speed))
        self._view = Landscape(self.aircraft.route, self.scenario.size, self.scenario.fov)
        self.lens = self._view.lens

    def picture(self, time: float, attitude: Attitude) -> np.ndarray:
        return self._view.picture(time, self._camera(time, attitude))

    def box(self, time: float, attitude: Attitude) -> Box:
        return self._view.box(time, self._camera(time, attitude))

    def _camera(self, time: float, attitude: Attitude) -> BodyPose:
        return MOUNT.camera(self.aircraft.pose(time), Attitude(*np.subtract(attitude, self.sensors.tilt_bias(time))))
