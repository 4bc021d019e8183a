"""What the tracker's models and the click model share: a folder of checksummed files, with named ONNX graphs."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.files.atomic import new_folder
from siamfcpp_ros.model.manifest import Versioned, write_manifest

SHIPPED = Path(__file__).parent / "shipped"


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class TensorSpec(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str = "float32"


Signature = tuple[TensorSpec, ...]  # a graph's inputs, and then its one output


def graph_file(graph: str, *, int8: bool = False) -> str:
    return f"{graph}.int8.onnx" if int8 else f"{graph}.onnx"


def tensors_file(*, int8: bool = False) -> str:
    return "tensors.int8.bin" if int8 else "tensors.bin"


@dataclass
class FolderManifest(Versioned):
    sha256: dict[Annotated[str, msgspec.Meta(pattern="^[^/]+$")], str]


@dataclass(frozen=True)
class ModelFolder:
    folder: Path
    checksums: dict[str, str]
    graphs: Mapping[str, Signature]  # those that an engine can run, by name

    def read(self, name: str) -> bytes:
        """A file's content, checked against the manifest."""
        try:
            content = (self.folder / name).read_bytes()
        except OSError as error:
            raise self.damaged(f"cannot read {name} ({error.strerror})") from error
        if sha256(content) != self.checksums.get(name):
            raise self.damaged(f"{name} does not match its checksum")
        return content

    def graph_path(self, graph: str, *, int8: bool = False) -> Path:
        """Where a graph is, once it has been checked. Before version 3, each graph held its own tensors."""
        self.read(graph_file(graph, int8=int8))
        if tensors_file(int8=int8) in self.checksums:
            self.read(tensors_file(int8=int8))
        return self.folder / graph_file(graph, int8=int8)

    def files(self) -> dict[str, bytes]:
        """Every file but the manifest, as `save_folder` takes them."""
        return {name: self.read(name) for name in self.checksums}

    def check_shapes(self, graph: str, found: Mapping[str, Sequence[int]]) -> None:
        """Refuses a manifest that misdescribes the network, since boxes would come out in the wrong place."""
        stated = {each.name: each.shape for each in self.graphs[graph]}
        for name, shape in found.items():
            if tuple(shape) != stated.get(name):
                raise self.damaged(
                    f"in the {graph} graph, {name} has shape {tuple(shape)}, not the manifest's {stated.get(name)}"
                )

    def damaged(self, why: str) -> UserError:
        return UserError(f"model {self.folder} is damaged: {why}")


def save_folder(
    manifest: Path, format: str, version: int, content: Mapping[str, Any], files: Mapping[str, bytes]
) -> dict[str, str]:
    """Writes `manifest` and, beside it, `files` into a new folder, whole or not at all. Returns their checksums."""
    checksums = {name: sha256(each) for name, each in files.items()}
    with new_folder(manifest.parent) as partial:
        for name, each in files.items():
            (partial / name).write_bytes(each)
        write_manifest(partial / manifest.name, format, version, {**content, "sha256": checksums})
    return checksums
