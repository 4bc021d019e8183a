"""torch-cuda's own code on the CPU, where stand-ins for torch's streams check the order that they would keep."""

import contextlib
import types

import numpy as np
import pytest
import torch
from engines_support import exported, light  # noqa: F401

from siamfcpp_ros.engines import selection
from siamfcpp_ros.engines.agreement import LIMITS, deviation_of
from siamfcpp_ros.engines.base import Backend, GraphEngine
from siamfcpp_ros.engines.pytorch import cuda_graph
from siamfcpp_ros.engines.pytorch.program import TorchCall, translate
from siamfcpp_ros.model.graphs import whole_graph
from siamfcpp_ros.model.tracker_model import load_model
from siamfcpp_ros.network.architectures import ARCHITECTURES
from siamfcpp_ros.synthetic import Footage
from siamfcpp_ros.tracking.click import ClickToBox


class Translated(Backend):
    precision = "FP32"

    def load(self, graph):
        steps, constants = translate(whole_graph(self.model, graph), torch.device("cpu"))
        *inputs, output = (each.name for each in self.model.graphs[graph])

        def run(*arrays):
            values = constants | dict(zip(inputs, map(torch.tensor, arrays), strict=True))
            for step in steps:
                step.run(values)
            return values[output].numpy()

        return run


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_translated_graphs_match_the_network(architecture, exported):
    model = exported(architecture)
    assert deviation_of(GraphEngine(model, Translated(model, "translated", 1))).within(LIMITS["FP32"])


class Stream:
    """Knows the tensors that are sure to be ready for the work that is put on it next."""

    def __init__(self):
        self.ready = set()

    def record_event(self):
        return set(self.ready)

    def wait_event(self, event):
        self.ready |= event

    def wait_stream(self, other):
        self.ready |= other.ready


@pytest.fixture
def cuda(monkeypatch):
    """Returns the streams that were given work."""
    current, used, run, enqueue = [], set(), TorchCall.run, cuda_graph.CapturedGraph._enqueue

    @contextlib.contextmanager
    def on(stream):
        current.append(stream)
        yield
        current.pop()

    def checked_run(step, values):
        assert (written & set(step.inputs)) <= current[-1].ready, "a step could start before its inputs are ready"
        run(step, values)
        written.update(step.outputs)
        current[-1].ready.update(step.outputs)
        used.add(current[-1])

    def checked_enqueue(graph):
        written.clear()
        for stream in graph._streams:
            stream.ready.clear()
        enqueue(graph)
        assert written <= graph._streams[0].ready, "the download could start too early"
        graph._graph.replay = lambda: checked_enqueue(graph)

    written = set()
    stand_ins = {
        "is_available": lambda: True,
        "get_device_name": lambda: "Stand-in GPU",
        "synchronize": lambda: None,
        "Stream": Stream,
        "stream": on,
        "Event": lambda blocking: types.SimpleNamespace(record=lambda: None, synchronize=lambda: None),
        "CUDAGraph": types.SimpleNamespace,
        "graph": lambda graph, stream, capture_error_mode: on(stream),
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    monkeypatch.setattr(cuda_graph, "DEVICE", torch.device("cpu"))
    monkeypatch.setattr(cuda_graph, "WARM_UP_PASSES", 0)
    monkeypatch.setattr(cuda_graph.CapturedGraph, "_enqueue", checked_enqueue)
    monkeypatch.setattr(TorchCall, "run", checked_run)
    monkeypatch.setattr(selection, "why_absent", lambda name: "absent" if name.startswith("tensorrt") else None)
    return used


def test_auto_takes_it_without_tensorrt_and_no_stream_overtakes_its_inputs(cuda):
    engine = selection.open_engine(load_model("fast"))
    assert str(engine) == "torch-cuda (FP16, Stand-in GPU)"
    assert deviation_of(engine).score > 1e-6, "FP16 rounds more than that"
    assert len(cuda) > 2


def test_the_click_model_runs_on_it_too(cuda):
    footage = Footage()
    click = footage.picture(0), *footage.box(0).centre
    np.testing.assert_allclose(ClickToBox(engine="torch-cuda").box(*click), ClickToBox().box(*click), atol=0.5)
