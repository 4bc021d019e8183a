"""The real tracker node, with an engine that misbehaves as the file named by $ENGINE_SCRIPT says."""

import os
import time
from pathlib import Path

import numpy as np

from siamfcpp_ros.engines import selection
from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.engines.selection import open_engine
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.nodes.common.running import run
from siamfcpp_ros.nodes.tracker import node

SLOW = 0.05


def script():
    return Path(os.environ["ENGINE_SCRIPT"]).read_text()


class ScriptedEngine(Engine):
    name = "scripted"

    def __init__(self, model, name, threads):
        super().__init__(model)
        while script().endswith("build"):
            time.sleep(0.05)
        if script() == "missing":
            raise UserError("there is no such engine")
        selection.has_nvidia_gpu = lambda: script() == "idle gpu"
        self._real = open_engine(model, name, threads)
        self.warning = self._real.warning
        self._opened_broken = script() == "break"
        self._cells = None

    def embed(self, template):
        self._misbehave()
        return self._real.embed(template)

    def search(self, crop, kernel):
        self._misbehave()
        if script() == "slow" and self._cells is not None:  # one search a frame, with no work to share a core with
            time.sleep(SLOW)
            return self._cells
        self._cells = self._real.search(crop, kernel).copy()
        return self._cells * np.nan if script() == "nan" else self._cells

    def _misbehave(self):
        while script() == "hang":
            time.sleep(0.05)
        if script().startswith("throw") or (script() == "break" and not self._opened_broken):
            raise RuntimeError("the device fell off the bus")


if __name__ == "__main__":
    node.open_engine = ScriptedEngine
    run(node.TrackerNode, publishes_images=True)
