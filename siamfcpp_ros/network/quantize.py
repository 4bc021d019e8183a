"""INT8 copies of a light network's graphs, for ONNX Runtime on a CPU."""

import functools
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization

from siamfcpp_ros.network.rewrite import Feed, Graph, attributes_of

# With 8-bit weights, sums saturate on x86 processors that lack VNNI. Up to 64 they are exact on every processor.
LARGEST_WEIGHT = 64
MOVES = "Cast", "Transpose", "Slice", "Reshape", "Flatten", "Unsqueeze"
GROUP = 4  # pixels of a row that the first convolution reads as one


def quantized(content: bytes, feeds: Sequence[Feed]) -> bytes:
    """`feeds` are typical inputs, from which each layer's range is taken."""
    graph = Graph(content)
    _sample_before_cast(graph)
    pixels, zero = _regroup_stem(graph)
    graph = Graph(graph.content())  # without the nodes that those left idle
    names = _integer_nodes(graph)
    _round_weights(graph, names, feeds)
    reader: Any = SimpleNamespace(get_next=functools.partial(next, iter(feeds), None))
    with tempfile.TemporaryDirectory() as scratch:
        source, path = Path(scratch) / "fp32.onnx", Path(scratch) / "int8.onnx"
        source.write_bytes(graph.content())
        quantization.quant_pre_process(source, source, skip_optimization=True, skip_symbolic_shape=True)
        quantization.quantize_static(
            source,
            path,
            reader,
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_quantize=names,
            extra_options={"TensorQuantOverrides": {pixels: [{"scale": np.array(1, np.float32), "zero_point": zero}]}},
        )
        graph = Graph(path.read_bytes())
    _keep_floats_exact(graph, names)
    _outputs_by_matrices(graph)
    return graph.content()


def _integer_nodes(graph: Graph) -> list[str]:
    """Convolutions and what lies between them. The comparison with the template and the outputs stay in floats."""
    integer, names = set(graph.constants), []
    for node in graph.nodes:
        is_inner_conv = node.op_type == "Conv" and "/out/" not in node.name
        is_link = node.op_type in ("Relu", "Clip", "Add", "Concat") and integer.issuperset(node.input)
        if is_inner_conv or is_link:
            integer.update(node.output)
            names.append(node.name)
    return names


def _round_weights(graph: Graph, names: list[str], feeds: Sequence[Feed]) -> None:
    """Round weights as the quantizer will, and take from each bias the mean error that this causes."""
    convs = [node for node in graph.nodes if node.op_type == "Conv" and node.name in names]
    measured = graph.measured(sorted({conv.input[0] for conv in convs}), feeds)
    means = [{name: value.mean(axis=(0, 2, 3)) for name, value in each.items()} for each in measured]
    for conv in convs:
        weights, bias = (graph.constants[name] for name in conv.input[1:])
        step = np.abs(weights).max(axis=(1, 2, 3), keepdims=True).clip(1e-12) / LARGEST_WEIGHT
        rounded = (weights / step).round() * step
        mean = np.mean([each[conv.input[0]] for each in means], axis=0)
        # Reshaped so, a depth-wise convolution's outputs each meet their own input channel.
        drift = ((rounded - weights).sum(axis=(2, 3)) * mean.reshape(-1, weights.shape[1])).sum(axis=1)
        graph.constants.update(zip(conv.input[1:], (rounded, bias - drift), strict=True))


