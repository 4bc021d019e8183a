"""An engine that can be replaced by a fresh one under a tracker, which keeps its target."""

import numpy as np

from siamfcpp_ros.engines.base import Engine


class ReopeningEngine(Engine):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine.model)
        self._closed = False
        self._use(engine)

    def replace(self, fresh: Engine) -> None:
        """`fresh` may have taken so long to open that it is no longer wanted."""
        if self._closed:
            fresh.close()
            return
        old = self._engine
        self._use(fresh)
        old.close()

    def embed(self, template: np.ndarray) -> np.ndarray:
        return self._engine.embed(template)

    def search(self, crop: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        return self._engine.search(crop, kernel)

    def close(self) -> None:
        self._closed = True
        self._engine.close()

    def _use(self, engine: Engine) -> None:
        self._engine = engine
        self.name, self.precision, self.device = engine.name, engine.precision, engine.device
