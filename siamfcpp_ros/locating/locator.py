"""Joins each bearing with the aircraft's pose and the gimbal's attitude at its exposure, and meets the ground.

Times are seconds on any one clock, and only stamps are compared, so a bag may be played at any speed.
"""

import contextlib
import functools
import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from siamfcpp_ros.geometry.attitude import Attitude, direction, rotation_matrix
from siamfcpp_ros.geometry.ground import UP, BodyPose, Mount, along_ray, meet_ground
from siamfcpp_ros.geometry.series import PoseHistory
from siamfcpp_ros.locating import terrain
from siamfcpp_ros.locating.filter import GroundFilter, GroundSighting, JitterMeter
from siamfcpp_ros.locating.footing import foot_ray, upright_size
from siamfcpp_ros.locating.terrain import BOX, HOME, LASER, PARALLAX, RANGE_FINDER, Level
from siamfcpp_ros.locating.witnesses import Witnesses
from siamfcpp_ros.settings import angle, setting

LEAST_HEIGHT = 0.3  # metres from the ground up to the camera
LONGEST_UNSEEN = 1.5  # seconds after which the filter starts again
LONGEST_JUMP = 0.3  # seconds for which sightings must disagree with the filter before they replace it
RATE_TIME = 0.1  # the least seconds over which the camera's motion is taken
UNKNOWN_DELAY = 0.2  # seconds: the standard deviation of a delay that is neither stated nor learnt
BOX_ERROR = 0.05  # how far the middle of a box stays off the object's, as a share of its size
NEAR_TARGET = 0.15  # of the range: ground that was measured this near rises and falls with the target
NOTABLE = 0.15  # of the camera's height: a dispute that leaves a smaller error is not reported
DOUBTS = {BOX: "box size disputes the range", PARALLAX: "parallax disputes the range"}
DISAGREEMENT, CARRIED = "ground heights disagree", "target moves with aircraft"
NO_TARGET, NO_POSE = "there is no target", "there is no vehicle/odometry"
NO_ATTITUDE = "there is no gimbal/attitude; for a camera without a gimbal, set fixed_camera"


@dataclass(frozen=True)
class LocatorSettings:
    """The errors are standard deviations."""

    mount: Mount = Mount()  # noqa: RUF009  (a tuple)
    fixed_camera: bool = setting(False, "There is no gimbal.")
    min_depression: float = angle(7.0, "Degrees below the horizon.", 1, 89)
    pose_timeout: float = setting(0.6, "The longest gap in the pose, seconds.", 0.02, 5)
    tilt_error: float = angle(1.0, "Of pitch and roll, degrees.", 0, 30)
    heading_error: float = angle(4.0, "Of the camera's yaw, degrees.", 0, 45)
    position_error: float = setting(1.0, "Of the aircraft on each axis, metres.", 0, 100)
    height_error: float = setting(1.5, "Of the height above the ground, metres.", 0, 100)
    time_error: float = setting(0.03, "Of the time of exposure, seconds.", 0, 2)
    ground_slope: float = angle(1.0, "The ground's usual slope, degrees.", 0, 45)
    target_acceleration: float = setting(2.0, "The target's usual, m/s².", 0.05, 50)


class Bearing(NamedTuple):
    """The target in one frame."""

    time: float  # of the exposure
    azimuth: float
    elevation: float
    size: tuple[float, float] = (math.nan, math.nan)  # the box's width and height, in radians
    tag: Any = None  # the caller's own, which comes back with the location
    tells_size: bool = True


class Location(NamedTuple):
    """East, north and up, in the odometry's frame."""

    bearing: Bearing
    position: np.ndarray
    velocity: np.ndarray
    covariance: np.ndarray
    velocity_covariance: np.ndarray
    vehicle: BodyPose
    camera: BodyPose
    ground: str  # the source of the ground's height


class Unlocated(Exception):
    """Says why a bearing gives no place."""


