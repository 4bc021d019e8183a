"""A flight with the locator in simulated time, scored against the truth."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from siamfcpp_ros.camera.lens import Lens, angles
from siamfcpp_ros.estimate import NO_BOX, Box, State
from siamfcpp_ros.geometry.attitude import Attitude, Quaternion, bearing
from siamfcpp_ros.geometry.ground import CHI_SQUARE_95, BodyPose
from siamfcpp_ros.locating.footing import angular_size
from siamfcpp_ros.locating.locator import Bearing, Location, Locator, LocatorSettings
from siamfcpp_ros.simulation.aircraft import ATTITUDE_NOISE, MOUNT, Aircraft, Sensors
from siamfcpp_ros.simulation.landscape import Landscape, Route
from siamfcpp_ros.tracking.tracker import Tracker

FPS = 30
TIME_NOISE = 0.005  # of each frame's stamp
SETTLING = 1.0  # seconds that a new filter is given to find the velocity

Observer = Callable[[float, BodyPose], Box]  # the box in the frame of that time and camera; NaN unless tracking


class FilmedFrame(NamedTuple):
    time: float
    vehicle: BodyPose
    gimbal: Attitude
    box: Box


class Misses(NamedTuple):
    """One row for each location. The velocity's figures are NaN while the filter settles."""

    metres: np.ndarray
    share_of_range: np.ndarray
    velocity: np.ndarray  # the length of the difference
    speed: np.ndarray
    in_ellipse: np.ndarray
    in_velocity_ellipse: np.ndarray


def reported(sensors: Sensors, time: float, true: Attitude) -> Quaternion:
    """What the gimbal says of its attitude."""
    errors = zip(true, sensors.tilt_bias(time), strict=True)
    return Attitude(*(angle + bias + sensors.noise(ATTITUDE_NOISE) for angle, bias in errors)).quaternion()


def noisy_boxes(view: Landscape, seed: int, noise: float = 0.7) -> Observer:
    """Stands in for the tracker: each edge of the true box is off by `noise` pixels."""
    random = np.random.default_rng(seed)

    def look(time: float, camera: BodyPose) -> Box:
        left, top, right, bottom = random.normal(0, noise, 4).tolist()
        x, y, width, height = view.box(time, camera)
        return Box(x + left, y + top, max(width + right - left, 1), max(height + bottom - top, 1))

    return look


def tracker_boxes(view: Landscape, tracker: Tracker) -> Observer:
    def look(time: float, camera: BodyPose) -> Box:
        picture = view.picture(time, camera)
        estimate = tracker.update(picture, time) if time else tracker.init(picture, view.box(time, camera), time)
        return estimate.box if estimate.state is State.TRACKING else NO_BOX

    return look


def aim(aircraft: Aircraft, time: float) -> Attitude:
    """The attitude of a gimbal that follows the vehicle, a degree or two off."""
    level = MOUNT.camera(aircraft.pose(time), Attitude(0, 0))
    towards = bearing(level.rotation.T @ (aircraft.route.at(time).position - level.position))
    return Attitude(*(towards + np.radians(1.5) * np.sin(np.array([1.1, 1.7]) * time)).tolist())


def film(aircraft: Aircraft, observer: Observer, seconds: float) -> list[FilmedFrame]:
    filmed = []
    for time in (np.arange(round(seconds * FPS)) / FPS).tolist():
        vehicle, gimbal = aircraft.pose(time), aim(aircraft, time)
        filmed.append(FilmedFrame(time, vehicle, gimbal, observer(time, MOUNT.camera(vehicle, gimbal))))
    return filmed


def survey(filmed: Sequence[FilmedFrame], route: Route, lens: Lens, sensors: Sensors) -> Misses:
    """Runs a locator with default settings. The pose comes with every frame, and the gimbal's with every third."""
    locator, rows = Locator(LocatorSettings(MOUNT)), []
    locator.delay_known = True
    for index, (time, vehicle, gimbal, box) in enumerate(filmed):
        locator.add_pose(time, *sensors.pose(time, vehicle))
        if index % 3 == 0:
            locator.add_attitude(time, reported(sensors, time, gimbal))
        if np.isfinite(box.x):
            stamp = time + float(sensors.biases(time)[6]) + sensors.noise(TIME_NOISE)
            locator.see(Bearing(stamp, *angles(lens.ray(*box.centre)), angular_size(lens, box), vehicle))
        else:
            locator.miss("the target is not seen")
        for found in locator.locations():
            rows.append(_miss(route, filmed[0].time, found))
    return Misses(*np.reshape(rows, (-1, len(Misses._fields))).T)


def _miss(route: Route, started: float, found: Location) -> tuple[float, ...]:
    """A row of `Misses`."""
    (time, *_), position, velocity, covariance, velocity_covariance, *_ = found
    true = route.at(time)
    off, faster = (position - true.position)[:2], (velocity - true.velocity)[:2]
    metres, settled = math.hypot(*off), 1 if time - started >= SETTLING else np.nan
    return (
        metres,
        metres / math.dist(true.position, found.bearing.tag.position),
        settled * np.linalg.norm(faster),
        settled * abs(np.linalg.norm(velocity) - np.linalg.norm(true.velocity)),
        off @ np.linalg.solve(covariance[:2, :2], off) <= CHI_SQUARE_95,
        settled * (faster @ np.linalg.solve(velocity_covariance[:2, :2], faster) <= CHI_SQUARE_95),
    )
