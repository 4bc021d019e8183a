"""An engine that can be opened afresh under a tracker, which keeps its target."""

from collections.abc import Callable

import numpy as np

from siamfcpp_ros.engines.base import Engine


class ReopeningEngine(Engine):
    def __init__(self, open_engine: Callable[[], Engine]) -> None:
        self._open = open_engine
        self._use(open_engine())
        super().__init__(self._engine.model)

    def reopen(self) -> None:
        """If this raises, the old engine stays."""
        old = self._engine
        self._use(self._open())
        old.close()

    def embed(self, template: np.ndarray) -> np.ndarray:
        return self._engine.embed(template)

    def search(self, crop: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        return self._engine.search(crop, kernel)

    def close(self) -> None:
        self._engine.close()

    def _use(self, engine: Engine) -> None:
        self._engine = engine
        self.name, self.precision, self.device = engine.name, engine.precision, engine.device
