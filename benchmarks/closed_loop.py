"""The whole loop in simulated time: camera, tracker, controller and gimbal."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from siamfcpp_ros.camera.bearings import BearingMeter
from siamfcpp_ros.camera.frozen import Repeat, RepeatFinder
from siamfcpp_ros.camera.lens import Lens, angles, horizontal_view, shift_stretch
from siamfcpp_ros.camera.reports import LensSource
from siamfcpp_ros.control.follower import Follower, FollowerSettings
from siamfcpp_ros.control.prediction import Observation, Predictor, PredictorSettings
from siamfcpp_ros.estimate import BackgroundMotion, Estimate, State
from siamfcpp_ros.geometry.attitude import Attitude, Rates, off_axis
from siamfcpp_ros.imaging.frame import BgrFrame
from siamfcpp_ros.simulation.gimbal import World
from siamfcpp_ros.simulation.rig import Exposure, Rig
from siamfcpp_ros.tracking.tracker import Tracker

STEP = 0.01
COMMAND_STEPS = 2  # 50 Hz, the follower's default
REPORT_DELAY = 0.02  # of the gimbal's attitude and the aircraft's heading, which their stamps show
BACKGROUND_SECONDS = 0.19

BoxSource = Callable[[Exposure], tuple[Estimate, Repeat]]


class Controller(Protocol):
    def see(self, stamp: float, estimate: Estimate, repeat: Repeat, lens: Lens) -> None: ...
    def reported(self, time: float, attitude: Attitude, heading: float) -> None: ...
    def rates(self, now: float) -> Rates: ...


class Following:
    """The parts of the tracker node's bearings and of the follower node, joined as the nodes join them."""

    def __init__(self, settings: FollowerSettings | None = None, source: LensSource = LensSource.PARAMETER) -> None:
        self.predictor = Predictor(PredictorSettings())
        self.follower = Follower(self.predictor, settings or FollowerSettings())
        self.bearings, self._source = BearingMeter(), source

    def see(self, stamp: float, estimate: Estimate, repeat: Repeat, lens: Lens) -> None:
        choice = self._source, None if self._source is LensSource.NO_LENS else lens
        report, ray, _ = self.bearings.measure(stamp, 1, lens.size, estimate, repeat, choice)
        self.predictor.camera.see_picture(stamp, report)
        self.bearings.hear(stamp, self.predictor.camera.learnt())
        (x, y), state = estimate.box.centre, State.NO_CAMERA if self.bearings.freeze.frozen else estimate.state
        azimuth, elevation = angles(ray)
        self.predictor.see(Observation(stamp, state, 1, azimuth, elevation, (x - lens.centre[0], y - lens.centre[1])))

    def reported(self, time: float, attitude: Attitude, heading: float) -> None:
        self.predictor.pointing.heading.reported(time, heading)
        self.predictor.pointing.reported(time, attitude)

    def rates(self, now: float) -> Rates:
        self.predictor.pointing.advance(now)
        return self.follower.rates(self.predictor.predict(now), now)


@dataclass(frozen=True)
class Trial:
    """The truth at each command."""

    times: np.ndarray
    bearings: np.ndarray  # the target's azimuth and elevation
    attitudes: np.ndarray  # the gimbal's
    commands: np.ndarray
    visible: np.ndarray  # whether the target's centre is in the picture

    def after(self, seconds: float) -> "Trial":
        return Trial(*(values[self.times >= seconds] for values in vars(self).values()))

    @property
    def in_view(self) -> bool:
        return bool(self.visible.all())

    @property
    def errors(self) -> np.ndarray:
        """In degrees."""
        return np.degrees(off_axis(self.bearings))

    @property
    def rms(self) -> float:
        return float(np.sqrt(np.mean(self.errors**2)))


def true_boxes(world: World, noise: float = 1.0, background: bool = True) -> BoxSource:
    """Stands in for the tracker: the true box and the background's true shift, each off by `noise` pixels."""
    random = np.random.default_rng(world.scenario.seed)
    last: Exposure | None = None
    anchor: Exposure | None = None
    estimate = Estimate(State.LOST)

    def look(frame: Exposure) -> tuple[Estimate, Repeat]:
        nonlocal last, anchor, estimate
        before, last = last, frame
        if before is not None and before.time == frame.time:
            return replace(estimate, background=None), Repeat.EXACTLY
        box, errors = world.box(frame.time, frame.attitude), random.normal(0, noise, 4).tolist()
        lens, shift = world.true_lens(frame.time), None
        seconds = (frame.stamp_ns - anchor.stamp_ns) * 1e-9 if anchor else math.inf
        if seconds >= BACKGROUND_SECONDS:
            if anchor and background and world.true_lens(anchor.time) == lens:
                old, new = (world.shaken(each.time, each.attitude).matrix() for each in (anchor, frame))
                forward, left, up = (new.T @ old[:, 0]).tolist()
                scale = lens.focal[0] * shift_stretch(horizontal_view(lens.size[0], lens.focal[0]))
                x, y = (-scale * side / forward for side in (left, up))
                shift = BackgroundMotion(x + errors[2], y + errors[3], seconds)
            anchor = frame
        estimate = Estimate(State.TRACKING, box._replace(x=box.x + errors[0], y=box.y + errors[1]), background=shift)
        if not all(0 <= at < side for at, side in zip(box.centre, lens.size, strict=True)):
            estimate = Estimate(State.LOST, background=shift)
        return estimate, Repeat.NO

    return look


def tracked_boxes(world: World, tracker: Tracker) -> BoxSource:
    started, repeats = False, RepeatFinder()

    def look(frame: Exposure) -> tuple[Estimate, Repeat]:
        nonlocal started
        picture, stamp = world.picture(frame.time, frame.attitude), frame.stamp_ns * 1e-9
        if not started:
            started = True
            tracker.init(picture, world.box(frame.time, frame.attitude), stamp - 1 / world.scenario.fps)
        estimate = tracker.update(picture, stamp)
        return estimate, repeats.compare(BgrFrame(picture), estimate.box)

    return look


def fly(world: World, boxes: BoxSource, controller: Controller, seconds: float, report_hz: float = 50) -> Trial:
    """`report_hz` is how often the gimbal reports its attitude, or 0 for never."""
    rig = Rig(world.scenario)
    reports: deque[tuple[float, Attitude, float]] = deque()
    rows = []
    for step in range(round(seconds / STEP)):
        now = step * STEP
        frame = rig.step(round(now * 1e9), now)
        if report_hz and step % round(1 / report_hz / STEP) == 0:
            reports.append((now, rig.report, rig.heading))
        while reports and reports[0][0] + REPORT_DELAY < now + STEP / 2:
            controller.reported(*reports.popleft())
        if frame is not None:
            controller.see(frame.stamp_ns * 1e-9, *boxes(frame), world.lens)
        if step % COMMAND_STEPS == 0:
            rig.gimbal.command = controller.rates(now)
            truth, lens = world.bearing(now, rig.attitude), world.true_lens(now)
            visible = (np.abs(truth) < np.arctan(np.divide(lens.centre, lens.focal))).all()
            rows.append((now, truth, rig.gimbal.attitude, rig.gimbal.command, visible))
    return Trial(*map(np.array, zip(*rows, strict=True)))
