"""A model: a folder of ONNX graphs and weights, with a manifest that describes and checks them. Needs no torch."""

import hashlib
import json
import math
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from siamfcpp_ros.errors import UserError

FORMAT = "siamfcpp_ros model"
VERSION = 1
MANIFEST = "model.json"
TEMPLATE_GRAPH = "template.onnx"
SEARCH_GRAPH = "search.onnx"
INT8_SEARCH_GRAPH = "search.int8.onnx"  # optional
WEIGHTS = "weights.safetensors"
REFERENCE = "reference.npz"
LARGEST_SIZE = 2048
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
        }
        for name, (holds, wanted) in rules.items():
            if not holds(value := getattr(self, name)):
                raise ValueError(f"{name} is {value!r:.80}, but must be {wanted}")
        if self.stride * (self.cells - 1) >= self.search_size:
            raise ValueError(f"{self.cells} cells of stride {self.stride} do not fit search_size {self.search_size}")

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the graphs' inputs and outputs, by name."""
        return {
            "template": (1, self.template_size, self.template_size, 4),
            "search": (1, self.search_size, self.search_size, 3),
            "kernel": tuple(self.kernel_shape),
            "cells": (6, self.cells**2),
        }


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
            raise self.damaged(f"cannot read {name} ({error.strerror})") from error
        if _sha256(content) != self.checksums.get(name):
            raise self.damaged(f"{name} does not match its checksum")
        return content

    def files(self) -> dict[str, bytes]:
        """Every file but the manifest, checked, as `save_model` takes them."""
        return {name: self.read(name) for name in self.checksums}

    def check_shapes(self, found: Mapping[str, Sequence[int]]) -> None:
        """Refuse a manifest that misdescribes the network: boxes would come out in the wrong place."""
        for name, shape in found.items():
            if tuple(shape) != (stated := self.spec.shapes.get(name)):
                raise self.damaged(f"its {name} has shape {tuple(shape)}, where {MANIFEST} implies {stated}")

    def damaged(self, why: str) -> UserError:
        return UserError(f"model {self.folder} is damaged: {why}")


def load_model(name: str | Path | None = None) -> Model:
    """`name` is a shipped model's name or a model's folder."""
    shipped = {path.parent.name: path.parent for path in sorted(SHIPPED.glob(f"*/{MANIFEST}"))}
    folder = shipped.get(name or "default") if not isinstance(name, Path) else name
    folder = folder or Path(name or "default").expanduser()
    if not (folder / MANIFEST).is_file():
        hint = "convert it with `siamfcpp import`" if folder.suffix == ".pkl" else f"shipped: {', '.join(shipped)}"
        raise UserError(f"{folder} is not a model: expected a folder that holds {MANIFEST} ({hint})")
    try:
        return _from_manifest(folder, json.loads((folder / MANIFEST).read_bytes()))
    except UserError:
        raise
    except KeyError as error:
        raise UserError(f"model {folder} is damaged: {MANIFEST} lacks {error}") from error
    except (OSError, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise UserError(f"model {folder} is damaged: in {MANIFEST}, {error}") from error


def _from_manifest(folder: Path, manifest: Any) -> Model:
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise UserError(f"{folder} is not a model: its {MANIFEST} does not have the format {FORMAT!r}")
    version = manifest["version"]
    if type(version) is not int or version < 1:
        raise ValueError(f"version is {version!r}, but must be a whole number from 1")
    if version > VERSION:
        raise UserError(f"model {folder} has format version {version}, newer than {VERSION}: upgrade siamfcpp_ros")
    spec, checksums = manifest["spec"], manifest["sha256"]
    names = [each.name for each in fields(ModelSpec)]
    if not isinstance(spec, dict) or set(spec) - set(names):
        raise ValueError(f"spec must be a table of {', '.join(names)} and nothing else")
    if not _is_table(checksums, lambda each: isinstance(each, str)) or any("/" in name for name in checksums):
        raise ValueError("sha256 must be a table of file names and checksums")
    return Model(folder, ModelSpec(**{name: spec[name] for name in names}), checksums)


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


def _is_size(value: Any) -> bool:
    return type(value) is int and 1 <= value <= LARGEST_SIZE


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _is_list(value: Any, holds: Callable[[Any], bool]) -> bool:
    return isinstance(value, list) and all(map(holds, value))


def _is_table(value: Any, holds: Callable[[Any], bool]) -> bool:
    return isinstance(value, dict) and all(map(holds, value.values()))
