"""NanoTrack V2 and V3 on ONNX Runtime, which runs them about twice as fast as OpenCV does."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import onnx

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.estimate import Box
from siamfcpp_ros.imaging.frame import BgrFrame
from siamfcpp_ros.model.session import open_session
from siamfcpp_ros.tracking.matcher import context_side, shape_penalty

TEMPLATE_SIZE = 127
SEARCH_SIZE = 255
STRIDE = 16
SMALLEST_SIDE = 10


class NanoTrackVersion(NamedTuple):
    """The settings are those that its authors publish."""

    channels: int  # of the backbone's features, by which a version's files are recognised
    penalty_k: float
    window_influence: float
    size_rate: float


V2 = NanoTrackVersion(48, 0.15, 0.49, 0.385)
V3 = NanoTrackVersion(96, 0.138, 0.455, 0.348)


class NanoTrack:
    def __init__(
        self, version: NanoTrackVersion, backbones: Sequence[Path], heads: Sequence[Path], threads: int
    ) -> None:
        """Takes from each list the file of this version."""
        self._version = version
        backbone, head = _pick(backbones, "output", version.channels), _pick(heads, "input", version.channels)
        self._backbones = {
            size: open_session(_resized(backbone, size), threads) for size in (TEMPLATE_SIZE, SEARCH_SIZE)
        }
        self._head = open_session(head.SerializeToString(), threads)
        self._head_inputs = [each.name for each in self._head.get_inputs()]
        cells = self._head.get_outputs()[0].shape[-1]
        along = STRIDE * (np.arange(cells, dtype=np.float32) - cells // 2)
        self._points = np.stack([each.ravel() for each in np.meshgrid(along, along)])
        self._prior = version.window_influence * np.outer(np.hanning(cells), np.hanning(cells)).ravel()

    def init(self, picture: np.ndarray, box: Sequence[float]) -> None:
        self._box = Box(*box)
        blue, green, red, _ = map(round, cv2.mean(picture))
        self._fill = blue, green, red
        self._template, _ = self._features(picture, TEMPLATE_SIZE)

    def update(self, picture: np.ndarray) -> Box:
        version, last = self._version, self._box
        features, step = self._features(picture, SEARCH_SIZE)
        logits, edges = self._head.run(None, dict(zip(self._head_inputs, (self._template, features), strict=True)))
        near, far = edges.reshape(2, 2, -1)  # from each cell to its box's left and top, and right and bottom
        sizes = (near + far) * step
        scores = shape_penalty(sizes, last, version.penalty_k) / (1 + np.exp(logits[0, 0] - logits[0, 1]).ravel())
        best = (scores * (1 - version.window_influence) + self._prior).argmax()
        limits = picture.shape[1], picture.shape[0]
        centre = (last.centre + step * (self._points[:, best] + (far[:, best] - near[:, best]) / 2)).clip(0, limits)
        rate = scores[best] * version.size_rate
        size = (rate * sizes[:, best] + (1 - rate) * np.array(last[2:])).clip(SMALLEST_SIDE, limits)
        self._box = Box(*(centre - (size - 1) / 2).tolist(), *size.tolist())
        return self._box

    def _features(self, picture: np.ndarray, size: int) -> tuple[np.ndarray, float]:
        """Of the crop about the last box, and the picture's pixels for one of the crop's."""
        step = context_side(self._box.width, self._box.height) / TEMPLATE_SIZE
        left, top = (each - step * (size - 1) / 2 for each in self._box.centre)
        crop = BgrFrame(picture).sample(left, top, step, (size, size), self._fill)
        planes = np.ascontiguousarray(crop.transpose(2, 0, 1)[None], np.float32)
        return self._backbones[size].run(None, {"picture": planes})[0], step


def _pick(paths: Sequence[Path], end: str, channels: int) -> onnx.ModelProto:
    for path in paths:
        model = onnx.load(path)
        if getattr(model.graph, end)[0].type.tensor_type.shape.dim[1].dim_value == channels:
            return model
    raise UserError(f"it has {channels} feature channels, unlike {', '.join(path.name for path in paths)}")


def _resized(backbone: onnx.ModelProto, size: int) -> bytes:
    """The published backbone is declared for the search crop alone, though it is fully convolutional."""
    graph = backbone.graph
    picture = onnx.helper.make_tensor_value_info("picture", onnx.TensorProto.FLOAT, (1, 3, size, size))
    nodes = [onnx.helper.make_node("Identity", ["picture"], [graph.input[0].name]), *graph.node]
    features = onnx.helper.make_tensor_value_info(graph.output[0].name, onnx.TensorProto.FLOAT, None)
    resized = onnx.helper.make_graph(nodes, graph.name, [picture], [features], graph.initializer)
    model = onnx.helper.make_model(resized, opset_imports=backbone.opset_import, ir_version=backbone.ir_version)
    return model.SerializeToString()
