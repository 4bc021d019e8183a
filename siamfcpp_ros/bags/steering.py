"""The flight report's section on the gimbal: the pointing error, the commanded rates and what the follower learnt."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from siamfcpp_ros.bags.flight import Flight
from siamfcpp_ros.bags.messages import CAMERA_ESTIMATE
from siamfcpp_ros.estimate import State
from siamfcpp_ros.evaluation import page
from siamfcpp_ros.geometry.attitude import Rates, off_axis

TWIST = "geometry_msgs/msg/TwistStamped"
SILENCE = 0.5  # seconds without a message that break a curve


class Panel(NamedTuple):
    label: str
    names: tuple[str, ...]
    rows: np.ndarray  # the time in the video, and a value for each name


def read_panels(flight: Flight) -> list[Panel]:
    """The error comes first. Panels with nothing to show are left out, and all of them if no gimbal was steered."""
    wanted = {flight.beside("gimbal/rates"): TWIST, flight.beside("track/camera_estimate"): CAMERA_ESTIMATE}
    rates, learnt = [], []
    for topic, time, message in flight.read(*(name for name in wanted if flight.topics.get(name) == wanted[name])):
        if wanted[topic] == TWIST:
            turn = Rates.from_ros_axes(message.twist.angular.y, message.twist.angular.z)
            rates.append((time, *map(math.degrees, turn)))
        else:
            learnt.append((time, message.delay, message.focal_length))
    if not rates:
        return []

    tracks, seen = flight.tracks, flight.published["state"] == State.TRACKING
    bearings = np.column_stack([tracks["azimuth"], tracks["elevation"]])
    if np.isfinite(bearings[seen]).any():
        label, errors = "error (degrees)", np.degrees([off_axis(bearings), *bearings.T])
    else:
        label, errors = "error (half images)", np.array([tracks["offset_x"], -tracks["offset_y"]])
    names = ("from the axis", "right", "up")[-len(errors) :]
    commands, estimates = np.array(rates), np.reshape(learnt, (-1, 3))
    for rows in commands, estimates:
        rows[:, 0] = flight.elapsed(rows[:, 0].astype(np.int64))
    panels = [
        Panel(label, names, np.column_stack([flight.track_times, *np.where(seen, errors, math.nan)])),
        Panel("command (degrees/s)", ("yaw, right", "pitch, up"), commands),
        Panel("learnt delay (s)", ("",), estimates[:, [0, 1]]),
        Panel("learnt focal length (px)", ("",), estimates[:, [0, 2]]),
    ]
    return [panel for panel in panels if np.isfinite(panel.rows[:, 1:]).any()]


def steering_parts(flight: Flight) -> Iterator[page.Html]:
    if not (panels := read_panels(flight)):
        return
    yield page.heading("Gimbal")
    figure = Figure(figsize=(12, 0.6 + 1.9 * len(panels)), constrained_layout=True)
    column = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    summary = []
    for axes, (label, names, rows) in zip(column, panels, strict=True):
        broken = np.insert(rows, np.flatnonzero(np.diff(rows[:, 0]) > SILENCE) + 1, math.nan, axis=0)
        for name, values, drawn in zip(names, rows[:, 1:].T, broken[:, 1:].T, strict=True):
            axes.plot(broken[:, 0], drawn, linewidth=1, label=name)
            if name and len(known := values[np.isfinite(values)]):
                summary.append((f"{label}: {name}", math.sqrt(np.mean(known**2)), np.abs(known).max()))
        axes.set(ylabel=label)
        axes.grid(alpha=0.3)
        if len(names) > 1:
            axes.legend(loc="upper right", ncol=len(names))
    column[-1].set(xlabel="seconds")
    column[-1].set_xlim(left=0)
    yield page.table(["", "RMS", "Largest"], summary)
    yield page.plot(figure, "The pointing error and the commanded rates over time")
