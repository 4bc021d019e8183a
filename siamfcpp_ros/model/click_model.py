"""The click model's files: one ONNX graph, and a manifest that describes and checks it. Needs no torch."""

from pathlib import Path

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model.folder import SHIPPED, FolderManifest, ModelFolder, TensorSpec
from siamfcpp_ros.model.manifest import read_manifest

FORMAT = "siamfcpp_ros click model"
VERSION = 1
MANIFEST = "click.json"
CLICK_GRAPH = "click"
SHIPPED_CLICK_MODEL = SHIPPED / "click"

# Version 1 maps uint8 BGR (1, CROP, CROP, 3), clicked at pixel (CLICK, CLICK), to one row: the box's left, top, right
# and bottom from the click in crop pixels, and its expected IoU (0 where the scale does not suit the object).
CROP = 128
CLICK = 64
OUTSIDE = 114  # the grey beyond the frame's edge
SIGNATURE = TensorSpec("crop", (1, CROP, CROP, 3), "uint8"), TensorSpec("opinion", (1, 5))


def load_click_model(folder: Path) -> ModelFolder:
    if not (folder / MANIFEST).is_file():
        raise UserError(f"{folder} is not a click model: expected a folder that holds {MANIFEST}")
    manifest = read_manifest(folder / MANIFEST, FORMAT, VERSION, FolderManifest)
    return ModelFolder(folder, manifest.sha256, {CLICK_GRAPH: SIGNATURE})
