"""Versioned JSON manifests, and the folders of checksummed files that they describe."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.files import new_folder, write_atomically

SHIPPED = Path(__file__).parent


class ForeignManifest(UserError):
    """The file is JSON, but of another format."""


def read_manifest(path: Path, format: str, version: int) -> dict[str, Any]:
    """The whole table, whose `format` is the given one and whose `version` is from 1 to the given one."""
    try:
        manifest = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise UserError(f"{path} is damaged or cannot be read: {error}") from error
    if not isinstance(manifest, dict) or manifest.get("format") != format:
        kind = format.removeprefix("siamfcpp_ros ")
        raise ForeignManifest(f"{path} is not a {kind} manifest: it does not have the format {format!r}")
    if "version" not in manifest:
        raise UserError(f"{path} is damaged: it lacks 'version'")
    found = manifest["version"]
    if type(found) is not int or found < 1:
        raise UserError(f"{path} is damaged: version is {found!r:.80}, but must be a whole number from 1")
    if found > version:
        raise UserError(f"{path} has format version {found}, newer than {version}: upgrade siamfcpp_ros")
    return manifest


def write_manifest(path: Path, format: str, version: int, content: Mapping[str, Any]) -> None:
    write_atomically(path, json.dumps({"format": format, "version": version, **content}, indent=2) + "\n")


@dataclass(frozen=True)
class ModelFolder:
    """Files that are checked against their manifest's `sha256` table whenever they are read."""

    folder: Path
    checksums: dict[str, str]

    def __post_init__(self) -> None:
        table = self.checksums
        if not isinstance(table, dict) or any("/" in name or not isinstance(table[name], str) for name in table):
            raise self.damaged("sha256 must be a table of file names and checksums")

    def read(self, name: str) -> bytes:
        try:
            content = (self.folder / name).read_bytes()
        except OSError as error:
            raise self.damaged(f"cannot read {name} ({error.strerror})") from error
        if sha256(content) != self.checksums.get(name):
            raise self.damaged(f"{name} does not match its checksum")
        return content

    def files(self) -> dict[str, bytes]:
        """Every file but the manifest, as `save_folder` takes them."""
        return {name: self.read(name) for name in self.checksums}

    def check_shapes(self, found: Mapping[str, Sequence[int]], stated: Mapping[str, Sequence[int]]) -> None:
        """Refuses a manifest that misdescribes the network, since boxes would come out in the wrong place."""
        for name, shape in found.items():
            if tuple(shape) != stated.get(name):
                raise self.damaged(
                    f"its {name} has shape {tuple(shape)}, where its manifest implies {stated.get(name)}"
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


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
