"""Reads training data sets, in the layouts they are downloaded in, as tracks of boxed objects."""

import json
import tarfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from siamfcpp_ros.errors import UserError

SMALLEST_SIDE = 4


@dataclass(frozen=True, eq=False, slots=True)
class Sighting:
    """One object in one image."""

    image: Path | bytes  # a file, or its content where it came out of an archive
    box: tuple[float, ...]  # x, y, width, height
    frame: int = 0
    category: str = ""
    outline: np.ndarray | None = None


Track = list[Sighting]


@dataclass(frozen=True)
class Dataset:
    name: str
    tracks: list[Track]  # an object in a still image is a track of length one


def find_datasets(paths: Iterable[Path]) -> list[Dataset]:
    """Each path is a data set, or a folder of them."""
    datasets: list[Dataset] = []
    for path in paths:
        found = _read(path) or [each for child in sorted(path.glob("*")) for each in _read(child)]
        if not found:
            raise UserError(
                f"{path} holds no training data: expected GOT-10k, LaSOT, COCO, or images with an index.jsonl "
                "(docs/training.md shows each layout)"
            )
        datasets += found
    return datasets


def _read(path: Path) -> list[Dataset]:
    try:
        tracks = [[each for each in track if _is_usable(each.box)] for track in _tracks(path)]
    except (KeyError, TypeError, ValueError, OSError, EOFError, tarfile.TarError) as error:
        raise UserError(f"cannot read the training data in {path}: {error!r}") from error
    tracks = [track for track in tracks if track]
    return [Dataset(path.resolve().name.removesuffix(".tar.gz"), tracks)] if tracks else []


def _is_usable(box: tuple[float, ...]) -> bool:
    x, y, width, height = box
    return bool(np.isfinite(x + y + width + height)) and min(width, height) >= SMALLEST_SIDE


def _tracks(path: Path) -> Iterable[Track]:
    if path.name.endswith(".tar.gz"):
        return _archive(path)
    if (path / "index.jsonl").is_file():
        return _indexed((path / "index.jsonl").read_text("utf-8-sig"), path.joinpath)
    if labels := sorted(path.glob("annotations/instances_train*.json")):
        return _coco(labels[-1], path / labels[-1].stem.removeprefix("instances_"))
    if (path / "train/list.txt").is_file():
        return _tracks(path / "train")
    if (path / "list.txt").is_file():
        names = (path / "list.txt").read_text("utf-8-sig").split()
        return [_video(path / name, path / name, ["absence.label"]) for name in names]
    if any(path.glob("*/*-*/full_occlusion.txt")):
        return _lasot(path)
    return []


def _archive(path: Path) -> Iterable[Track]:
    with tarfile.open(path) as archive:
        files = {PurePosixPath(each.name): stream.read() for each in archive if (stream := archive.extractfile(each))}
    index = next((name for name in files if name.name == "index.jsonl"), None)
    return _indexed(files[index].decode("utf-8-sig"), lambda name: files[index.parent / name]) if index else []


def _indexed(index: str, locate: Callable[[str], Path | bytes]) -> Iterable[Track]:
    tracks: dict[Any, Track] = defaultdict(list)
    for entry in map(json.loads, filter(str.strip, index.splitlines())):
        image = locate(entry["file"])
        for number, each in enumerate(entry["objects"]):
            key = (entry["video"], each["track"]) if "video" in entry else (entry["file"], number)
            outline = np.array(each["polygon"], np.float32) if len(each.get("polygon", ())) > 2 else None
            category = each.get("class", "")
            tracks[key].append(Sighting(image, tuple(each["box"]), entry.get("frame", 0), category, outline))
    return [sorted(track, key=lambda each: each.frame) for track in tracks.values()]


def _coco(labels: Path, images: Path) -> Iterator[Track]:
    content = json.loads(labels.read_bytes())
    files = {each["id"]: images / each["file_name"] for each in content["images"]}
    categories = {each["id"]: each["name"] for each in content["categories"]}
    for each in content["annotations"]:
        if not each.get("iscrowd"):
            pieces = each.get("segmentation", [])
            outline = np.array(pieces[0], np.float32).reshape(-1, 2) if len(pieces) == 1 else None
            yield [Sighting(files[each["image_id"]], tuple(each["bbox"]), 0, categories[each["category_id"]], outline)]


def _lasot(root: Path) -> Iterator[Track]:
    split = root / "training_set.txt"
    if not split.is_file():
        raise FileNotFoundError(f"{split}: without LaSOT's list, its test sequences would be trained on")
    for name in split.read_text("utf-8-sig").split():
        category = name.rpartition("-")[0]
        if (folder := root / category / name).is_dir():
            yield _video(folder, folder / "img", ["full_occlusion.txt", "out_of_view.txt"], category)


def _video(folder: Path, images: Path, hidden_flags: list[str], category: str = "") -> Track:
    boxes = np.loadtxt(folder / "groundtruth.txt", delimiter=",", ndmin=2, encoding="utf-8-sig")
    files = sorted(images.glob("*.jpg"))
    if len(files) != len(boxes):
        raise ValueError(f"{folder.name} has {len(files)} images for {len(boxes)} boxes")
    hidden = np.zeros(len(boxes), bool)
    for name in hidden_flags:
        hidden |= np.array((folder / name).read_text("utf-8-sig").replace(",", " ").split(), int) > 0
    return [Sighting(files[i], tuple(boxes[i].tolist()), int(i), category) for i in np.flatnonzero(~hidden)]
