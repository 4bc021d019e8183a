"""The click model's files: one ONNX graph, and a manifest that describes and checks it. Needs no torch."""

import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model import SHIPPED, check_unused

FORMAT = "siamfcpp_ros click model"
VERSION = 1
MANIFEST = "click.json"
GRAPH = "click.onnx"
SHIPPED_CLICK_MODEL = SHIPPED / "click"

# Version 1 maps uint8 BGR (1, CROP, CROP, 3), clicked at pixel (CLICK, CLICK), to one row: the box's left, top, right
# and bottom from the click in crop pixels, and its expected IoU (0 where the scale does not suit the object).
CROP = 128
CLICK = 64
OUTSIDE = 114  # the grey beyond the frame's edge


def read_click_graph(folder: Path) -> bytes:
    if not (folder / MANIFEST).is_file():
        raise UserError(f"{folder} is not a click model: expected a folder that holds {MANIFEST}")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] != FORMAT:
            raise UserError(f"{folder} is not a click model: its {MANIFEST} belongs to {manifest['format']!r}")
        if (version := manifest["version"]) > VERSION:
            raise UserError(
                f"click model {folder} has format version {version}, newer than {VERSION}: upgrade siamfcpp_ros"
            )
        graph, checksum = (folder / GRAPH).read_bytes(), manifest["sha256"][GRAPH]
    except UserError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"click model {folder} is damaged: {error!r}") from error
    if hashlib.sha256(graph).hexdigest() != checksum:
        raise UserError(f"click model {folder} is damaged: {GRAPH} does not match its checksum")
    return graph


def save_click_model(folder: Path, graph: bytes, provenance: dict[str, Any]) -> None:
    """Write a new model, whole or not at all."""
    check_unused(folder)
    checksums = {GRAPH: hashlib.sha256(graph).hexdigest()}
    manifest = {"format": FORMAT, "version": VERSION, "provenance": provenance, "sha256": checksums}
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        partial = Path(scratch) / "model"
        partial.mkdir()
        (partial / GRAPH).write_bytes(graph)
        (partial / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
        partial.replace(folder)
