"""The simulated target's paths, as angles from where it starts. Each is a sum of waves across, and up and down."""

import math

import numpy as np

PATHS = ("weave", "circle", "zigzag", "wander")
SPEED_UP_TIME = 1.0  # seconds in which the target gets going


class TargetPath:
    def __init__(self, name: str, speed: float, random: np.random.Generator) -> None:
        """`speed` is the highest in the first twenty seconds, which every run sees."""
        self._hz, shares, self._phases = _waves(name, random)
        self._amplitudes = shares / self._hz
        self._amplitudes *= speed * 0.01 / np.hypot(*np.diff(self.at(np.arange(0, 20, 0.01)), axis=0).T).max()

    def at(self, times: np.ndarray) -> np.ndarray:
        """The azimuth and the elevation."""
        times = np.maximum(times, 0)[..., None, None]
        driven = times + SPEED_UP_TIME * np.expm1(-times / SPEED_UP_TIME)
        return (self._amplitudes * (np.sin(math.tau * self._hz * driven + self._phases) - np.sin(self._phases))).sum(-1)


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
    hz = np.exp(random.uniform(math.log(0.07), math.log(0.6), (2, 6)))
    return hz, np.array([[1.0], [0.5]]) * np.ones(6), random.uniform(0, math.tau, hz.shape)
