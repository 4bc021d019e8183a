"""The interface between tracking and whatever runs the network."""

from abc import ABC, abstractmethod

import numpy as np

from siamfcpp_ros.model import Model


class Engine(ABC):
    """Any thread may call an engine, but only one at a time."""

    name: str
    precision = "FP32"
    device = "CPU"

    def __init__(self, model: Model) -> None:
        self.model = model

    def __str__(self) -> str:
        return f"{self.name} ({self.precision}, {self.device})"

    @abstractmethod
    def embed(self, template: np.ndarray) -> np.ndarray:
        """uint8 (T, T, 4), BGR and the box's mask -> a new float32 kernel of the model's `kernel_shape`."""

    @abstractmethod
    def search(self, crop: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        """uint8 BGR (S, S, 3) -> float32 (6, cells * cells): score, quality, and x0, y0, x1, y1 in the crop.

        The result is valid until the next call. Callers never change a kernel in place, so an engine may skip
        uploading the object that it was last given.
        """

    def close(self) -> None:  # noqa: B027
        """Release what the garbage collector cannot."""
