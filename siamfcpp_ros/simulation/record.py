"""What a simulated flight leaves behind: a video, and a plot of the pointing error."""

from pathlib import Path

import cv2
import numpy as np

from siamfcpp_ros.estimate import Estimate, State
from siamfcpp_ros.evaluation.page import new_plot
from siamfcpp_ros.geometry.attitude import Attitude, off_axis
from siamfcpp_ros.imaging.drawing import STATE_COLOURS
from siamfcpp_ros.imaging.video import VideoWriter
from siamfcpp_ros.simulation.gimbal import HOME, World
from siamfcpp_ros.simulation.rig import SETTLED

VIDEO, PLOT = "gimbal.mp4", "pointing_error.png"


class FlightRecord:
    def __init__(self, world: World, folder: Path) -> None:
        self._world, self._folder = world, folder
        self._video = VideoWriter(folder / VIDEO, world.scenario.fps)
        self._rows: list[tuple[float, float, float, State]] = []

    def add(self, time: float, attitude: Attitude, picture: np.ndarray, estimate: Estimate) -> None:
        """Draws on `picture`."""
        bearings = np.array([self._world.bearing(time, each) for each in (attitude, HOME)])
        error, unmoved = np.degrees(off_axis(bearings))
        self._rows.append((time, error, unmoved, estimate.state))
        (width, height), white = self._world.scenario.size, (255, 255, 255)
        cv2.drawMarker(picture, (width // 2, height // 2), white, cv2.MARKER_CROSS, 18)
        text = f"{time:4.1f} s   error {error:.1f} deg"
        cv2.putText(picture, text, (8, height - 10), cv2.FONT_HERSHEY_SIMPLEX, 0.55, white, 1, cv2.LINE_AA)
        self._video.write(picture, estimate)

    def finish(self) -> str:
        """Returns a summary."""
        self._video.close()
        if not self._rows:
            return "Nothing was tracked."
        times, errors, unmoved, states = np.array(self._rows).T
        figure, axes = new_plot("Pointing error", "seconds", "degrees from the optical axis", (9, 4))
        axes.plot(times, unmoved, color="0.6", linestyle="--", label="had the gimbal stood still")
        axes.plot(times, errors, label="following")
        for state in State.COASTING, State.LOST:
            if (where := states == state).any():
                colour, band = np.divide(STATE_COLOURS[state][::-1], 255), axes.get_xaxis_transform()
                axes.fill_between(times, 0, 1, where=where, color=colour, alpha=0.3, transform=band, label=state.name)
        axes.set_ylim(bottom=0)
        axes.legend(loc="upper right")
        figure.savefig(self._folder / PLOT, dpi=110)
        late = errors[times >= SETTLED]
        settled = f"From {SETTLED:g} s on, the RMS was {np.sqrt(np.mean(late**2)):.2f}. " if len(late) else ""
        return (
            f"Pointing error: {np.sqrt(np.mean(errors**2)):.2f} degrees RMS, {errors.max():.2f} at worst; "
            f"{np.sqrt(np.mean(unmoved**2)):.2f} RMS had the gimbal stood still. {settled}"
            f"TRACKING in {np.sum(states == State.TRACKING)} of {len(states)} frames.\n"
            f"Video: {self._folder / VIDEO}\nPlot: {self._folder / PLOT}"
        )
