"""Turns one of a model's ONNX graphs into a list of torch calls.

Those graphs have their batch norms and constants folded, and half.py has chosen each layer's precision. So torch runs
the same network as TensorRT does, with fewer kernels than the torch modules would launch.
"""

import collections
import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor
from torch.nn import functional

TYPES = {TensorProto.FLOAT: torch.float32, TensorProto.FLOAT16: torch.float16}


class TorchCall(NamedTuple):
    function: Callable[..., Any]
    inputs: list[str]
    outputs: list[str]

    def run(self, values: dict[str, Any]) -> None:
        result = self.function(*(values[name] for name in self.inputs))
        values.update(zip(self.outputs, result if isinstance(result, tuple) else [result], strict=True))


def translate(content: bytes, device: torch.device) -> tuple[list[TorchCall], dict[str, Any]]:
    """The steps in order, and the constants that they read."""
    graph = onnx.load_from_string(content).graph
    constants = {each.name: _constant(each, device) for each in graph.initializer}
    constants[""] = None  # an optional input that is left out
    readers = collections.defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
    steps, fused = [], set()
    for node in graph.node:
        if node.op_type not in OPERATORS:
            raise RuntimeError(f"it does not know the operator {node.op_type}")
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        outputs = list(node.output)
        if node.op_type == "Conv" and [each.op_type for each in readers[outputs[0]]] == ["Relu"]:
            attributes["relu"], outputs = True, list(readers[outputs[0]][0].output)
            fused.update(outputs)
        elif fused.intersection(outputs):
            continue
        steps.append(TorchCall(functools.partial(OPERATORS[node.op_type], **attributes), list(node.input), outputs))
    return steps, constants


def _constant(stored: TensorProto, device: torch.device) -> Any:
    """Shapes, indices and single numbers stay on the host, where torch wants them."""
    array = numpy_helper.to_array(stored)
    if array.dtype.kind == "i" or array.ndim == 0:
        return array.tolist()
    layout = torch.channels_last if array.ndim == 4 else torch.contiguous_format
    return torch.tensor(array).to(device, memory_format=layout)


def _convolve(
    x: Tensor, weights: Tensor, bias: Tensor | None = None, *, strides: list[int], pads: list[int], group: int,
    relu: bool = False, **_: Any,
) -> Tensor:  # fmt: skip
    if weights.shape[2:] == (1, 1) and strides == [1, 1] and group == 1 and bias is not None:
        # As a matrix product, the bias and the ReLU are applied by the same kernel.
        multiply = torch._addmm_activation if relu else torch.addmm
        return multiply(bias, x.flatten(2)[0].T, weights.flatten(1).T).view(1, *x.shape[2:], -1).permute(0, 3, 1, 2)
    x = x.contiguous(memory_format=torch.channels_last)
    if relu and x.is_cuda and group == 1 and x.shape[1] % 8 == 0:
        return torch.cudnn_convolution_relu(x, weights, bias, strides, pads[:2], (1, 1), group)
    y = functional.conv2d(x, weights, bias, strides, pads[:2], groups=group)
    return y.relu_() if relu else y


def _slice(x: Tensor, starts: list[int], ends: list[int], axes: list[int], steps: list[int] | None = None) -> Tensor:
    index = [slice(None)] * x.ndim
    for axis, *bounds in zip(axes, starts, ends, steps or [1] * len(axes), strict=True):
        index[axis] = slice(*bounds)
    return x[tuple(index)]


def _gather(x: Tensor, indices: int | list[int], axis: int = 0) -> Tensor:
    if isinstance(indices, int):
        return x.select(axis, indices)
    return torch.stack([x.select(axis, each) for each in indices], axis)


def _average_pool(x: Tensor, *, kernel_shape: list[int], strides: list[int], pads: list[int], **more: Any) -> Tensor:
    ceil_mode, count_padding = (bool(more.get(name)) for name in ("ceil_mode", "count_include_pad"))
    return functional.avg_pool2d(x, kernel_shape, strides, pads[:2], ceil_mode, count_padding)


def _max_pool(x: Tensor, *, kernel_shape: list[int], strides: list[int], pads: list[int], **more: Any) -> Tensor:
    return functional.max_pool2d(x, kernel_shape, strides, pads[:2], ceil_mode=bool(more.get("ceil_mode")))


def _gemm(a: Tensor, b: Tensor, c: Tensor, *, alpha: float = 1, beta: float = 1, **flags: int) -> Tensor:
    return torch.addmm(c, a.T if flags.get("transA") else a, b.T if flags.get("transB") else b, alpha=alpha, beta=beta)


# Each takes an ONNX node's inputs in order, and its attributes by name.
OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "AveragePool": _average_pool,
    "Cast": lambda x, to, **_: x.to(TYPES[to]),
    "Clip": lambda x, low=None, high=None: x.clamp(low, high),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": _convolve,
    "Div": operator.truediv,
    "Exp": torch.exp,
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Gather": _gather,
    "Gemm": _gemm,
    "MatMul": torch.matmul,
    "MaxPool": _max_pool,
    "Mul": operator.mul,
    "ReduceSum": lambda x, axes, keepdims=1, **_: x.sum(axes, keepdim=bool(keepdims)),
    "Relu": torch.relu,
    "Reshape": lambda x, shape, **_: x.reshape([side or x.shape[axis] for axis, side in enumerate(shape)]),
    "Sigmoid": torch.sigmoid,
    "Slice": _slice,
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "Split": lambda x, sizes, axis=0: x.split(sizes, axis),
    "Sqrt": torch.sqrt,
    "Sub": operator.sub,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": lambda x, axes: functools.reduce(torch.unsqueeze, sorted(axes), x),
}
