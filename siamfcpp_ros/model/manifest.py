"""Reads and writes the JSON manifests of models and runs, each of which names its format and version."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.files.atomic import write_atomically

Content = TypeVar("Content")


class ForeignManifest(UserError):
    """The file is JSON, but of another format."""


@dataclass
class Versioned:
    version: Annotated[int, msgspec.Meta(ge=1)]


def read_manifest(path: Path, format: str, version: int, content: type[Content]) -> Content:
    """The manifest as a `content`, if its `format` is the given one and its `version` is no newer."""
    try:
        # msgspec's own parser refuses the byte order mark that some editors add.
        table = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise UserError(f"{path} is damaged or cannot be read: {error}") from error
    if not isinstance(table, dict) or table.get("format") != format:
        kind = format.removeprefix("siamfcpp_ros ")
        raise ForeignManifest(f"{path} is not a {kind} manifest: it does not have the format {format!r}")
    if (found := validated(table, Versioned, path).version) > version:
        raise UserError(f"{path} has format version {found}, newer than {version}: upgrade siamfcpp_ros")
    return validated(table, content, path)


def validated(table: Any, content: type[Content], path: Path) -> Content:
    try:
        return msgspec.convert(table, content)
    except msgspec.ValidationError as error:
        raise UserError(f"{path} is not valid: {error}") from error


def write_manifest(path: Path, format: str, version: int, content: Mapping[str, Any]) -> None:
    write_atomically(path, json.dumps({"format": format, "version": version, **content}, indent=2) + "\n")