class Locator:
    """Feed it in any order, and call `locations` after each input: a bearing waits for the pose that follows it."""

    def __init__(self, settings: LocatorSettings, ground_height: float = 0.0) -> None:
        self.settings, self.ground_height = settings, ground_height
        self.home: Sequence[float] | None = None  # where the aircraft took off; `ground_height` counts from it
        self.delay_known = False  # the bearings' times are those of the exposure, to within `time_error`
        self.reason = NO_TARGET  # why the last frame gave no location; empty if it gave one
        self.poses, self._attitudes = PoseHistory(settings.pose_timeout, 7), PoseHistory(settings.pose_timeout, 4)
        self._reported_errors: Sequence[float] = (0.0, 0.0, 0.0, 0.0)
        self._terrain = terrain.Terrain(math.tan(settings.ground_slope))
        self._ranges = {RANGE_FINDER: terrain.RangeFinder(), LASER: terrain.RangeFinder()}
        self._waiting: deque[Bearing] = deque(maxlen=256)
        self._jumped_at, self._witnessed_home = math.inf, ground_height
        self._new_witnesses = functools.partial(Witnesses, settings.tilt_error, settings.heading_error)
        self.forget()

    def add_pose(
        self, time: float, position: Sequence[float], quaternion: Sequence[float], variances: Sequence[float] = ()
    ) -> None:
        """`variances` are those of x, y, z, roll, pitch and yaw. They count where they exceed the settings."""
        self.poses.add(time, (*quaternion, *position))
        x, y, z, roll, pitch, yaw = (math.sqrt(each) if 0 < each < math.inf else 0.0 for each in variances or [0] * 6)
        self._reported_errors = max(x, y), z, max(roll, pitch), yaw

    def add_attitude(self, time: float, quaternion: Sequence[float]) -> None:
        self._attitudes.add(time, quaternion)

    def add_range(self, source: str, time: float, distance: float) -> None:
        """`source` is RANGE_FINDER, along the airframe's down axis, or LASER, along the optical axis."""
        self._ranges[source].add(time, distance)

    def add_terrain(self, time: float, position: Sequence[float]) -> None:
        self._terrain.add(terrain.TERRAIN, time, np.array(position))

    def see(self, bearing: Bearing) -> None:
        self._waiting.append(bearing)

    def miss(self, reason: str) -> None:
        """A frame that shows no target."""
        self._waiting.clear()
        self.reason = reason

    def forget(self) -> None:
        """Another target has been chosen."""
        self._waiting.clear()
        self.doubt = ""  # what disputes the last frame's place, in a few words for the pilot
        self._filter: GroundFilter | None = None
        self._chosen_at: np.ndarray | None = None  # east and north
        self._jitter, self._witnesses = JitterMeter(), self._new_witnesses()

    def locations(self) -> Iterator[Location]:
        while self._waiting and not self._must_wait():
            try:
                location = self._locate(self._waiting.popleft())
            except Unlocated as error:
                self.reason = str(error)
            else:
                self.reason = ""
                yield location

    def _must_wait(self) -> bool:
        time = self._waiting[0].time
        streams = [self.poses] if self.settings.fixed_camera else [self.poses, self._attitudes]
        overdue = not 0 <= self._waiting[-1].time - time <= self.settings.pose_timeout
        return not overdue and any(stream.is_pending(time) for stream in streams)

    def _locate(self, bearing: Bearing) -> Location:
        vehicle, camera = self._poses_at(bearing.time)
        middle = camera.rotation @ direction(bearing.azimuth, bearing.elevation)
        size = upright_size(camera.rotation, middle, bearing.size)
        home = np.add(self.home or (0, 0, 0), self.ground_height * UP)
        if abs(home[2] - self._witnessed_home) > self.settings.height_error:  # the box was measured against the old one
            self._witnessed_home, self._witnesses, self._chosen_at = home[2], self._new_witnesses(), None
        altitude = camera.position[2] - (self._filter.last.height if self._filter else home[2])
        ray, foot_error = foot_ray(middle, size, altitude)
        if -ray[2] < math.sin(self.settings.min_depression):
            least = math.degrees(self.settings.min_depression)
            raise Unlocated(f"the target is above the horizon, or less than min_depression ({least:g}°) below it")
        self._measure_ground(bearing, camera.position[2], middle[2] - ray[2])
        level = self._checked_level(bearing.time, camera, ray, home)
        sweep = self._sweep(bearing.time, camera, ray, level)
        motion = self._follow(_sighting(bearing.time, camera, ray, foot_error, sweep, level))
        whole = size if bearing.tells_size else (math.nan, math.nan)
        self._witnesses.see(np.hstack([bearing.time, camera.position, ray, ray @ vehicle.rotation, whole]), level)
        biases = self._biases(level, bearing, motion.last.point, camera.position[2] - level.height)
        estimate = motion.estimate(biases, math.tan(self.settings.ground_slope))
        return Location(bearing, *estimate, vehicle, camera, level.source)

    def _checked_level(self, time: float, camera: BodyPose, ray: np.ndarray, home: np.ndarray) -> Level:
        """The ground at the target, with an error that covers whatever disputes it."""
        height_error = max(self.settings.height_error, self._reported_errors[1])
        levels = self._terrain.levels(time, camera.position, ray, home, height_error)
        level, rival = terrain.weigh(levels, self._witnesses.levels)
        height = camera.position[2] - level.height
        self.doubt = DOUBTS.get(rival.source, DISAGREEMENT) if rival and level.error > NOTABLE * height else ""
        if height < LEAST_HEIGHT:
            raise Unlocated(f"the camera is not above the ground that {level.source} gives")
        if rival in levels and level.error > height:
            raise Unlocated(f"{level.source} and {rival.source} disagree about the ground's height")
        if self._witnesses.carried.is_carried:
            self.doubt = CARRIED
            return level._replace(error=math.hypot(level.error, height))
        return level

    def _poses_at(self, time: float) -> tuple[BodyPose, BodyPose]:
        """The vehicle's and the camera's."""
        sample = _looked_up(self.poses, time, "vehicle/odometry", NO_POSE).tolist()
        vehicle, gimbal = BodyPose(np.array(sample[4:]), rotation_matrix(sample[:4])), None
        if not self.settings.fixed_camera:
            quaternion = _looked_up(self._attitudes, time, "gimbal/attitude", NO_ATTITUDE).tolist()
            gimbal = Attitude.from_matrix(rotation_matrix(quaternion))
        return vehicle, self.settings.mount.camera(vehicle, gimbal)

    def _measure_ground(self, bearing: Bearing, height: float, drop: float) -> None:
        """Turns each range finder's newest reading before the frame into a point of the ground.

        `height` is the camera's z, and `drop` how far the target's foot lies below its middle for each metre of range.
        """
        for source, range_finder in self._ranges.items():
            if (reading := range_finder.newest(bearing.time, height)) is None:
                continue
            time, distance = reading
            try:
                vehicle, camera = self._poses_at(time)
            except Unlocated:
                continue
            if source == RANGE_FINDER:
                point = vehicle.position - distance * vehicle.rotation[:, 2]
            else:
                point = camera.position + distance * camera.rotation[:, 0]
                if abs(bearing.azimuth) < bearing.size[0] / 2 and abs(bearing.elevation) < bearing.size[1] / 2:
                    point[2] -= distance * drop  # the beam is on the target itself
            self._terrain.add(source, time, point)

    def _follow(self, sighting: GroundSighting) -> GroundFilter:
        seconds = sighting.time - self._filter.last.time if self._filter else math.inf
        if -LONGEST_UNSEEN < seconds < 1e-4:
            raise Unlocated("the frames' stamps do not advance")
        if seconds < 0:
            self._jitter = JitterMeter()
        jitter = self._jitter.measure(sighting)
        if self._filter is None or abs(seconds) >= LONGEST_UNSEEN:
            self._filter = GroundFilter(sighting, self.settings.target_acceleration, jitter)
        elif not self._filter.correct(sighting, jitter):
            self._jumped_at = min(self._jumped_at, sighting.time)
            if sighting.time - self._jumped_at < LONGEST_JUMP:
                raise Unlocated("the box or the pose has jumped")
            self._filter = GroundFilter(sighting, self.settings.target_acceleration, jitter)
        self._jumped_at = math.inf
        return self._filter

    def _biases(self, level: Level, bearing: Bearing, point: np.ndarray, height: float) -> np.ndarray:
        """Standard deviations, in the order of `_sighting`'s effects."""
        settings, (position, _, tilt, heading) = self.settings, self._reported_errors
        self._chosen_at = chosen = point if self._chosen_at is None else self._chosen_at
        from_home = math.dist(chosen, self.home[:2]) if self.home else 0.0
        relief = self._terrain.relief(from_home, math.dist(chosen, point), height, settings.height_error)
        ground = math.hypot(level.error, relief if level.source == HOME else 0)
        # Ground that may be lower puts the target further along its ray, where a wrong angle is more metres.
        further = 1 + max(ground - settings.height_error, 0) / height
        position = max(settings.position_error, position)
        box = BOX_ERROR * max(bearing.size) if math.isfinite(sum(bearing.size)) else 0
        heading = max(settings.heading_error, heading, self._witnesses.parallax.heading_error)
        tilt, heading = (further * math.hypot(each, box) for each in (max(settings.tilt_error, tilt), heading))
        return np.array([ground, position, position, tilt, tilt, heading, 1, self._time_error()])

    def _time_error(self) -> float:
        return max(self.settings.time_error, 0 if self.delay_known else UNKNOWN_DELAY)

    def _sweep(self, time: float, camera: BodyPose, ray: np.ndarray, level: Level) -> np.ndarray:
        """The velocity of the point at the target's pixel and range, which makes a wrong time a wrong place."""
        for seconds in max(1.5 * self._time_error(), RATE_TIME), RATE_TIME:
            with contextlib.suppress(Unlocated):
                _, earlier = self._poses_at(time - seconds)
                reach = (level.height - camera.position[2]) / ray[2]
                turned = ray - earlier.rotation @ (camera.rotation.T @ ray)
                return (camera.position - earlier.position + reach * turned) / seconds
        return np.zeros(3)


