"""The simulated target's paths, as angles across and up from where it starts."""

import math

import numpy as np

PATHS = ("weave", "circle", "zigzag", "wander", "stop-and-go", "random-walk")
SPEED_UP_TIME = 1.0  # seconds in which the target gets going
PERIOD, STEP = 100, 0.01  # seconds after which a path repeats, and between its points
TIMES = np.arange(0, PERIOD + STEP / 2, STEP)
BRAKING_TIME = 0.6


class TargetPath:
    def __init__(self, name: str, speed: float, random: np.random.Generator) -> None:
        """`speed` is the highest in the first twenty seconds, which every run sees."""
        points = _stop_and_go(random) if name == "stop-and-go" else _summed(*_waves(name, random))
        fastest = np.hypot(*np.diff(points[:, TIMES <= 20 - SPEED_UP_TIME])).max() / STEP
        self._points = (points - points[:, :1]) * speed / fastest

    def at(self, time: float) -> tuple[float, float]:
        """The azimuth and the elevation."""
        driven = max(time, 0) + SPEED_UP_TIME * math.expm1(-max(time, 0) / SPEED_UP_TIME)
        azimuth, elevation = (float(np.interp(driven % PERIOD, TIMES, axis)) for axis in self._points)
        return azimuth, elevation


def _waves(name: str, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The frequencies, the shares of the speed and the phases, each with a row for either axis."""
    phases = random.uniform(0, math.tau, (2, 2))
    if name == "weave":
        return np.array([[0.17, 0.41], [0.23, 0.53]]), np.array([[1.0, 0.45], [0.45, 0.2]]), phases
    if name == "circle":  # always at full speed
        return np.full((2, 1), 0.2), np.ones((2, 1)), phases[0, 0] + np.array([[0], [math.pi / 2]])
    if name == "zigzag":  # straight legs and sharp turns: the first terms of a triangle wave
        odd = np.array([1, 3, 5, 7])
        shares = np.array([[1.0], [0.4]]) * [1, -1, 1, -1] / odd * np.sinc(odd / 9)
        return np.array([[0.11], [0.07]]) * odd, shares, phases[:, :1] * odd
    if name == "wander":
        hz, shares = np.exp(random.uniform(math.log(0.07), math.log(0.6), (2, 6))).round(2), np.ones(6)
    else:  # the spectrum of a velocity that takes a random step at every moment, and forgets them in two seconds
        hz = np.tile(np.arange(3, 200) / PERIOD, (2, 1))
        shares = random.normal(size=hz.shape) / np.hypot(math.tau * hz, 0.5)
    return hz, np.array([[1.0], [0.5]]) * shares, random.uniform(0, math.tau, hz.shape)


def _summed(hz: np.ndarray, shares: np.ndarray, phases: np.ndarray) -> np.ndarray:
    return (shares / hz * np.sin(math.tau * hz * TIMES[:, None, None] + phases)).sum(axis=-1).T


def _stop_and_go(random: np.random.Generator) -> np.ndarray:
    """Straight legs between random places, all at one speed, with a rest of 1 to 3 s after each."""
    places = random.uniform(-1.5, 1.5, (PERIOD // 3, 2)) * (1, 0.5)
    places[-1] = places[0]
    legs = np.hypot(*np.diff(places, axis=0).T)
    moments = np.append(0, np.column_stack([legs, random.uniform(1, 3, len(legs))])).cumsum()
    stops, ramp = places.repeat(2, axis=0)[1:], np.arange(0, BRAKING_TIME, STEP)[:, None]
    return np.array([np.interp(TIMES - ramp, moments * PERIOD / moments[-1], axis).mean(axis=0) for axis in stops.T])
