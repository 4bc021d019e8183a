"""A model: a folder of ONNX graphs and weights, with a manifest that describes and checks them. Needs no torch."""

import io
import json
import sys
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model.folder import SHIPPED, FolderManifest, ModelFolder, Signature, TensorSpec, save_folder, sha256
from siamfcpp_ros.model.manifest import read_manifest, validated

FORMAT = "siamfcpp_ros model"
VERSION = 3
MANIFEST = "model.json"
TEMPLATE_GRAPH = "template"
SEARCH_GRAPH = "search"
NARROW_GRAPH = "narrow"
WEIGHTS = "weights.safetensors"
REFERENCE = "reference.npz"
LARGEST_SIZE = 2048
BOX_ROWS = slice(2, 6)  # of a search's cells, after the score and the quality, and before the identity vector
# The networks of version 1, whose manifests do not say where the box branch is.
VERSION_1_WIDTHS = {"efficientnet": 64, "mobilenet": 64, "alexnet": 256, "googlenet": 256}

Size = Annotated[int, Meta(ge=1, le=LARGEST_SIZE)]
Count = Annotated[int, Meta(ge=0, le=LARGEST_SIZE)]
# A whole number stays whole, since the fingerprint tells 1 from 1.0.
Finite = (
    Annotated[int, Meta(ge=-(2**53), le=2**53)] | Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
)


@dataclass(frozen=True)
class ModelSpec:
    architecture: str
    template_size: Size
    search_size: Size
    stride: Size
    cells: Size  # along each side of the output grid, which is centred on the search crop
    kernel_shape: Annotated[list[Size], Meta(min_length=4, max_length=4)]
    settings: dict[str, Finite]  # the tracker settings that suit these weights
    calibration: dict[str, list[Finite]]  # from the network's outputs to confidence and quality; empty if not fitted
    provenance: dict[str, Any]
    # The start and stop of the kernel's channels that only the box branch reads.
    box_channels: Annotated[list[Count], Meta(min_length=2, max_length=2)]
    narrow_size: Size | None  # a second, smaller search crop at the same scale
    identity_size: Count  # the length of each cell's identity vector, or 0

    def __post_init__(self) -> None:
        if self.stride * (self.cells - 1) >= self.search_size:
            raise ValueError(f"{self.cells} cells of stride {self.stride} do not fit search_size {self.search_size}")
        if not self.box_channels[0] <= self.box_channels[1] <= self.kernel_shape[1]:
            raise ValueError(f"box_channels {self.box_channels} are not among the kernel's {self.kernel_shape[1]}")
        if self.narrow_size not in (None, *(self.search_size - self.stride * fewer for fewer in range(1, self.cells))):
            raise ValueError(f"narrow_size must be less than search_size by a multiple of {self.stride}")

    @property
    def search_graphs(self) -> dict[int, str]:
        """The search graphs' names by the side of their crop, narrowest first."""
        return ({self.narrow_size: NARROW_GRAPH} if self.narrow_size else {}) | {self.search_size: SEARCH_GRAPH}

    @property
    def graphs(self) -> dict[str, Signature]:
        template = TensorSpec("template", (1, self.template_size, self.template_size, 4), "uint8")
        kernel = TensorSpec("kernel", tuple(self.kernel_shape))
        graphs: dict[str, Signature] = {TEMPLATE_GRAPH: (template, kernel)}
        for size, graph in self.search_graphs.items():
            cells = TensorSpec("cells", (BOX_ROWS.stop + self.identity_size, self.cells_at(size) ** 2))
            graphs[graph] = TensorSpec("search", (1, size, size, 3), "uint8"), kernel, cells
        return graphs

    def cells_at(self, size: int) -> int:
        """The cells along each side of the output grid, for a search crop of this size."""
        return self.cells - (self.search_size - size) // self.stride


@dataclass(frozen=True)
class Reference:
    """Inputs and the outputs that torch gave for them at export, by which any engine can be checked anywhere."""

    template: np.ndarray
    search: np.ndarray
    cells: np.ndarray
    narrow_cells: np.ndarray | None = None  # for the middle of `search`

    def content(self) -> bytes:
        content = io.BytesIO()
        np.savez_compressed(content, **{name: array for name, array in vars(self).items() if array is not None})
        return content.getvalue()

    def cells_at(self, size: int) -> np.ndarray:
        return self.cells if size == len(self.search) or self.narrow_cells is None else self.narrow_cells


@dataclass
class ModelManifest(FolderManifest):
    spec: dict[str, Any]


@dataclass(frozen=True)
class Model(ModelFolder):
    spec: ModelSpec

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
            reference = Reference(**np.load(io.BytesIO(content)))
        except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise self.damaged(f"{REFERENCE} cannot be read ({error})") from error
        self.check_shapes(TEMPLATE_GRAPH, {"template": reference.template[None].shape})
        self.check_shapes(SEARCH_GRAPH, {"search": reference.search[None].shape})
        for size, graph in self.spec.search_graphs.items():
            self.check_shapes(graph, {"cells": reference.cells_at(size).shape})
        return reference


def shipped_models() -> dict[str, Path]:
    return {path.parent.name: path.parent for path in sorted(SHIPPED.glob(f"*/{MANIFEST}"))}


def load_model(name: str | Path | None = None) -> Model:
    """`name` is a shipped model's name or a model's folder."""
    shipped = shipped_models()
    folder = name if isinstance(name, Path) else shipped.get(name or "default") or Path(str(name)).expanduser()
    if not (folder / MANIFEST).is_file():
        hint = "convert it with `siamfcpp import`" if folder.suffix == ".pkl" else f"shipped: {', '.join(shipped)}"
        raise UserError(f"{folder} is not a model: expected a folder that holds {MANIFEST} ({hint})")
    manifest = read_manifest(folder / MANIFEST, FORMAT, VERSION, ModelManifest)
    spec = manifest.spec
    if unknown := spec.keys() - {each.name for each in fields(ModelSpec)}:
        raise UserError(f"{folder / MANIFEST} is not valid: its spec has the unknown key {min(unknown)!r}")
    if manifest.version == 1:
        spec = _implied_by_version_1(str(spec.get("architecture"))) | spec
    valid = validated(spec, ModelSpec, folder / MANIFEST)
    return Model(folder, manifest.sha256, valid.graphs, valid)


def save_model(folder: Path, spec: ModelSpec, files: Mapping[str, bytes]) -> Model:
    """Writes a new model, whole or not at all."""
    spec = validated(json.loads(json.dumps(asdict(spec))), ModelSpec, folder / MANIFEST)
    return Model(
        folder, save_folder(folder / MANIFEST, FORMAT, VERSION, {"spec": asdict(spec)}, files), spec.graphs, spec
    )


def _implied_by_version_1(architecture: str) -> dict[str, Any]:
    width = VERSION_1_WIDTHS.get(architecture, 0)
    return {"box_channels": [width, 2 * width], "narrow_size": None, "identity_size": 0}


def centre_crop(crop: np.ndarray, size: int) -> np.ndarray:
    start = (len(crop) - size) // 2
    return np.ascontiguousarray(crop[start : start + size, start : start + size])
