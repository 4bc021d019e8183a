"""torch-cuda's own code on the CPU, where a stand-in for the CUDA graph replays the recorded operators."""

import contextlib
import types

import pytest
import torch
from engines_support import exported, untrained  # noqa: F401
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from siamfcpp_ros.engines import pytorch, selection
from siamfcpp_ros.model.tracker_model import load_model
from siamfcpp_ros.network.architectures import ARCHITECTURES
from siamfcpp_ros.network.export import export_model
from siamfcpp_ros.network.layers import depthwise_correlation

# These wait for the GPU, or upload from memory that is not pinned. A capture allows neither.
NOT_CAPTURABLE = "_local_scalar_dense", "nonzero", "lift_fresh", "index.Tensor"


class Recording(TorchDispatchMode):
    """As a CUDA graph does, a replay runs no Python of the network, and reads the very tensors that the capture did."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, _types, args=(), kwargs=None):
        assert not any(name in str(operator) for name in NOT_CAPTURABLE), operator
        result = operator(*args, **(kwargs or {}))
        self.calls.append((operator, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        fresh = {}
        for operator, args, kwargs, old in self.calls:
            new = operator(*tree_map(lambda each: fresh.get(id(each), each), args), **kwargs)
            fresh.update(zip(map(id, tree_leaves(old)), tree_leaves(new), strict=True))


@pytest.fixture
def graphs(monkeypatch):
    made = []
    stand_ins = {
        "is_available": lambda: True,
        "get_device_name": lambda: "Stand-in GPU",
        "synchronize": lambda: None,
        "Stream": object,
        "stream": contextlib.nullcontext,
        "Event": lambda blocking: types.SimpleNamespace(record=lambda: None, synchronize=lambda: None),
        "CUDAGraph": lambda: made.append(Recording()) or made[-1],
        "graph": lambda graph, stream, capture_error_mode: graph,
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    monkeypatch.setattr(pytorch, "GPU", torch.device("cpu"))
    monkeypatch.setattr(pytorch, "WARM_UP_PASSES", 0)
    monkeypatch.setattr(selection, "why_absent", lambda name: "absent" if name.startswith("tensorrt") else None)
    return made


@pytest.mark.parametrize("name", ["default", "fast"])
def test_auto_takes_it_without_tensorrt_and_every_convolution_is_folded_and_fp16(name, graphs):
    engine = selection.open_engine(load_model(name))  # which compares it with the reference
    assert str(engine) == "torch-cuda (FP16, Stand-in GPU)"
    assert len(graphs) == 3
    calls = [(str(operator), args) for graph in graphs for operator, args, *_ in graph.calls]
    assert not any("batch_norm" in operator for operator, _ in calls)
    assert {args[0].dtype for operator, args in calls if "convolution" in operator} == {torch.float16}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_folding_leaves_no_batch_norm_and_the_same_outputs(architecture):
    network, template = untrained(architecture), torch.rand(1, 4, 127, 127) * 255
    norms = [each for each in network.modules() if isinstance(each, torch.nn.BatchNorm2d)]
    for each in norms:
        each.running_mean.normal_(0, 0.1)
        each.running_var.uniform_(0.8, 1.2)
    search = torch.rand(1, 3, network.search_size, network.search_size) * 255
    with torch.no_grad():
        wanted = network(search, network.embed(template))
        pytorch.fold_batch_norms(network)
        torch.testing.assert_close(network(search, network.embed(template)), wanted, atol=0.01, rtol=0.01)
    assert not set(norms) & set(network.modules())


def test_the_papers_correlation_may_exceed_fp16(graphs, tmp_path):
    network = untrained("alexnet")
    with torch.no_grad():
        for block in network.c_z_k, network.r_z_k, network.c_x, network.r_x:
            block.bn.weight *= 300
        for block in network.head.cls_p5_conv1, network.head.bbox_p5_conv1:
            block.conv.weight /= 300**2
    model = export_model(network, "alexnet", tmp_path / "model", {}, {})
    reference = model.reference()
    kernel = selection.open_engine(model, "torch-cuda").embed(reference.template)  # opening checks the outputs
    search = torch.tensor(reference.search).float().permute(2, 0, 1)[None]
    features = network.features(search, network.basemodel(search))
    assert depthwise_correlation(features, torch.tensor(kernel)).abs().max() > torch.finfo(torch.float16).max
