"""FP16 graphs: really built by TensorRT-RTX, and run by ONNX's evaluator, which overflows as a GPU does."""

import numpy as np
import onnx
import pytest
import torch
from engines_support import TRAINED, exported, untrained  # noqa: F401
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from torch.nn import functional

from siamfcpp_ros.engines import half
from siamfcpp_ros.engines.agreement import LIMITS, deviation_of
from siamfcpp_ros.engines.base import Backend, GraphEngine
from siamfcpp_ros.model.tracker_model import SEARCH_GRAPH
from siamfcpp_ros.network.architectures import ARCHITECTURES
from siamfcpp_ros.network.export import export_model

CONVERTED = {}


def half_graphs(model):
    return {graph: half.half_graph(model, graph) for graph in model.graphs}


def converted(model):
    return CONVERTED.get(model.folder) or CONVERTED.setdefault(model.folder, half_graphs(model))


def in_torch(function, x, *more, **options):
    """Sums in FP32 and rounds the result, like the evaluator's own operators, which take minutes on these networks."""
    tensors = (torch.from_numpy(each.astype(np.float32)) for each in (x, *more))
    return (function(*tensors, **options).numpy().astype(x.dtype),)


class Conv(OpRun):
    def _run(self, x, weights, bias, *, strides, pads, group, **_):
        assert x.dtype == weights.dtype == bias.dtype
        return in_torch(functional.conv2d, x, weights, bias, stride=strides, padding=pads[:2], groups=group)


class MaxPool(OpRun):
    def _run(self, x, *, kernel_shape, strides, ceil_mode, **_):
        return in_torch(functional.max_pool2d, x, kernel_size=kernel_shape, stride=strides, ceil_mode=bool(ceil_mode))


class AveragePool(OpRun):
    def _run(self, x, *, kernel_shape, strides, pads, **_):
        return in_torch(functional.avg_pool2d, x, kernel_size=kernel_shape, stride=strides, padding=pads[:2])


def evaluated(model, graphs, operators=(Conv, MaxPool, AveragePool)):
    class Evaluator(Backend):
        precision = "FP16"

        def load(self, graph):
            evaluator = ReferenceEvaluator(graphs[graph], new_ops=list(operators))
            return lambda *inputs: evaluator.run(None, dict(zip(evaluator.input_names, inputs, strict=True)))[0]

    return GraphEngine(model, Evaluator(model, "evaluator", 1))


def half_share(graph):
    """Of the convolutions."""
    graph = onnx.load_from_string(graph).graph
    types = {each.name: each.data_type for each in graph.initializer}
    return np.mean([types[node.input[1]] == half.HALF for node in graph.node if node.op_type == "Conv"])


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_fp16_graphs_match_torch(architecture, exported):
    model = exported(architecture)
    graphs = converted(model)
    engine = evaluated(model, graphs, operators=()) if architecture in TRAINED else evaluated(model, graphs)
    deviation = deviation_of(engine)
    assert deviation.score > 1e-6, "FP16 rounds more than that"
    assert deviation.within(LIMITS["FP16"])
    assert min(half_share(graph) for graph in graphs.values()) > 0.9, "only layers near overflow stay FP32"


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_tensorrt_rtx_builds_every_graph(architecture, exported):
    trt = pytest.importorskip("tensorrt_rtx", reason="needs TensorRT-RTX, which builds without a GPU")
    from siamfcpp_ros.engines.tensor_rt import build_plan

    for graph in converted(exported(architecture)).values():
        assert len(build_plan(trt, graph)) > len(graph) / 2
    with pytest.raises(RuntimeError, match="cannot read the graph"):
        build_plan(trt, b"no graph")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_correlation_and_an_exp_past_fp16_stay_right(tmp_path, monkeypatch):
    network = untrained("alexnet")
    with torch.no_grad():
        # The same function, by way of a correlation 90,000 times as large.
        for block in (network.c_z_k, network.r_z_k, network.c_x, network.r_x):
            block.bn.weight *= 300
        network.head.cls_p5_conv1.conv.weight /= 300**2
        network.head.bbox_p5_conv1.conv.weight /= 300**2
    model = export_model(network, "alexnet", tmp_path / "model", {}, {})
    graphs = half_graphs(model)
    assert deviation_of(evaluated(model, graphs)).within(LIMITS["FP16"])
    assert half_share(graphs[SEARCH_GRAPH]) > 0.7
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(graphs[SEARCH_GRAPH])).graph
    (exp,) = (node.output[0] for node in graph.node if node.op_type == "Exp")
    assert [each.type.tensor_type.elem_type for each in graph.value_info if each.name == exp] == [half.SINGLE]

    monkeypatch.setattr(half, "LARGEST_SAFE", np.inf)
    assert np.isnan(deviation_of(evaluated(model, half_graphs(model))).score), "unguarded, it overflows"
