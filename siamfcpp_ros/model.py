"""A model: a folder of ONNX graphs and weights, with a manifest that describes and checks them. Needs no torch."""

import hashlib
import json
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from siamfcpp_ros.errors import UserError

FORMAT = "siamfcpp_ros model"
VERSION = 1
MANIFEST = "model.json"
TEMPLATE_GRAPH = "template.onnx"
SEARCH_GRAPH = "search.onnx"
WEIGHTS = "weights.safetensors"
SHIPPED = Path(__file__).parent / "models"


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


@dataclass(frozen=True)
class Model:
    folder: Path
    spec: ModelSpec
    checksums: dict[str, str]

    @property
    def fingerprint(self) -> str:
        """Changes with anything that can change a result."""
        return _sha256(json.dumps([asdict(self.spec), self.checksums], sort_keys=True).encode())

    def read(self, name: str) -> bytes:
        """A file's content, checked against the manifest."""
        try:
            content = (self.folder / name).read_bytes()
        except OSError as error:
            raise UserError(f"model {self.folder} is damaged: cannot read {name} ({error.strerror})") from error
        if _sha256(content) != self.checksums.get(name):
            raise UserError(f"model {self.folder} is damaged: {name} does not match its checksum")
        return content


def load_model(name: str | Path | None = None) -> Model:
    """`name` is a shipped model's name or a model's folder."""
    shipped = {path.parent.name: path.parent for path in SHIPPED.glob(f"*/{MANIFEST}")}
    folder = shipped.get(name or "default") if not isinstance(name, Path) else name
    folder = folder or Path(name or "default").expanduser()
    if not (folder / MANIFEST).is_file():
        hint = "convert it with `siamfcpp import`" if folder.suffix == ".pkl" else f"shipped: {', '.join(shipped)}"
        raise UserError(f"{folder} is not a model: expected a folder that holds {MANIFEST} ({hint})")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        kind, version = manifest["format"], int(manifest["version"])
        model = Model(folder, ModelSpec(**manifest["spec"]), dict(manifest["sha256"])) if version <= VERSION else None
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"model {folder} is damaged: {MANIFEST} cannot be read ({error!r})") from error
    if kind != FORMAT:
        raise UserError(f"{folder} is not a model: its {MANIFEST} belongs to {kind!r}")
    if model is None:
        raise UserError(f"model {folder} has format version {version}, newer than {VERSION}: upgrade siamfcpp_ros")
    return model


def check_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists already: remove it or choose another name")


def save_model(folder: Path, spec: ModelSpec, files: Mapping[str, bytes]) -> Model:
    """Write a new model, whole or not at all."""
    check_unused(folder)
    checksums = {name: _sha256(content) for name, content in files.items()}
    manifest = {"format": FORMAT, "version": VERSION, "spec": asdict(spec), "sha256": checksums}
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        partial = Path(scratch) / "model"
        partial.mkdir()
        for name, content in files.items():
            (partial / name).write_bytes(content)
        (partial / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
        partial.replace(folder)
    return Model(folder, spec, checksums)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
