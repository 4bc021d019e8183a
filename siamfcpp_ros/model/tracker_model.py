"""A model: a folder of ONNX graphs and weights, with a manifest that describes and checks them. Needs no torch."""

import json
import math
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model.folder import SHIPPED, ModelFolder, Signature, TensorSpec, damaged, save_folder
from siamfcpp_ros.model.manifest import read_manifest, sha256
from siamfcpp_ros.model.reference import Reference

FORMAT = "siamfcpp_ros model"
VERSION = 2
MANIFEST = "model.json"
TEMPLATE_GRAPH = "template"
SEARCH_GRAPH = "search"
NARROW_GRAPH = "narrow"
WEIGHTS = "weights.safetensors"
REFERENCE = "reference.npz"
LARGEST_SIZE = 2048
BOX_ROWS = slice(2, 6)  # of a search's cells, after the score and the quality, and before the identity vector
# The networks of version 1, whose manifests do not say where the box branch is.
VERSION_1_BOX_CHANNELS = {
    "efficientnet": (64, 128),
    "mobilenet": (64, 128),
    "alexnet": (256, 512),
    "googlenet": (256, 512),
}


@dataclass(frozen=True)
class ModelSpec:
    architecture: str
    template_size: int
    search_size: int
    stride: int
    cells: int  # along each side of the output grid, which is centred on the search crop
    kernel_shape: list[int]
    settings: dict[str, float]  # the tracker settings that suit these weights
    calibration: dict[str, list[float]]  # from the network's outputs to confidence and quality; empty if not fitted
    provenance: dict[str, Any]
    box_channels: list[int]  # start and stop of the kernel's channels that only the box branch reads
    narrow_size: int | None  # a second, smaller search crop at the same scale
    identity_size: int  # the length of each cell's identity vector, or 0

    def __post_init__(self) -> None:
        rules: dict[str, tuple[Callable[[Any], bool], str]] = {
            "architecture": (lambda value: isinstance(value, str), "a name"),
            **dict.fromkeys(
                ("template_size", "search_size", "stride", "cells"),
                (_is_size, f"a whole number from 1 to {LARGEST_SIZE}"),
            ),
            "kernel_shape": (lambda value: _is_list(value, _is_size) and len(value) == 4, "a list of four sizes"),
            "settings": (lambda value: _is_table(value, _is_number), "a table of finite numbers"),
            "calibration": (
                lambda value: _is_table(value, lambda each: _is_list(each, _is_number)),
                "a table of lists of finite numbers",
            ),
            "provenance": (lambda value: isinstance(value, dict), "a table"),
            "box_channels": (
                lambda value: _is_list(value, lambda each: type(each) is int) and len(value) == 2,
                "a list of two whole numbers",
            ),
            "identity_size": (lambda value: type(value) is int and 0 <= value <= LARGEST_SIZE, "a size or 0"),
            "narrow_size": (lambda value: value is None or _is_size(value), "a size or null"),
        }
        for name, (holds, wanted) in rules.items():
            if not holds(value := getattr(self, name)):
                raise ValueError(f"{name} is {value!r:.80}, but must be {wanted}")
        if self.stride * (self.cells - 1) >= self.search_size:
            raise ValueError(f"{self.cells} cells of stride {self.stride} do not fit search_size {self.search_size}")
        if not 0 <= self.box_channels[0] <= self.box_channels[1] <= self.kernel_shape[1]:
            raise ValueError(f"box_channels {self.box_channels} are not among the kernel's {self.kernel_shape[1]}")
        if self.narrow_size is not None:
            check_narrow_size(self.narrow_size, self.search_size, self.stride, self.cells)

    @property
    def search_graphs(self) -> dict[int, str]:
        """The search graphs' names by the side of their crop, narrowest first."""
        return ({self.narrow_size: NARROW_GRAPH} if self.narrow_size else {}) | {self.search_size: SEARCH_GRAPH}

    def cells_at(self, size: int) -> int:
        """The cells along each side of the output grid, for a search crop of this size."""
        return self.cells - (self.search_size - size) // self.stride


