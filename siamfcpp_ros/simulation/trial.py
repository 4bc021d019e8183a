"""The whole loop in simulated time: camera, tracker, controller and gimbal."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from siamfcpp_ros.control.follower import FollowerSettings, follow
from siamfcpp_ros.control.pointing import Pointing
from siamfcpp_ros.control.prediction import Observation, Predictor, PredictorSettings
from siamfcpp_ros.estimate import Estimate, State
from siamfcpp_ros.geometry.attitude import STILL, Attitude, Rates
from siamfcpp_ros.geometry.lens import angles
from siamfcpp_ros.simulation.gimbal import HOME, Gimbal, World
from siamfcpp_ros.tracking.tracker import Tracker

STEP = 1 / 300
COMMAND_STEPS = 6  # 50 Hz, the follower's default
REPORT_DELAY = 0.02  # of the gimbal's attitude

Eye = Callable[[float, Attitude], Estimate]


class Controller(Protocol):
    def see(self, observation: Observation) -> None: ...
    def reported(self, time: float, attitude: Attitude) -> None: ...
    def rates(self, now: float) -> Rates: ...


class Following:
    """The follower node's parts, joined as it joins them."""

    def __init__(self, settings: FollowerSettings | None = None) -> None:
        self._settings = settings or FollowerSettings()
        self.predictor = Predictor(Pointing(), PredictorSettings())

    def see(self, observation: Observation) -> None:
        self.predictor.see(observation)

    def reported(self, time: float, attitude: Attitude) -> None:
        self.predictor.pointing.reported(time, attitude)

    def rates(self, now: float) -> Rates:
        target, pointing = self.predictor.predict(now), self.predictor.pointing
        rates = follow(target, pointing.at_rest(now), self._settings) if target else STILL
        pointing.commanded(now, rates)
        return rates


@dataclass(frozen=True)
class Trial:
    """One row for each frame, at its exposure."""

    bearings: np.ndarray  # the target's true azimuth and elevation
    attitudes: np.ndarray
    states: list[State]
    in_view: bool  # the whole target, in every frame

    @property
    def errors(self) -> np.ndarray:
        return pointing_errors(self.bearings)

    @property
    def rms(self) -> float:
        return float(np.sqrt(np.mean(self.errors**2)))


def pointing_errors(bearings: np.ndarray) -> np.ndarray:
    """The angle between the optical axis and the target, in degrees."""
    return np.degrees(np.arccos(np.cos(bearings).prod(axis=-1)))


def true_boxes(world: World, noise: float = 1.0) -> Eye:
    """Stands in for the tracker: the true box, off by `noise` pixels."""
    random = np.random.default_rng(world.scenario.seed)

    def look(time: float, attitude: Attitude) -> Estimate:
        box, (right, down) = world.box(time, attitude), random.normal(0, noise, 2).tolist()
        return Estimate(State.TRACKING, box._replace(x=box.x + right, y=box.y + down))

    return look


def tracked_boxes(world: World, tracker: Tracker) -> Eye:
    tracker.init(world.picture(0, HOME), world.box(0, HOME), -1 / world.scenario.fps)
    return lambda time, attitude: tracker.update(world.picture(time, attitude), time)


def fly(world: World, eye: Eye, controller: Controller, seconds: float, report_hz: float = 50) -> Trial:
    """`report_hz` is how often the gimbal reports its attitude, or 0 for never."""
    scenario, gimbal = world.scenario, Gimbal(world.scenario)
    observations: deque[Observation] = deque()
    reports: deque[tuple[float, Attitude]] = deque()
    bearings, attitudes, states, in_view = [], [], [], True
    for step in range(round(seconds / STEP)):
        now = step * STEP
        if report_hz and step % round(1 / report_hz / STEP) == 0:
            reports.append((now, gimbal.attitude))
        if step % round(1 / scenario.fps / STEP) == 0:
            estimate, box = eye(now, gimbal.attitude), world.box(now, gimbal.attitude)
            observations.append(Observation(now, estimate.state, 1, *angles(world.lens.ray(*estimate.box.centre))))
            bearings.append(world.bearing(now, gimbal.attitude))
            attitudes.append(gimbal.attitude)
            states.append(estimate.state)
            width, height = scenario.size
            in_view &= min(box.x, box.y, width - box.x - box.width, height - box.y - box.height) >= 0
        while reports and _has_arrived(reports[0][0] + REPORT_DELAY, now):
            controller.reported(*reports.popleft())
        while observations and _has_arrived(observations[0].stamp + scenario.latency, now):
            controller.see(observations.popleft())
        if step % COMMAND_STEPS == 0:
            gimbal.command = controller.rates(now)
        gimbal.advance(STEP)
    return Trial(np.array(bearings), np.array(attitudes), states, in_view)


def _has_arrived(due: float, now: float) -> bool:
    return due <= now or math.isclose(due, now)
