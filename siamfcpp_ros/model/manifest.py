"""Reads and writes the JSON manifests of models and runs, each of which names its format and version."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.files.atomic import write_atomically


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


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
