"""The interface between tracking and whatever runs the network."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from siamfcpp_ros.model.folder import ModelFolder
from siamfcpp_ros.model.tracker_model import BOX_ROWS, TEMPLATE_GRAPH, Model

# Takes a graph's inputs in order, and returns its output, which is valid until its next call.
LoadedGraph = Callable[..., np.ndarray]


class Engine(ABC):
    """Runs a tracker's network. Any thread may call an engine, but only one at a time."""

    name: str
    precision = "FP32"
    device = "CPU"
    warning = ""  # why it is slower than this machine allows, and the cure

    def __init__(self, model: Model) -> None:
        self.model = model

    def __str__(self) -> str:
        return f"{self.name} ({self.precision}, {self.device})"

    @functools.cached_property
    def search_sizes(self) -> tuple[int, ...]:
        """The sides of the crops that `search` takes, narrowest first. A subclass that takes more assigns to this."""
        return (self.model.spec.search_size,)

    @abstractmethod
    def embed(self, template: np.ndarray) -> np.ndarray:
        """uint8 (T, T, 4), BGR and the box's mask -> a new float32 kernel of the model's `kernel_shape`."""

    @abstractmethod
    def search(self, crop: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        """uint8 BGR (S, S, 3) -> float32 (6, cells * cells): score, quality, and x0, y0, x1, y1 in the crop.

        The result is valid until the next call. Callers never change a kernel in place, so an engine may skip
        uploading the object that it was last given.
        """

    def look(self, crop: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        """As `search`, with each cell's identity vector in further rows where the model and the engine have one."""
        return self.search(crop, kernel)

    def close(self) -> None:  # noqa: B027
        """Releases what the garbage collector cannot."""


class Backend(ABC):
    """Runs a model's graphs by name, with one library on one device. `selection.ENGINES` lists the kinds."""

    precision = "FP32"

    def __init__(self, model: ModelFolder, name: str, threads: int) -> None:
        self.model, self.name, self.threads = model, name, threads
        self.device = f"CPU, {threads} thread{'s' * (threads > 1)}"

    @abstractmethod
    def load(self, graph: str) -> LoadedGraph:
        """Makes one of `model.graphs` ready to run."""

    def close(self) -> None:  # noqa: B027
        """Releases what the garbage collector cannot."""


class GraphEngine(Engine):
    """A model's template graph and each of its search graphs, on a backend."""

    def __init__(self, model: Model, backend: Backend) -> None:
        super().__init__(model)
        self._backend = backend
        self._template = backend.load(TEMPLATE_GRAPH)
        self._searches = {(size, size, 3): backend.load(graph) for size, graph in model.spec.search_graphs.items()}
        self.search_sizes = tuple(model.spec.search_graphs)
        self.name, self.precision, self.device = backend.name, backend.precision, backend.device

    def embed(self, template: np.ndarray) -> np.ndarray:
        size = self.model.spec.template_size
        if template.shape != (size, size, 4):
            raise ValueError(f"a template has shape {(size, size, 4)}, not {template.shape}")
        return self._template(template[None]).copy()

    def search(self, crop: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        return self.look(crop, kernel)[: BOX_ROWS.stop]

    def look(self, crop: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        graph = self._searches.get(crop.shape)
        if graph is None:
            raise ValueError(f"a search crop has shape {' or '.join(map(str, self._searches))}, not {crop.shape}")
        return graph(crop[None], kernel)

    def close(self) -> None:
        self._backend.close()
