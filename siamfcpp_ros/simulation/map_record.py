"""What a simulated flight with the locator leaves behind: a video, and a map of the true and the estimated path."""

import math
from pathlib import Path

import numpy as np

from siamfcpp_ros.bags.map import draw_paths
from siamfcpp_ros.bags.travel import Line
from siamfcpp_ros.estimate import Estimate
from siamfcpp_ros.geometry.attitude import Attitude
from siamfcpp_ros.imaging.video import VideoWriter
from siamfcpp_ros.simulation.aircraft import AerialWorld

VIDEO, MAP = "map.mp4", "map.png"


class MapRecord:
    def __init__(self, world: AerialWorld, folder: Path) -> None:
        self._aircraft, self._folder = world.aircraft, folder
        self._video = VideoWriter(folder / VIDEO, world.scenario.fps)
        self._times: list[float] = []  # of the frames
        self._located: list[tuple[float, np.ndarray, np.ndarray]] = []
        self._misses: list[tuple[float, float, float]] = []  # in metres, as a share of the range, and in speed

    def add(self, time: float, attitude: Attitude, picture: np.ndarray, estimate: Estimate) -> None:
        self._times.append(time)
        self._video.write(picture, estimate)

    def add_location(self, time: float, position: np.ndarray, speed: float, covariance: np.ndarray) -> None:
        true = self._aircraft.route.at(time)
        off = math.dist(position[:2], true.position[:2])
        reach = math.dist(true.position, self._aircraft.pose(time).position)
        self._located.append((time, position, covariance[:2, :2]))
        self._misses.append((off, off / reach, abs(speed - math.hypot(*true.velocity))))

    def finish(self) -> str:
        """Returns a summary."""
        self._video.close()
        if not self._located or not self._times:
            return "The target was never located."
        times = np.array(self._times)
        flown = np.array([self._aircraft.pose(time).position for time in times])
        lines = [
            Line(None, times, flown, np.zeros((len(times), 2, 2))),
            Line(1, *map(np.array, zip(*self._located, strict=True))),
        ]
        figure, axes = draw_paths(lines, "The target's true and estimated path")
        axes.lines[1].set_label("target, estimated")
        driven = np.array([self._aircraft.route.at(time).position[:2] for time in times])
        axes.plot(*driven.T, color="black", linestyle="--", linewidth=1, label="target, true")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
        figure.savefig(self._folder / MAP, dpi=110)
        metres, share, speed = np.median(self._misses, axis=0)
        return (
            f"Located in {len(self._located)} of {len(times)} frames. Median error: {metres:.2f} m, "
            f"which is {share:.1%} of the range, and {speed:.2f} m/s in speed.\n"
            f"Map: {self._folder / MAP}\nVideo: {self._folder / VIDEO}"
        )
