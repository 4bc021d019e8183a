"""Rewrites a traced ONNX graph into one that gives the same results sooner."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import NodeProto, helper, numpy_helper

from siamfcpp_ros.model.session import open_session

Feed = dict[str, np.ndarray]


class Graph:
    """An ONNX model with static shapes, open for editing."""

    def __init__(self, content: bytes) -> None:
        self._model = onnx.shape_inference.infer_shapes(onnx.load_from_string(content), strict_mode=True)
        graph = self._model.graph
        self.nodes = list(graph.node)
        self.constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        types = {each.name: each.type.tensor_type for each in (*graph.input, *graph.value_info, *graph.output)}
        self.shapes = {name: [side.dim_value for side in each.shape.dim] for name, each in types.items()}
        self.floats = {name for name, each in types.items() if each.elem_type == onnx.TensorProto.FLOAT}
        self.floats |= {name for name, each in self.constants.items() if each.dtype == np.float32}
        self.picture, self.output = graph.input[0].name, graph.output[0].name
        self._added: list[NodeProto] = []

    def add(self, kind: str, *inputs: str | np.ndarray, **attributes: object) -> str:
        """Make a node for the next `replace`, and return its output's name."""
        taken = {name for node in (*self.nodes, *self._added) for name in (node.name, *node.output)}
        name = next(each for number in itertools.count() if (each := f"{kind}_{number}") not in taken)
        names = [each if isinstance(each, str) else f"{name}_input{index}" for index, each in enumerate(inputs)]
        self.constants |= {key: each for key, each in zip(names, inputs, strict=True) if not isinstance(each, str)}
        self._added.append(helper.make_node(kind, names, [name], name, **attributes))  # type: ignore[arg-type]
        return name

    def reshape(self, tensor: str, *shape: int) -> str:
        return self.add("Reshape", tensor, np.array(shape, np.int64))

    def replace(self, node: NodeProto) -> None:
        """Put the added nodes where `node` was. The last of them takes over its output."""
        self._added[-1].output[0] = node.output[0]
        index = self.nodes.index(node)
        self.nodes[index : index + 1] = self._added
        self._added = []

    def writer(self, tensor: str) -> NodeProto | None:
        return next((node for node in self.nodes if tensor in node.output), None)

    def stem(self) -> dict[str, NodeProto]:
        """By kind, the first convolution and the nodes that lead to it from the picture."""
        colours = [3, *self.shapes[self.picture][1:3]]
        node = next(each for each in self.nodes if each.op_type == "Conv" and self.shapes[each.input[0]][1:] == colours)
        chain = {"Conv": node}
        while earlier := self.writer(node.input[0]):
            chain[earlier.op_type] = node = earlier
        return chain

    def content(self, *more_outputs: str) -> bytes:
        """The model, without what no output depends on."""
        graph, needed, nodes = self._model.graph, {self.output, *more_outputs}, []
        for node in reversed([*self.nodes, *self._added]):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        weights = [numpy_helper.from_array(value, name) for name, value in self.constants.items() if name in needed]
        outputs = [*graph.output, *map(helper.make_empty_tensor_value_info, more_outputs)]
        pruned = helper.make_graph(nodes[::-1], graph.name, graph.input, outputs, weights)
        opsets = [each for each in self._model.opset_import if not each.domain]
        return helper.make_model(pruned, opset_imports=opsets, ir_version=self._model.ir_version).SerializeToString()

    def measured(self, tensors: list[str], feeds: Iterable[Feed]) -> Iterator[Feed]:
        """The values of these tensors, for each feed."""
        session = open_session(self.content(*tensors))
        return (dict(zip(tensors, session.run(tensors, feed), strict=True)) for feed in feeds)


def simplified(content: bytes) -> bytes:
    """Constants folded and idle nodes dropped. At this level ONNX Runtime writes only standard operators."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as scratch:
        options.optimized_model_filepath = str(Path(scratch) / "graph.onnx")
        onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        return Graph(Path(options.optimized_model_filepath).read_bytes()).content()


def optimised(content: bytes) -> bytes:
    graph = Graph(simplified(content))
    _fold_normalisation(graph)
    for node in [each for each in graph.nodes if each.op_type == "Conv" and each.input[1] not in graph.constants]:
        _correlate_by_matrices(graph, node)
    return simplified(graph.content())


def attributes_of(node: NodeProto) -> dict:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def _fold_normalisation(graph: Graph) -> None:
    """Move the channel order and the gain into the first weights. The mean stays, as the padding stands for it."""
    stem = graph.stem()
    if "Gather" not in stem:
        return
    order, mean, gain = (graph.constants[stem[kind].input[1]] for kind in ("Gather", "Sub", "Mul"))
    conv, back = stem["Conv"], np.argsort(order)
    centred = graph.add("Sub", stem["Gather"].input[0], mean[:, back])
    weights = (graph.constants[conv.input[1]] * gain)[:, back]
    graph.add("Conv", centred, weights, *conv.input[2:], **attributes_of(conv))
    graph.replace(conv)


def _correlate_by_matrices(graph: Graph, conv: NodeProto) -> None:
    """Runtimes tune convolutions for constant weights, and take a slow path when the kernel is an input.

    For each channel, out[y, x] = sum over (i, u) of rows[y, (i, u)] * band[(i, u), x], where
    rows[y, (i, u)] = features[y + i - padding, u] and band[(i, u), x] = kernel[i, u - x + padding].
    Both factors are products with a constant matrix of ones and zeros.
    """
    features, kernel = conv.input
    (_, channels, side, _), taps = graph.shapes[features], graph.shapes[kernel][-1]
    padding = attributes_of(conv)["pads"][0]
    cells = side + 2 * padding - taps + 1
    shifts = np.stack([np.eye(cells, side, tap - padding, np.float32) for tap in range(taps)])  # (taps, cells, side)
    rows = graph.add("MatMul", shifts.transpose(1, 0, 2).reshape(-1, side), features)
    band = graph.add("MatMul", graph.reshape(kernel, -1, taps), shifts.transpose(0, 2, 1).reshape(taps, -1))
    graph.add("MatMul", graph.reshape(rows, 1, channels, cells, -1), graph.reshape(band, 1, channels, -1, cells))
    graph.replace(conv)