def _regroup_stem(graph: Graph) -> tuple[str, np.ndarray]:
    """Fast integer kernels need input channels in fours, and a picture has three.

    So the first convolution reads four pixels of a row as one, and writes all that they give as one. Neither moves a
    byte. Returns the name of its input, and the pixel value that stands for zero there.
    """
    stem = graph.stem()
    conv = stem["Conv"]
    (relu,) = (node for node in graph.nodes if conv.output[0] in node.input)
    weights, bias = (graph.constants[name] for name in conv.input[1:])
    mean = graph.constants[stem["Sub"].input[1]].ravel()
    (_, size, _, depth), outputs = graph.shapes[graph.picture], len(weights)
    # A template has its mask as a fourth channel, which gets no weight here.
    mean = np.pad(mean, (0, depth - 3), "mean")
    weights = np.pad(weights, [(0, 0), (0, depth - 3), (0, 0), (0, 0)])
    zero = np.array(mean.mean().round(), np.uint8)

    side, stride = weights.shape[-1], attributes_of(conv)["strides"][0]
    written = GROUP // stride  # output pixels for each group
    taps = math.ceil((GROUP - stride + side) / GROUP)  # groups that they depend on

    def padded(tensor: str, axis: int, length: int, after: int) -> str:
        first, last = (np.full((1, count, length, depth), mean.round(), np.uint8) for count in (1, after))
        parts = [each if axis == 1 else each.swapaxes(1, 2) for each in (first, last)]
        return graph.add("Concat", parts[0], tensor, *parts[1:] * (after > 0), axis=axis)

    right, below = (taps - 1) * GROUP, side - stride
    picture = padded(padded(graph.picture, 2, size, right), 1, 1 + size + right, below)
    grouped = graph.add("Transpose", graph.reshape(picture, 1, 1 + size + below, -1, depth * GROUP), perm=[0, 3, 1, 2])
    pixels = graph.add("DequantizeLinear", grouped, np.array(1, np.float32), zero)

    # By output pixel, output channel, colour, row and input pixel.
    wide = np.zeros((written, outputs, depth, side, taps * GROUP), np.float32)
    for index in range(written):
        wide[index, ..., index * stride : index * stride + side] = weights
    regrouped = wide.reshape(-1, depth, side, taps, GROUP).transpose(0, 4, 1, 2, 3)
    shifted_bias = np.tile(bias + weights.sum(axis=(2, 3)) @ (zero - mean), written)
    convolved = graph.add(
        "Conv", pixels, regrouped.reshape(-1, depth * GROUP, side, taps), shifted_bias, strides=[stride, 1]
    )
    groups = graph.add(relu.op_type, convolved, *relu.input[1:])
    if written > 1:
        single = graph.reshape(graph.add("Transpose", groups, perm=[0, 2, 3, 1]), 1, (size + 1) // stride, -1, outputs)
        graph.add("Transpose", single, perm=[0, 3, 1, 2])
    graph.replace(relu)
    return pixels, zero


def _sample_before_cast(graph: Graph) -> None:
    """The palette's samples and the mask are taken from the bytes, so that nothing needs the whole crop in floats."""
    shape = graph.shapes[graph.picture]
    # For each tensor that only rearranges the picture, the position in the picture of each of its values.
    positions = {graph.picture: np.arange(math.prod(shape)).reshape(shape)}
    movers = []
    for node in graph.nodes:
        if node.op_type in MOVES and node.input[0] in positions:
            evaluator = ReferenceEvaluator(node)
            positions[node.output[0]] = evaluator.run(None, graph.constants | positions)[0]  # type: ignore[index]
            movers.append(node)
    used = {name for node in graph.nodes if node not in movers for name in node.input}
    for node in movers:
        taken = positions[node.output[0]].astype(np.int32)
        if node.output[0] not in used:
            continue
        if taken.size < math.prod(shape[:3]):
            picked = graph.add("Gather", graph.reshape(graph.picture, -1), taken)
        elif np.array_equal(taken.ravel(), np.arange(3, math.prod(shape), 4)):  # a template's mask
            planes = graph.add("Transpose", graph.reshape(graph.picture, -1, 4), perm=[1, 0])
            # Flattened first, or ONNX Runtime would undo the transposition and pick each byte singly.
            last = graph.add("Slice", graph.reshape(planes, -1), np.array([3 * taken.size]), np.array([4 * taken.size]))
            picked = graph.reshape(last, *taken.shape)
        else:
            continue
        graph.add("Cast", picked, to=onnx.TensorProto.FLOAT)
        graph.replace(node)


def _outputs_by_matrices(graph: Graph) -> None:
    """As convolutions, the output layers would have their few values reordered three times."""
    for conv in [node for node in graph.nodes if node.op_type == "Conv" and "/out/" in node.name]:
        weights, bias = (graph.constants[name] for name in conv.input[1:])
        cells = graph.reshape(graph.add("Transpose", conv.input[0], perm=[0, 2, 3, 1]), -1, weights.shape[1])
        rows = graph.add("Gemm", weights[:, :, 0, 0], cells, bias[:, None], transB=1)
        graph.reshape(rows, *graph.shapes[conv.output[0]])
        graph.replace(conv)


def _keep_floats_exact(graph: Graph, integer_nodes: list[str]) -> None:
    """Where an integer layer reads a float tensor, the quantizer rounds it for its float readers too."""
    for node in graph.nodes:
        if node.name in integer_nodes or node.op_type == "QuantizeLinear":
            continue
        for index, name in enumerate(node.input):
            restored = graph.writer(name)
            rounded = restored and restored.op_type == "DequantizeLinear" and graph.writer(restored.input[0])
            source = rounded and graph.writer(rounded.input[0])
            if rounded and source and source.name not in integer_nodes:
                node.input[index] = rounded.input[0]
