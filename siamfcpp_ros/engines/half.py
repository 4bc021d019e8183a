"""Rewrites an FP32 ONNX graph to FP16 wherever that cannot overflow. Needs no torch.

TensorRT 11 takes precision only from the graph, and 10 does so for a strongly typed network.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from onnx import TensorProto, helper

from siamfcpp_ros.model.folder import ModelFolder
from siamfcpp_ros.model.graphs import whole_graph
from siamfcpp_ros.model.session import open_session
from siamfcpp_ros.model.tracker_model import TEMPLATE_GRAPH, Model, Reference, centre_crop
from siamfcpp_ros.network.rewrite import Feed, Graph, simplified

HALF, SINGLE = TensorProto.FLOAT16, TensorProto.FLOAT
# A camera may excite a layer more than the probes do, and a partial sum may exceed its total.
HEADROOM = 32
LARGEST_SAFE = float(np.finfo(np.float16).max) / HEADROOM


def half_graph(model: ModelFolder, graph: str) -> bytes:
    """Its inputs and its output keep their types."""
    *inputs, _ = model.graphs[graph]
    first, size = inputs[0].name, inputs[0].shape[1]
    content = whole_graph(model, graph)
    if not isinstance(model, Model):
        content = simplified(content)  # the click model's graph is stored as it was traced
        feeds = [{first: crop[None]} for crop in _harsh_crops(size)]
    elif graph == TEMPLATE_GRAPH:
        feeds = [{first: template[None]} for template, _ in _pairs(model.reference())]
    else:
        embed = open_session(model.graph_path(TEMPLATE_GRAPH))
        feeds = [
            {first: centre_crop(crop, size)[None], "kernel": embed.run(None, {"template": template[None]})[0]}
            for template, crop in _pairs(model.reference())
        ]
    return to_half(content, feeds)


def _pairs(reference: Reference) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """An ordinary scene, then harsh ones. Each template is cut from its search crop, so the correlation peaks."""
    yield reference.template, reference.search
    for crop in _harsh_crops(len(reference.search)):
        yield np.dstack([centre_crop(crop, len(reference.template)), reference.template[..., 3]]), crop


def _harsh_crops(size: int) -> list[np.ndarray]:
    noise = np.random.default_rng(0).integers(0, 2, (size, size, 3), np.uint8) * 255
    tiled = [np.ascontiguousarray(noise[np.arange(size) // tile][:, np.arange(size) // tile]) for tile in (1, 4, 16)]
    return [*tiled, np.zeros_like(noise), np.full_like(noise, 255)]


def to_half(content: bytes, probes: Sequence[Feed]) -> bytes:
    """A node stays FP32 if a value that it reads or writes comes near FP16's limit on `probes`.

    So does all that follows the last convolutions: exp, and coordinates that need more than FP16's three digits.
    """
    graph, large = Graph(content), _large_tensors(Graph(content), probes)
    body, constants, floats = _feeding_convolutions(graph), graph.constants, graph.floats
    types, nodes = dict.fromkeys(floats, SINGLE), []
    for node in graph.nodes:
        is_safe = not large.intersection((*node.input, *node.output))
        wanted = HALF if is_safe and body.intersection(node.output) else SINGLE
        for index, name in enumerate(node.input):
            if types.get(name, wanted) == wanted:
                continue
            node.input[index] = converted = f"{name}/{TensorProto.DataType.Name(wanted)}"
            if name in constants:
                constants[converted] = constants[name].astype(np.float16)
            elif converted not in types:
                nodes.append(helper.make_node("Cast", [name], [converted], converted, to=wanted))
            types[converted] = wanted
        if node.op_type == "Cast" and node.output[0] in floats:
            next(each for each in node.attribute if each.name == "to").i = wanted
        types |= dict.fromkeys(floats.intersection(node.output), wanted)
        nodes.append(node)
    graph.nodes = nodes
    return graph.content()


def _feeding_convolutions(graph: Graph) -> set[str]:
    """The tensors that a convolution writes or depends on, but for the graph's output."""
    tensors: set[str] = set()
    for node in reversed(graph.nodes):
        if node.op_type == "Conv" or tensors.intersection(node.output):
            tensors.update(node.input, node.output)
    return tensors - {graph.output}


def _large_tensors(graph: Graph, probes: Sequence[Feed]) -> set[str]:
    computed = [name for node in graph.nodes for name in node.output if name in graph.floats]
    # Reduced inside the graph, so that a large network's activations are never all held at once.
    peaks = [graph.add("ReduceMax", graph.add("Abs", name), keepdims=0) for name in computed]
    values = list(graph.constants.items())
    for feed, measured in zip(probes, graph.measured(peaks, probes), strict=True):
        values += [*feed.items(), *zip(computed, measured.values(), strict=True)]
    return graph.floats & {name for name, value in values if not np.abs(value).max(initial=0) <= LARGEST_SAFE}
