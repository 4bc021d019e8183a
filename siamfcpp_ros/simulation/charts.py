"""A simulated flight against its truth. Each chart is saved, and its summary returned."""

from pathlib import Path

import cv2
import numpy as np

from siamfcpp_ros.bags.map import Line, draw_paths
from siamfcpp_ros.estimate import State
from siamfcpp_ros.evaluation.page import new_plot
from siamfcpp_ros.geometry.attitude import off_axis
from siamfcpp_ros.imaging.drawing import STATE_COLOURS
from siamfcpp_ros.simulation.aircraft import AerialWorld
from siamfcpp_ros.simulation.gimbal import HOME, World
from siamfcpp_ros.simulation.rig import SETTLED, Exposure

Located = tuple[float, tuple[float, float], np.ndarray, float]  # a time, a place, its covariance and a speed


def draw_error(picture: np.ndarray, world: World, frame: Exposure) -> None:
    (width, height), white = world.scenario.size, (255, 255, 255)
    text = f"{frame.time:4.1f} s   error {np.degrees(off_axis(world.bearing(frame.time, frame.attitude))):.1f} deg"
    cv2.drawMarker(picture, (width // 2, height // 2), white, cv2.MARKER_CROSS, 18)
    cv2.putText(picture, text, (8, height - 10), cv2.FONT_HERSHEY_SIMPLEX, 0.55, white, 1, cv2.LINE_AA)


def chart_pointing(world: World, tracked: list[tuple[Exposure, State]], path: Path) -> str:
    times, states = np.array([(frame.time, state) for frame, state in tracked]).T
    errors = np.degrees(off_axis(np.array([world.bearing(frame.time, frame.attitude) for frame, _ in tracked])))
    unmoved = np.degrees(off_axis(np.array([world.bearing(time, HOME) for time in times])))
    figure, axes = new_plot("Pointing error", "seconds", "degrees from the optical axis", (9, 4))
    axes.plot(times, unmoved, color="0.6", linestyle="--", label="had the gimbal stood still")
    axes.plot(times, errors, label="following")
    for state in State.COASTING, State.LOST:
        if (where := states == state).any():
            colour, band = np.divide(STATE_COLOURS[state][::-1], 255), axes.get_xaxis_transform()
            axes.fill_between(times, 0, 1, where=where, color=colour, alpha=0.3, transform=band, label=state.name)
    axes.set_ylim(bottom=0)
    axes.legend(loc="upper right")
    figure.savefig(path, dpi=110)
    late = errors[times >= SETTLED]
    settled = f"From {SETTLED:g} s on, the RMS was {np.sqrt(np.mean(late**2)):.2f}. " if len(late) else ""
    return (
        f"Pointing error: {np.sqrt(np.mean(errors**2)):.2f} degrees RMS, {errors.max():.2f} at worst; "
        f"{np.sqrt(np.mean(unmoved**2)):.2f} RMS had the gimbal stood still. {settled}"
        f"TRACKING in {np.sum(states == State.TRACKING)} of {len(states)} frames.\nPlot: {path}"
    )


def chart_map(world: AerialWorld, frames: list[float], located: list[Located], path: Path) -> str:
    """`frames` are the times of all the frames."""
    if not located or not frames:
        return "The target was never located."
    times, places, covariances, speeds = map(np.array, zip(*located, strict=True))
    driven, velocities, _ = map(np.array, zip(*map(world.aircraft.route.at, times), strict=True))
    flown, then = (np.array([world.aircraft.pose(time).position for time in each]) for each in (frames, times))
    lines = [Line(None, np.array(frames), flown, np.zeros((len(frames), 2, 2))), Line(1, times, places, covariances)]
    figure, axes = draw_paths(lines, "The target's true and estimated path")
    axes.lines[1].set_label("target, estimated")
    route = np.array([world.aircraft.route.at(time).position[:2] for time in frames])
    axes.plot(*route.T, color="black", linestyle="--", linewidth=1, label="target, true")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    figure.savefig(path, dpi=110)
    metres = np.linalg.norm(places - driven[:, :2], axis=1)
    return (
        f"Located in {len(times)} of {len(frames)} frames. Median error: {np.median(metres):.2f} m, "
        f"which is {np.median(metres / np.linalg.norm(driven - then, axis=1)):.1%} of the range, and "
        f"{np.median(np.abs(speeds - np.linalg.norm(velocities, axis=1))):.2f} m/s in speed.\nMap: {path}"
    )