def _sighting(
    time: float, camera: BodyPose, ray: np.ndarray, foot_error: np.ndarray, sweep: np.ndarray, level: Level
) -> GroundSighting:
    point = meet_ground(camera.position, ray, level.height)
    reach, slide = math.dist(point, camera.position), along_ray(ray)
    # A small turn about an axis moves the ray's end by axis x arm.
    x, y, z = (point - camera.position).tolist()
    turning = np.array([[0, z, -y], [-z, 0, x], [y, -x, 0]])
    yaw = math.atan2(-camera.rotation[0, 1], camera.rotation[1, 1])
    left, ahead = (-math.sin(yaw), math.cos(yaw), 0), (math.cos(yaw), math.sin(yaw), 0)
    turns = turning @ np.transpose([left, ahead, UP])
    moves = np.column_stack([-UP, (1, 0, 0), (0, 1, 0), turns, reach * foot_error, sweep])
    on_target = level.source in terrain.SURVEYS and level.distance < NEAR_TARGET * reach
    return GroundSighting(time, point[:2], level.height, on_target, reach**2 * slide @ slide.T, slide @ moves)


def _looked_up(history: PoseHistory, time: float, name: str, missing: str) -> np.ndarray:
    if not history:
        raise Unlocated(missing)
    if (sample := history.pose(time)) is None:
        if history.end < time:
            raise Unlocated(f"{name} is stale, or on a clock behind the camera's")
        raise Unlocated(f"{name} has a gap at the frame's exposure, or is on a clock ahead of the camera's")
    return sample