@dataclass(frozen=True)
class Model(ModelFolder):
    spec: ModelSpec

    @property
    def graphs(self) -> dict[str, Signature]:
        spec = self.spec
        template = TensorSpec("template", (1, spec.template_size, spec.template_size, 4), "uint8")
        kernel = TensorSpec("kernel", tuple(spec.kernel_shape))
        graphs: dict[str, Signature] = {TEMPLATE_GRAPH: (template, kernel)}
        for size, graph in spec.search_graphs.items():
            cells = TensorSpec("cells", (BOX_ROWS.stop + spec.identity_size, spec.cells_at(size) ** 2))
            graphs[graph] = TensorSpec("search", (1, size, size, 3), "uint8"), kernel, cells
        return graphs

    @property
    def fingerprint(self) -> str:
        """Changes with anything that can change a result."""
        # Bags record fingerprints, so a version 1 model must keep its own: what that version implies is left out.
        implied = _implied_by_version_1(self.spec.architecture).items()
        stated = {name: value for name, value in asdict(self.spec).items() if (name, value) not in implied}
        return sha256(json.dumps([stated, self.checksums], sort_keys=True).encode())

    def reference(self) -> Reference:
        content = self.read(REFERENCE)
        try:
            reference = Reference.parse(content)
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise self.damaged(f"{REFERENCE} cannot be read ({error})") from error
        self.check_shapes(TEMPLATE_GRAPH, {"template": reference.template[None].shape})
        self.check_shapes(SEARCH_GRAPH, {"search": reference.search[None].shape})
        for size, graph in self.spec.search_graphs.items():
            self.check_shapes(graph, {"cells": reference.cells_at(size).shape})
        return reference


def check_narrow_size(size: int, search_size: int, stride: int, cells: int) -> None:
    sizes = range(search_size - stride * (cells - 1), search_size, stride)
    if size not in sizes:
        raise UserError(
            f"narrow_size is {size}, but must be less than search_size {search_size} by a multiple of {stride}"
        )


def load_model(name: str | Path | None = None) -> Model:
    """`name` is a shipped model's name or a model's folder."""
    shipped = {path.parent.name: path.parent for path in sorted(SHIPPED.glob(f"*/{MANIFEST}"))}
    folder = shipped.get(name or "default") if not isinstance(name, Path) else name
    folder = folder or Path(name or "default").expanduser()
    if not (folder / MANIFEST).is_file():
        hint = "convert it with `siamfcpp import`" if folder.suffix == ".pkl" else f"shipped: {', '.join(shipped)}"
        raise UserError(f"{folder} is not a model: expected a folder that holds {MANIFEST} ({hint})")
    manifest = read_manifest(folder / MANIFEST, FORMAT, VERSION)
    try:
        spec = _read_spec(manifest)
    except KeyError as error:
        raise damaged(folder, f"{MANIFEST} lacks {error}") from error
    except (ValueError, OverflowError) as error:
        raise damaged(folder, f"in {MANIFEST}, {error}") from error
    return Model(folder, manifest.get("sha256", {}), spec)


def save_model(folder: Path, spec: ModelSpec, files: Mapping[str, bytes]) -> Model:
    """Writes a new model, whole or not at all."""
    return Model(folder, save_folder(folder / MANIFEST, FORMAT, VERSION, {"spec": asdict(spec)}, files), spec)


def _read_spec(manifest: dict[str, Any]) -> ModelSpec:
    spec, names = manifest["spec"], [each.name for each in fields(ModelSpec)]
    if not isinstance(spec, dict) or set(spec) - set(names):
        raise ValueError(f"spec must be a table of {', '.join(names)} and nothing else")
    if manifest["version"] == 1:
        spec = _implied_by_version_1(str(spec["architecture"])) | spec
    return ModelSpec(**{name: spec[name] for name in names})


def _implied_by_version_1(architecture: str) -> dict[str, Any]:
    box_channels = list(VERSION_1_BOX_CHANNELS.get(architecture, (0, 0)))
    return {"box_channels": box_channels, "narrow_size": None, "identity_size": 0}


def _is_size(value: Any) -> bool:
    return type(value) is int and 1 <= value <= LARGEST_SIZE


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _is_list(value: Any, holds: Callable[[Any], bool]) -> bool:
    return isinstance(value, list) and all(map(holds, value))


def _is_table(value: Any, holds: Callable[[Any], bool]) -> bool:
    return isinstance(value, dict) and all(map(holds, value.values()))
