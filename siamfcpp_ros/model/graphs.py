"""A model's graphs have most of their weights in common, so they keep them in one file, as ONNX's external data."""

from collections.abc import Mapping

import onnx
from onnx import external_data_helper

from siamfcpp_ros.model.folder import ModelFolder, graph_file, tensors_file

SMALLEST_SHARED = 1024  # bytes; shape inference cannot read a shape from outside the graph
ALIGNMENT = 64


def graph_files(graphs: Mapping[str, bytes], *, int8: bool = False) -> dict[str, bytes]:
    """The files that hold these graphs, with each distinct tensor stored once."""
    files, tensors = {}, bytearray()
    offsets: dict[bytes, int] = {}
    for name, content in graphs.items():
        graph = onnx.load_from_string(content)
        for tensor in graph.graph.initializer:
            if len(data := tensor.raw_data) < SMALLEST_SHARED:
                continue
            if data not in offsets:
                offsets[data] = len(tensors)
                tensors += data + bytes(-len(data) % ALIGNMENT)
            external_data_helper.set_external_data(tensor, tensors_file(int8=int8), offsets[data], len(data))
            tensor.ClearField("raw_data")
        files[graph_file(name, int8=int8)] = graph.SerializeToString()
    return files | {tensors_file(int8=int8): bytes(tensors)}


def whole_graph(model: ModelFolder, name: str, *, int8: bool = False) -> bytes:
    """The graph with its weights inside it. onnx's own loader refuses the links of `colcon --symlink-install`."""
    graph = onnx.load_from_string(model.read(graph_file(name, int8=int8)))
    outside = [each for each in graph.graph.initializer if external_data_helper.uses_external_data(each)]
    tensors = model.read(tensors_file(int8=int8)) if outside else b""
    for tensor in outside:
        place = {entry.key: entry.value for entry in tensor.external_data}
        start = int(place["offset"])
        tensor.raw_data = tensors[start : start + int(place["length"])]
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return graph.SerializeToString()
